# Strings of spoken digits, with no boundaries given (Free Spoken Digit Dataset, Jackson et al. 2016).
task: {type: spoken-digits, join_up_to: 5, stack: 3}
model:
  cell: {type: lstm, features: 96}
  layers: 2
  bidirectional: true
  dropout: 0.2
optimizer: {type: adam, learning_rate: 4e-3, clip_norm: 1.0, schedule: cosine, warmup_steps: 100}
train: {steps: 4000, batch_size: 16, eval_every: 500}
