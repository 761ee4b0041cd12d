# Regular: where a walk on a cycle of five places ends.
task: {type: cycle-navigation}
model:
  # A longer memory invites counting, which does not carry over to longer strings.
  cell: {type: lstm, features: 32, forget_bias: 0}
optimizer: {type: adam, learning_rate: 1e-2, clip_norm: 1.0, schedule: cosine}
train: {steps: 12000, batch_size: 64, eval_every: 1000, stop_at: 1}
