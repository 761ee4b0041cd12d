# Strings of pen digits, tested on other writers (Alpaydin and Alimoglu 1998).
task:
  type: handwriting
  path: pendigits/pendigits-orig.tra.Z
  test_path: pendigits/pendigits-orig.tes.Z
  join_up_to: 5
  stack: 3
model:
  cell: {type: lstm, features: 64}
  layers: 2
  bidirectional: true
  dropout: 0.1
optimizer: {type: adam, learning_rate: 5e-3, clip_norm: 1.0, schedule: cosine, warmup_steps: 100}
train: {steps: 4000, batch_size: 16, eval_every: 500}
