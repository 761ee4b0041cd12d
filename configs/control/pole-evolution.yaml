# Balance a pole for 1,000 steps, seeing no velocities, with no gradient.
task: {type: pole}
model:
  cell: {type: lstm, features: 4}
method: {type: evolution, strategy: cma_es, population: 32, deviation: 0.5}
train: {steps: 500, batch_size: 8, eval_every: 10, stop_at: 1000}
