"""Logistic regression in plain NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

import covey

FEATURES = 20
TRUTH = np.random.default_rng(0).normal(size=FEATURES)


def load(client: int, split: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Made-up data, of which each client has its own amount. Read the client's real files here."""
    random = np.random.default_rng([client, int(split == "train")])
    x = random.normal(size=(50 + 20 * client, FEATURES))
    return x, x @ TRUTH > 0


for task in covey.tasks({"slope": np.zeros(FEATURES), "bias": np.zeros(())}):
    slope, bias = task.weights["slope"], task.weights["bias"]
    x, y = load(task.index, task.kind)
    if task.kind == "train":
        for _ in range(task.config["steps"]):
            error = 1 / (1 + np.exp(-(x @ slope + bias))) - y
            slope -= task.config["lr"] * x.T @ error / len(y)
            bias -= task.config["lr"] * error.mean()
    logits = x @ slope + bias
    metrics = {"loss": np.mean(np.logaddexp(0, logits) - y * logits), "accuracy": np.mean((logits > 0) == y)}
    task.reply({"slope": slope, "bias": bias}, examples=len(y), metrics=metrics)
