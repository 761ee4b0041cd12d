# 1997, task 5: multiplying across 100 steps, with 93 weights.
task: {type: multiplication, length: 100, allowed: 139}
model:
  cell: {type: lstm1997, features: 4, cells_per_block: 2, gradient: truncated}
  head: {init_range: 0.1}
optimizer: {type: sgd, learning_rate: 0.1}
train: {steps: 1000000, batch_size: 1, eval_every: 20000, stop_at: 1}
