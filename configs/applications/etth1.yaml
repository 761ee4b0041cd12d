# Four days of a transformer's loads and oil temperature, from the four before (Zhou et al. 2021).
task:
  type: forecast
  path: series/ETTh1.csv
  time: date
  target: [HUFL, HULL, MUFL, MULL, LUFL, LULL, OT]
  context: 96
  horizon: 96
  patch: 24
  independent: true
  calendar: false
  train_until: 2017-06-25
  validate_until: 2017-10-23
  test_until: 2018-02-20
model:
  cell: {type: lstm, features: 128}
  dropout: 0.3
optimizer: {type: adam, learning_rate: 7e-3, clip_norm: 1.0, weight_decay: 0.1, schedule: cosine}
train: {steps: 1200, batch_size: 128, eval_every: 100}
