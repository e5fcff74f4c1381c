# Four real hospitals. Put the UCI Heart Disease set's processed.*.data files in heart-disease/, beside this file.
rounds: 50
model: logistic
data:
  train: heart-disease/processed.*.data
  positive: [1, 2, 3, 4]
  missing: median
  standardize: features
local: {batch: 16, lr: 0.05}
evaluate: {every: 5, holdout: 0.3, metrics: [auc]}
