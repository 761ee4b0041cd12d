# Context-sensitive: the odd bits of a string, and then the even ones.
task: {type: odds-first}
model:
  cell: {type: lstm, features: 64}
optimizer: {type: adam, learning_rate: 1e-2, clip_norm: 1.0, schedule: cosine}
train: {steps: 5000, batch_size: 64, eval_every: 500, stop_at: 1}
