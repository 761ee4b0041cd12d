# A start for your own table: set path, time and target. As it stands, monthly sunspots.
task:
  type: forecast
  path: series/monthly-sunspots.csv
  time: Month
  target: Sunspots
  context: 96
  horizon: 24
  quantiles: [0.1, 0.9]
model:
  cell: {type: lstm, features: 48}
  dropout: 0.1
optimizer: {type: adam, learning_rate: 3e-3, clip_norm: 1.0, schedule: cosine}
train: {steps: 2000, batch_size: 32, eval_every: 100, patience: 8}
