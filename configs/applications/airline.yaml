# Next year's monthly airline passengers, from 144 rows (Box and Jenkins 1976).
task:
  type: forecast
  path: series/airline-passengers.csv
  time: Month
  target: Passengers
  context: 24
  horizon: 12
  quantiles: [0.1, 0.9]
  train_until: 1956
  validate_until: 1958
model:
  cell: {type: lstm, features: 32}
  dropout: 0.4
optimizer: {type: adam, learning_rate: 5e-3, clip_norm: 1.0, schedule: cosine}
train: {steps: 1000, batch_size: 32, eval_every: 50}
