# It needs a python3 that has PyTorch. For Keras, name train_keras.py.
trainer:
  api: swarm
  command: [python3, train_pytorch.py]
  env: {PEER: "{index}", SCRATCH_DIR: "{state_dir}", MIN_PEERS: 3}
