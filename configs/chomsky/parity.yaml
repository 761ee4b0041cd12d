# The parity of up to 40 bits, tested on 41 to 500.
task: {type: parity}
model:
  cell: {type: lstm, features: 32}
optimizer: {type: adam, learning_rate: 1e-2, clip_norm: 1.0}
train: {steps: 5000, batch_size: 128, eval_every: 250, stop_at: 1}
