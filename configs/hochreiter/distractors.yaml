# 1997, task 2c: one symbol across 50 or more distractors, with 364 weights.
task: {type: distractors, lag: 50, symbols: 50}
model:
  cell: {type: lstm1997, features: 2, gradient: truncated, biases: none, init_range: 0.2}
  head: {use_bias: false, init_range: 0.2}
optimizer: {type: sgd, learning_rate: 0.01}
train: {steps: 150000, batch_size: 1, eval_every: 5000, stop_at: 0}
