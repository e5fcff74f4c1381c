# The made-up hospitals, with a privacy guarantee for each patient; see docs/privacy.md.
# Classes, columns and scaling are stated, since what was learnt from the rows would tell of them.
rounds: 30
model: logistic
data:
  train: {path: hospitals/train, label: diagnosis}
  test: {path: hospitals/test.csv, client: hospital}
  classes: [healthy, ill]
  features: [age, smoker, blood_pressure, cholesterol, peak_heart_rate]
  mean: [55, 0.5, 130, 5, 150]   # one for each input; a category makes an input of each of its values
  std: [10, 0.5, 20, 1, 20]
  missing: drop
local: {batch: 32, lr: 0.3}
privacy: {unit: example, clip: 1, epsilon: 4}
evaluate: {every: 10, metrics: [auc]}
