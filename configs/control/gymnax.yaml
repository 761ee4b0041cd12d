# Any environment of gymnax, by its name. Needs: pip install 'lstm-jax[gymnax]'
task: {type: gymnax, name: CartPole-v1}
model:
  cell: {type: lstm, features: 32}
method: {type: ppo, window: 64, discount: 0.99}
optimizer: {type: adam, learning_rate: 3e-3, clip_norm: 0.5}
train: {steps: 300, batch_size: 32, eval_every: 25}
