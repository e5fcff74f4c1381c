"""The training that the other scripts here share. Each client has its own amount of its own data."""

import numpy as np


def train(weight, bias, client, lr):
    """Returns the new weight and bias, the number of examples and the loss."""
    x = np.random.default_rng(client).normal(client, 1, (5 + 4 * client, len(weight))).astype(np.float32)
    for _ in range(3):
        error = x @ weight + bias - np.sin(x[:, : len(bias)])
        weight, bias = weight - lr * x.T @ error / len(x), bias - lr * error.mean(0)
    return weight, bias, len(x), float((error**2).mean())
