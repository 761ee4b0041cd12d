# Learn a new quadratic from the examples of each sequence, with frozen weights (Hochreiter et al. 2001).
task: {type: meta, family: quadratic}
model:
  cell: {type: lstm, features: 64}
  layers: 2
optimizer: {type: adam, learning_rate: 1e-2, clip_norm: 1.0, schedule: cosine, warmup_steps: 100}
train: {steps: 6000, batch_size: 32, eval_every: 500}
