# A table split over four hospitals, one file each. The patients are made up: hospitals/README.md says how.
rounds: 30
model: logistic
data:
  train:
    path: hospitals/train     # each file is a client
    label: diagnosis
    ignore: [patient]
  test:
    path: hospitals/test.csv  # one file, whose column names each row's client
    client: hospital
  missing: median             # or drop, mean, or a number
  standardize: features
local: {batch: 16, lr: 0.1}
evaluate: {every: 10}
