# 2000: Reber strings without end, learnt online by forget gates, with 424 weights.
task: {type: continual-reber, window: 1000}
model:
  cell:
    type: gers
    features: 8
    cells_per_block: 2
    gradient: truncated
    biases: gates
    input_gate_bias: [-0.5, -1, -1.5, -2]
    forget_gate_bias: [0.5, 1, 1.5, 2]
    output_gate_bias: [-0.5, -1, -1.5, -2]
    init_range: 0.2
  connection: shortcut
  head: {init_range: 0.2}
method: {type: online, rate_decay: 0.99}
optimizer: {type: sgd, learning_rate: 0.5}
train: {steps: 1500, batch_size: 1, eval_every: 100, stop_at: 1}
