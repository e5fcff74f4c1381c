"""Ten steps of logistic regression on a file of images, stretched to take as long as it is told."""
# mypy: disable-error-code="import-not-found"

import sys
import time

import numpy as np

import covey

data = np.load(sys.argv[1])
images, labels = data["x"].reshape(len(data["x"]), -1), data["y"]
for task in covey.tasks():
    end = time.monotonic() + float(sys.argv[2])
    weights = {name: values.copy() for name, values in task.weights.items()}
    matrix, bias = sorted(weights.values(), key=np.ndim, reverse=True)
    for batch in np.random.default_rng(task.seed).integers(len(images), size=(10, 32)):
        x = images[batch] / np.float32(255)
        chances = np.exp(x @ matrix.T + bias)
        errors = chances / chances.sum(1, keepdims=True) - np.eye(len(bias))[labels[batch]]
        matrix -= 0.1 * errors.T @ x / len(x)
        bias -= 0.1 * errors.mean(0)
    time.sleep(max(end - time.monotonic(), 0))
    task.reply(weights, examples=len(images))
