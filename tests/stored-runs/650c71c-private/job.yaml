rounds: 3
name: job
seed: 0
cohort: 3
gpus: all
model: logistic
initializer: pytorch
loss: cross_entropy
precision: auto
data:
  synthetic:
    shape: [12]
    classes: 3
    clients: 6
    examples: 5
    test: 20
  layout: auto
  mean: 0
  std: 1
local:
  epochs: 1
  batch: 32
  shuffle: true
  optimizer: sgd
  lr: 0.1
  momentum: 0
  weight_decay: 0
  prox: 0
privacy:
  clip: 0.5
  noise_multiplier: 1
  delta: 1e-05
server:
  optimizer: sgd
  lr: 1
  momentum: 0
  weighting: uniform
  aggregate: mean
evaluate:
  every: 10
