# Recall the values of 4 keys in 64 steps, from 8,192 tokens, with two mLSTM blocks.
task: {type: associative-recall, length: 64, pairs: 4}
model:
  embedding: 64
  cell: {type: xlstm, features: 64, pattern: mm, heads: 1}
optimizer: {type: adamw, learning_rate: 3e-3, clip_norm: 1.0, schedule: cosine, warmup_steps: 200}
train: {steps: 8000, batch_size: 64, eval_every: 250, stop_at: 0.995}
