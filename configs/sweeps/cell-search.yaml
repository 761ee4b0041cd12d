# Evolve a cell's equations, by short runs on two formal languages (Bayer et al. 2009).
task: {type: bucket-sort, length: 10, test_length: 30}
model:
  cell: {type: graph, features: 16}
optimizer: {type: adam, learning_rate: 2e-2, clip_norm: 1.0, schedule: cosine}
train: {steps: 1000, batch_size: 32, eval_every: 1000}
sweep:
  model.cell.equations:
    evolve:
      - c = sigmoid(a1 + 1) * c + sigmoid(a2) * tanh(a3); h = sigmoid(a4) * tanh(c)
      - c = c + sigmoid(a1) * (tanh(a2) - c); h = c
      - c = c + tanh(a1); h = tanh(c)
  task.type: [bucket-sort, cycle-navigation]
  seed: [0, 1]
search: {trials: 48, batch: 6}
