# Fashion-MNIST, where each client has few of the classes, and is scored on a share of its own examples.
# docs/performance.md compares four algorithms on it. The files are Debian's: apt install dataset-fashion-mnist
name: study
rounds: 100
cohort: 10
model: mlp
data:
  train:
    x: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    y: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  test:
    x: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    y: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  partition: {kind: dirichlet, clients: 100, alpha: 0.3}
  mean: 0.286
  std: 0.353
local: {batch: 32, lr: 0.05}
evaluate: {every: 10, holdout: 0.2}
