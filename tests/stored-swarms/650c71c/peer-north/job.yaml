rounds: 2
name: job
seed: 0
cohort: all
gpus: all
model: logistic
initializer: pytorch
loss: cross_entropy
precision: auto
clients: [north, east]
data:
  layout: auto
  mean: 0
  std: 1
  shape: [2]
  classes: 2
local:
  epochs: 1
  batch: 32
  shuffle: true
  optimizer: sgd
  lr: 0.1
  momentum: 0
  weight_decay: 0
  prox: 0
round:
  quorum: 2
  grace: 30s
  deadline: 1h
server:
  optimizer: sgd
  lr: 1
  momentum: 0.5
  weighting: examples
  aggregate: mean
evaluate:
  every: 10
