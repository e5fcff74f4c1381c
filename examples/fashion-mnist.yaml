# Fashion-MNIST, split unevenly over 100 clients. The files are Debian's: apt install dataset-fashion-mnist
name: fashion-mnist
rounds: 24
cohort: 5
model: fedavg-cnn
data:
  train:
    x: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    y: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  test:
    x: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    y: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  partition: {kind: dirichlet, clients: 100, alpha: 1}
  mean: 0.286
  std: 0.353
local: {batch: 16, lr: 0.05}
evaluate: {every: 8}
