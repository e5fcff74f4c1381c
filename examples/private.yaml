# Fashion-MNIST with a privacy guarantee for each of 6,000 clients; see docs/privacy.md.
# The files are Debian's: apt install dataset-fashion-mnist
name: private
rounds: 100
cohort: 200         # on average: each client is drawn with probability 200 / 6000
model: logistic     # every weight takes noise, so small models do best
data:
  train:
    x: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    y: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  test:
    x: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    y: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  partition: {kind: iid, clients: 6000}
  classes: 10
  mean: 0.25        # round numbers: the data's own would tell of the clients
  std: 0.5
local: {batch: 10, lr: 0.1}
privacy: {clip: 0.5, epsilon: 2, delta: 1e-5}    # Covey finds the noise that spends this much
evaluate: {every: 25}
