rounds: 3
name: stored
seed: 0
cohort: 2
gpus: all
model: logistic
initializer: pytorch
loss: cross_entropy
precision: auto
data:
  synthetic:
    shape: [6]
    classes: 3
    clients: 5
    examples: 7
    test: 10
  layout: auto
  mean: 0
  std: 1
local:
  epochs: 1
  batch: 3
  shuffle: true
  optimizer: sgd
  lr: 0.1
  momentum: 0
  weight_decay: 0
  prox: 0
server:
  optimizer: sgd
  lr: 1
  momentum: 0.5
  weighting: examples
  aggregate: mean
evaluate:
  every: 10
