# 1997, task 6a: the order of two distant symbols, with 156 weights.
task: {type: temporal-order, relevant: 2}
model:
  cell:
    type: lstm1997
    features: 4
    cells_per_block: 2
    gradient: truncated
    input_gate_bias: [-2, -4]
  head: {init_range: 0.1}
optimizer: {type: sgd, learning_rate: 0.5}
train: {steps: 200000, batch_size: 1, eval_every: 2000, stop_at: 1}
