# Logistic regression in plain NumPy, on made-up data. It needs a python3 that has NumPy.
name: numpy
rounds: 20
clients: 10
trainer:
  command: [python3, train.py]
  gpus_per_client: 0
  config: {lr: 0.5, steps: 10}
evaluate: {every: 5}
