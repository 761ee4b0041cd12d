# Recall 10 symbols after a delay of 1,000 steps.
task: {type: copy, delay: 1000}
model:
  cell: {type: gru, features: 96, chrono_horizon: 1500}
optimizer: {type: adam, learning_rate: 2e-2, clip_norm: 0.05, schedule: cosine, warmup_steps: 100}
train: {steps: 10000, batch_size: 16, eval_every: 500, stop_at: 0.995}
