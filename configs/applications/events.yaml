# The next event of a generated hospital stay, and when. Set path to use your own log.
task: {type: events}
model:
  cell: {type: t_lstm, features: 32}
optimizer: {type: adam, learning_rate: 1e-2, clip_norm: 1.0, schedule: cosine}
train: {steps: 2000, batch_size: 32, eval_every: 200}
