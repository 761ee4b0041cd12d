# Which of nine speakers said a vowel (Kudo, Toyama and Shimbo 1999).
task: {type: classify, path: uea/JapaneseVowels_TRAIN.ts, test_path: uea/JapaneseVowels_TEST.ts}
model:
  cell: {type: lstm, features: 64}
  bidirectional: true
  input_noise: 0.5
  dropout: 0.3
optimizer: {type: adam, learning_rate: 5e-3, clip_norm: 1.0, schedule: cosine}
train: {steps: 1000, batch_size: 32, eval_every: 100}
