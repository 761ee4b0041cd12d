# 2001: the context-sensitive language a^n b^n c^n, learnt up to n = 10 with 90 weights.
task: {type: anbncn, count: 10}
model:
  cell:
    type: gers
    features: 2
    peepholes: true
    squashing: false
    gradient: truncated
    input_gate_bias: [-1, -1]
    forget_gate_bias: [2, 2]
    output_gate_bias: [-2, -2]
  connection: shortcut
  head: {init_range: 0.1}
optimizer: {type: sgd, learning_rate: 1e-5, momentum: 0.99}
train: {steps: 200000, batch_size: 1, eval_every: 1000, stop_at: 1}
