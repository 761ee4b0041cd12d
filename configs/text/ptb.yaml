# Predict the next word of the Penn Treebank, with one tied LSTM layer that suits a CPU.
task:
  type: text
  tokens: words
  path: ptb/ptb.train.txt
  validation_path: ptb/ptb.valid.txt
  test_path: ptb/ptb.test.txt
  window: 32
model:
  cell: {type: lstm, features: 256, forget_bias: 0.0}
  embedding: 256
  embedding_init_range: 0.1
  head: {tied: unscaled}
  dropout: 0.2
  temporal_penalty: 1.0
optimizer:
  type: adamw
  learning_rate: 6e-3
  weight_decay: 0.15
  clip_norm: 0.5
  schedule: linear
  warmup_steps: 50
  final_fraction: 0.1
  average: {decay: 0.997}
train: {steps: 4540, batch_size: 32, eval_every: 454}  # Five epochs.
