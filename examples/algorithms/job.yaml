# Algorithms written with the hooks alone, on Debian's dataset-fashion-mnist. They need a python3 that has PyTorch,
# or COVEY_PYTHON. To compare them:
#   covey run job.yaml --sweep algorithm=fedavg,scaffold.py:Scaffold,moon.py:Moon,fedlc.py:FedLC,by_loss.py:ByLoss
name: algorithms
rounds: 20
cohort: 10
model: net.py:build
algorithm: {name: moon.py:Moon, weight: 1}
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
server: {weighting: uniform}
evaluate: {every: 5, holdout: 0.2}
