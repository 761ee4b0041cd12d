# A river's daily runoff from the weather alone, beside a conceptual model (CAMELS, Newman et al. 2015).
task:
  type: regress
  path: camels/01031500_lump_cida_forcing_leap.txt
  time: [Year, Mnth, Day]
  inputs: [dayl(s), prcp(mm/day), srad(W/m2), tmax(C), tmin(C), vp(Pa)]
  target: OBS_RUN
  reference: MOD_RUN
  join: {path: camels/01031500_05_model_output.txt, time: [YR, MNTH, DY], columns: [OBS_RUN, MOD_RUN]}
  context: 270
  horizon: 180
  calendar: false
  train_until: 2000-09
  validate_until: 2004-09
  test_until: 2014-09
model:
  cell: {type: lstm, features: 64, forget_bias: 3}
  dropout: 0.3
optimizer: {type: adam, learning_rate: 5e-3, clip_norm: 1.0, schedule: cosine}
train: {steps: 1500, batch_size: 16, eval_every: 50}
