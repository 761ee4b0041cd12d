# Short sentences from English to French (Tatoeba). Set path to use your own pairs.
task: {type: translate, path: seq2seq/fra.txt}
model:
  cell: {type: lstm, features: 128}
  embedding: 128
  bidirectional: true
  dropout: 0.3
  decoder: {attention: multiplicative}
optimizer: {type: adam, learning_rate: 6e-3, clip_norm: 1.0, schedule: cosine, warmup_steps: 100}
train: {steps: 3000, batch_size: 64, eval_every: 500}
