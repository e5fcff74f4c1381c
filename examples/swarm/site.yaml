# Each peer has a file of its own.
data:
  synthetic: {shape: [16], classes: 4}  # or train: patients.csv
