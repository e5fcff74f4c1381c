# TensorFlow Federated's FedAvg example: handwritten digits, with one client for each writer.
# It needs MNIST's four IDX files and train-writers.npy in a folder mnist/ beside it; see docs/data.md.
rounds: 256
cohort: 2
model: fedavg-cnn
data:
  train:
    x: mnist/train-images-idx3-ubyte.gz
    y: mnist/train-labels-idx1-ubyte.gz
    client: mnist/train-writers.npy
  test:
    x: mnist/t10k-images-idx3-ubyte.gz
    y: mnist/t10k-labels-idx1-ubyte.gz
local: {batch: 16, lr: 0.1}
evaluate: {every: 64}
