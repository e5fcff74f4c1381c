rounds: 3
name: job
seed: 5
cohort: all
gpus: all
model: net.pt2
loss: cross_entropy
precision: fp32
data:
  train: train.npz
  test: test.npz
  layout: nchw
  mean: 0
  std: 1
  classes: 3
local:
  epochs: 1
  batch: 4
  shuffle: true
  optimizer: sgd
  lr: 0.05
  momentum: 0
  weight_decay: 0
  prox: 0.1
server:
  optimizer: adam
  lr: 0.001
  momentum: 0
  beta1: 0.9
  tau: 0.001
  v0: 1e-06
  beta2: 0.99
  bias_correction: false
  weighting: examples
  aggregate: median
evaluate:
  every: 10
