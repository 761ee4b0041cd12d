# 2002: a cosine from no input, with one peephole cell.
task: {type: rhythm, wave: cosine, period: 10}
model:
  cell:
    type: gers
    features: 1
    peepholes: true
    squashing: false
    gradient: truncated
    input_gate_bias: [0]
    # The paper prints these two the other way round, with which nothing is learnt.
    forget_gate_bias: [2]
    output_gate_bias: [-2]
  head: {init_range: 0.1}
method: {type: online}
optimizer: {type: sgd, learning_rate: 1e-4, momentum: 0.99}
train: {steps: 10000, batch_size: 1, eval_every: 100, stop_at: 1}
