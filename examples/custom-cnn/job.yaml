# A model written in PyTorch, on Debian's dataset-fashion-mnist. It needs a python3 that has PyTorch, or COVEY_PYTHON.
name: custom-cnn
rounds: 60
cohort: 10
model: net.py:build
data:
  train:
    x: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    y: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  test:
    x: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    y: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  partition: {kind: dirichlet, clients: 100, alpha: 1}
  standardize: image
  augment: {pad: 1, flip: true}
local: {optimizer: adamw, lr: 0.003, weight_decay: 0.01, clip: 5, steps: 15, schedule: {kind: cosine}}
