# A Keras script of your own, on made-up images. It needs a python3 that has Keras and TensorFlow.
name: keras
rounds: 8
clients: 7
trainer:
  command: [python3, train.py]
  config: {batch: 32}
evaluate: {every: 4}
