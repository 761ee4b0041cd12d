# 1997, task 3a: a signal and then noise on one channel, with 102 weights.
task: {type: two-sequences, variant: a, length: 100, signal: 3}
model:
  cell:
    type: lstm1997
    features: 3
    gradient: truncated
    input_gate_bias: [-1, -3, -5]
    output_gate_bias: [-2, -4, -6]
  head: {use_bias: false, init_range: 0.1}
optimizer: {type: sgd, learning_rate: 1.0}
train: {steps: 150000, batch_size: 1, eval_every: 2000, stop_at: 1}
