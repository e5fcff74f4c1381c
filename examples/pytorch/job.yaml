# A PyTorch script of your own, on made-up images. It needs a python3 that has PyTorch.
name: pytorch
rounds: 8
clients: 7
trainer:
  command: [python3, train.py]
  config: {lr: 0.05, batch: 32}
evaluate: {every: 4}
