# 1997, task 2a: one symbol across 100 steps, with 10,504 weights. For 2b, task.noisy=true.
task: {type: long-lag, lag: 100}
model:
  cell: {type: carousel, features: 1}
  connection: shortcut
  head: {use_bias: false, init_range: 0.2}
optimizer: {type: sgd, learning_rate: 1.0}
train: {steps: 30000, batch_size: 1, eval_every: 1000, stop_at: 0}
