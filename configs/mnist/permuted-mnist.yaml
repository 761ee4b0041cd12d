# MNIST, one pixel at a time in a fixed random order. Needs $LSTM_JAX_DATA/mnist.
task: {type: mnist, permuted: true}
model:
  cell: {type: lstm, features: 128, chrono_horizon: 784}
optimizer: {type: adam, learning_rate: 4e-3, clip_norm: 1.0, schedule: cosine, warmup_steps: 200}
train: {steps: 24000, batch_size: 32, eval_every: 1000}
