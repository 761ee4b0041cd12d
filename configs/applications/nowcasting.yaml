# Five frames of moving digits from the five before. Set path to use your own .npz file.
task: {type: frames, patch: 4}
model:
  cell: {type: conv_lstm, features: 32, kernel_size: [3, 3]}
optimizer: {type: adam, learning_rate: 1e-2, clip_norm: 1.0, schedule: cosine}
train: {steps: 1000, batch_size: 8, eval_every: 200}
