rounds: 3
name: stored
seed: 0
cohort: 2
gpus: all
init: start.npz
model: logistic
initializer: pytorch
loss: cross_entropy
precision: auto
data:
  train: train.npz
  test: test.npz
  layout: auto
  mean: [0.4, 0.5, 0.6]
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
  momentum: 0
  weighting: examples
  aggregate: mean
evaluate:
  every: 10
