# Balance two poles on one cart for 1,000 steps, seeing no velocities (Wieland 1991).
task: {type: double-pole}
model:
  cell: {type: rnn, features: 4}
  connection: shortcut
method: {type: evolution, strategy: cma_es, population: 32, deviation: 0.5}
train: {steps: 3000, batch_size: 4, eval_every: 25, stop_at: 1000}
