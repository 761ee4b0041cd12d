# Remember a sign along a corridor of 50 steps, from rewards alone (Bakker 2001).
task: {type: tmaze, corridor: 50}
model:
  cell: {type: lstm, features: 32, chrono_horizon: 200}
  head: {init_range: 0.01}
# With less entropy, the policy settles on one turn before it has learnt to remember.
method: {type: ppo, window: 128, discount: 0.98, trace: 0.8, entropy: 0.04}
optimizer: {type: adam, learning_rate: 1e-2, clip_norm: 0.5}
train: {steps: 2000, batch_size: 32, eval_every: 50, stop_at: 1}
