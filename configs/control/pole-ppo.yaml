# Balance a pole for 1,000 steps with a continuous force, seeing no velocities.
task: {type: pole}
model:
  cell: {type: lstm, features: 32}
  head: {init_range: 0.01}
method: {type: ppo, window: 64, discount: 0.98, entropy: 0}
optimizer: {type: adam, learning_rate: 3e-3, clip_norm: 0.5}
train: {steps: 1500, batch_size: 32, eval_every: 50, stop_at: 1000}
