# MNIST, one pixel at a time.
task: {type: mnist}
model:
  cell: {type: lstm, features: 64, chrono_horizon: 784}
optimizer: {type: adam, learning_rate: 1e-2, clip_norm: 1.0, schedule: cosine, warmup_steps: 200}
train: {steps: 14000, batch_size: 32, eval_every: 1000}
