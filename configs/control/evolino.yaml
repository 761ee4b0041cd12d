# Evolved cells under a least-squares readout, on a^n b^n c^n (Schmidhuber et al. 2007).
task: {type: anbncn, count: 10}
model:
  cell: {type: lstm, features: 8, forget_bias: 3}
method: {type: evolution, strategy: snes, population: 32, deviation: 0.5, evolino: true}
train: {steps: 1000, batch_size: 32, eval_every: 50, stop_at: 1}
