# In place of OpenFL's data.yaml. The Python is the board's own, with the vendor's TensorFlow.
trainer:
  command: [python3, train.py]
  config: {data: null}    # an .npz file with x and y; with none, the script makes up images
