# 1997, task 2a: one symbol across 100 steps, with 10,504 weights. For 2b, task.noisy=true.
task: {type: long-lag, lag: 100}
model:
  cell: {type: carousel, features: 1}
  connection: shortcut
  head: {use_bias: false, init_range: 0.2}
# The paper's plain steps, at a rate of 1, saturate the outputs.
optimizer: {type: adam, learning_rate: 0.03}
train: {steps: 25000, batch_size: 1, eval_every: 1000, stop_at: 0}
