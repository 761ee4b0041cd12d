# From spelling to phonemes with their stress (the CMU Pronouncing Dictionary).
task:
  type: translate
  path: seq2seq/cmudict.dict
  tokens: characters
  target_tokens: words
  validation: 0.025
model:
  cell: {type: lstm, features: 128}
  layers: 2
  embedding: 32
  bidirectional: true
  dropout: 0.1
  decoder: {layers: 2}
optimizer: {type: adam, learning_rate: 4e-3, clip_norm: 1.0, schedule: cosine, warmup_steps: 200}
train: {steps: 14000, batch_size: 64, eval_every: 1000}
