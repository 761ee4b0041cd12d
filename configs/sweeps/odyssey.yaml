# The peephole LSTM and eight ablations on the chorales (Greff et al. 2017), under one random search.
task: {type: piano-roll, path: jsb/jsb-chorales-quarter.json}
model:
  cell: {type: odyssey, features: 48}
optimizer: {type: nesterov, learning_rate: 0.1, momentum: 0.9}
train: {steps: 6000, batch_size: 1, eval_every: 500, patience: 3}
sweep:
  model.cell.variant: [vanilla, NIG, NFG, NOG, NIAF, NOAF, CIFG, NP, FGR]
  optimizer.learning_rate: {log_uniform: [0.01, 1.0]}
  model.cell.features: {choice: [24, 48, 96]}
  model.input_noise: {uniform: [0.01, 0.5]}
search: {trials: 30}
