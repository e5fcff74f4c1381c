# FedAvg on made-up images. It needs no files, and takes a few seconds.
rounds: 30
cohort: 10          # clients drawn for each round
model: mlp          # or logistic, fedavg-cnn, dropout-cnn
data:
  synthetic: {shape: [1, 28, 28], classes: 10, clients: 100, examples: 50, test: 1000}
  # For your own data, replace the line above. An .npz holds the arrays x, y and, optionally, client.
  # train: train.npz
  # test: test.npz
local: {epochs: 1, batch: 10, lr: 0.1}
evaluate: {every: 10}
