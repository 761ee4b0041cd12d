# Recall, in order, 4 symbols that lie scattered among 64 steps.
task: {type: selective-copy, length: 64, items: 4, symbols: 8}
model:
  embedding: 16
  cell: {type: gru, features: 64, chrono_horizon: 64}
optimizer: {type: adam, learning_rate: 1e-2, clip_norm: 1.0, schedule: cosine, warmup_steps: 100}
train: {steps: 3000, batch_size: 32, eval_every: 250, stop_at: 0.997}
