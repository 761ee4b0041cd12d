# AWD-LSTM on the Penn Treebank (Merity, Keskar and Socher 2018), for a GPU. Not yet run in full.
# Its departures from salesforce/awd-lstm-lm, which reports a test perplexity of 58.8:
# - Every window has 70 words; theirs vary around that, and scale the rate by their length.
# - A row reads on into the next one's text; theirs start again, with no state, at each epoch.
# - The cells have one bias, at zero, and this library's initial kernels; theirs have PyTorch's.
# - Validation reads 32 rows, and not 10.
task:
  type: text
  tokens: words
  path: ptb/ptb.train.txt
  validation_path: ptb/ptb.valid.txt
  test_path: ptb/ptb.test.txt
  window: 70
model:
  cell:
    - {type: lstm, features: 1150, forget_bias: 0.0}
    - {type: lstm, features: 1150, forget_bias: 0.0}
    - {type: lstm, features: 400, forget_bias: 0.0}
  embedding: 400
  embedding_init_range: 0.1
  head: {tied: unscaled}
  word_dropout: 0.1
  locked_dropout_input: 0.4
  locked_dropout: 0.25
  locked_dropout_output: 0.4
  drop_connect: 0.5
  activation_penalty: 2.0
  temporal_penalty: 1.0
optimizer:
  type: sgd
  learning_rate: 30.0
  weight_decay: 1.2e-6
  clip_norm: 0.25
  average: {patience: 5}
train: {steps: 332000, batch_size: 20, eval_every: 664}  # 500 epochs.
