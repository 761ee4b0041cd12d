# Recall the values of 4 keys in 64 steps, from 8,192 tokens, with an mLSTM block.
task: {type: associative-recall, length: 64, pairs: 4}
model:
  embedding: 32
  cell: {type: xlstm, features: 32, pattern: m, heads: 1}
  # With a kernel of its own, the head would have to learn each of the 4,096 values apart.
  head: {tied: true}
optimizer: {type: adam, learning_rate: 1e-2, clip_norm: 1.0, schedule: cosine, warmup_steps: 100}
train: {steps: 4000, batch_size: 32, eval_every: 250, stop_at: 0.997}
