# Add two marked numbers in a sequence of 100,000 steps.
task: {type: adding, length: 100000}
model:
  cell: {type: lstm, features: 16, chrono_horizon: 100000}
optimizer: {type: adam, learning_rate: 5e-2, clip_norm: 1.0}
train: {steps: 1000, batch_size: 16, eval_every: 50, stop_at: 0.008}
