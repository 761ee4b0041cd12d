# Your own recordings. Set path to a table with the columns audio and text.
task: {type: speech, path: speech.csv}
model:
  cell: {type: lstm, features: 128}
  layers: 3
  bidirectional: true
  dropout: 0.2
optimizer: {type: adam, learning_rate: 2e-3, clip_norm: 1.0, schedule: cosine, warmup_steps: 200}
train: {steps: 10000, batch_size: 16, eval_every: 500}
