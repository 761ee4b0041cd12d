# The peephole LSTM and eight ablations on the chorales (Greff et al. 2017), under one random search.
task: {type: piano-roll, path: jsb/jsb-chorales-quarter.json}
model:
  cell: {type: odyssey, features: 48}
optimizer: {type: nesterov, learning_rate: 1e-2, momentum: 0.9}
train: {steps: 10000, batch_size: 1, eval_every: 500, patience: 4}
sweep:
  model.cell.variant: [vanilla, NIG, NFG, NOG, NIAF, NOAF, CIFG, NP, FGR]
  optimizer.learning_rate: {log_uniform: [1e-3, 1e-1]}
  model.cell.features: {choice: [24, 48, 96]}
  model.input_noise: {uniform: [0.01, 0.5]}
search: {trials: 30}
