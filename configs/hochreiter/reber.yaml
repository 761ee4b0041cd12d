# 1997, task 1: the embedded Reber grammar, with 276 weights.
task: {type: reber}
model:
  cell:
    type: lstm1997
    features: 6
    cells_per_block: 2
    gradient: truncated
    biases: gates
    output_gate_bias: [-1, -2, -3]
    init_range: 0.2
  head: {use_bias: false, init_range: 0.2}
optimizer: {type: sgd, learning_rate: 0.1}
train: {steps: 200000, batch_size: 1, eval_every: 2000, stop_at: 0}
