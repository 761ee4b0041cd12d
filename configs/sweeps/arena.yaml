# The standard suite: five small tasks, for any cells, at equal size and with tuned rates.
task: {type: copy}
model:
  cell: {type: lstm}
  parameters: 4000
optimizer: {type: adam, clip_norm: 1.0, schedule: cosine, warmup_steps: 20}
train: {batch_size: 32}
cases:
  benchmark:
    memory:
      task: {type: variable-copy, delay: 20, items: 5, symbols: 8}
      train: {steps: 1000, batch_size: 16, eval_every: 200}
    tracking:
      task: {type: cycle-navigation, length: 16, test_length: 48}
      train: {steps: 750, eval_every: 150}
    recall:
      task: {type: associative-recall, length: 14, pairs: 3, symbols: 16}
      model: {embedding: 8}
      train: {steps: 1250, eval_every: 250}
    text:
      task: {type: text, path: text/tinyshakespeare.txt, window: 32}
      model: {embedding: 8}
      train: {steps: 600, batch_size: 16, eval_every: 150}
    series:
      task:
        type: forecast
        path: series/monthly-sunspots.csv
        time: Month
        target: Sunspots
        context: 48
        horizon: 12
      train: {steps: 300, batch_size: 16, eval_every: 60}
sweep:
  benchmark: [memory, tracking, recall, text, series]
  model.cell.type: [lstm, gru]
  optimizer.learning_rate: [0.003, 0.01, 0.03, 0.1]
  seed: [0, 1, 2]
