# Multiply 8 even permutations of five things, giving the product at every step.
# Seed 0 ends unsolved, at a validation accuracy of 0.54, where the baseline has 0.14.
task: {type: group-words, group: A5, length: 8}
model:
  embedding: 32
  cell: {type: lstm, features: 128}
optimizer: {type: adam, learning_rate: 1e-2, clip_norm: 1.0, schedule: cosine, warmup_steps: 100}
train: {steps: 4000, batch_size: 64, eval_every: 250, stop_at: 0.997}
