# Four series of the Numenta Anomaly Benchmark (Lavin and Ahmad 2015). The labels decide nothing.
task:
  type: anomalies
  path:
    - nab/realKnownCause/nyc_taxi.csv
    - nab/realKnownCause/machine_temperature_system_failure.csv
    - nab/realKnownCause/ambient_temperature_system_failure.csv
    - nab/realKnownCause/ec2_request_latency_system_failure.csv
  split_each_file: true
  time: timestamp
  target: value
  labels: nab/combined_windows.json
model:
  cell: {type: lstm, features: 48}
optimizer: {type: adam, learning_rate: 5e-3, clip_norm: 1.0, schedule: cosine}
train: {steps: 3000, batch_size: 64, eval_every: 300}
