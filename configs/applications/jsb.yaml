# The next chord of a Bach chorale (Boulanger-Lewandowski, Bengio and Vincent 2012).
task: {type: piano-roll, path: jsb/jsb-chorales-quarter.json}
model:
  cell: {type: lstm, features: 200}
  dropout: 0.4
  drop_connect: 0.5
optimizer: {type: adam, learning_rate: 5e-3, clip_norm: 1.0, weight_decay: 0.05, schedule: cosine}
train: {steps: 1500, batch_size: 16, eval_every: 100}
