# Regular: the value of an expression without brackets, modulo 5.
task: {type: modular-arithmetic}
model:
  cell: {type: lstm, features: 64, forget_bias: 0}
optimizer: {type: adam, learning_rate: 1e-2, clip_norm: 1.0, schedule: cosine}
train: {steps: 12000, batch_size: 64, eval_every: 1000, stop_at: 1}
