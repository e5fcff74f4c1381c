"""A light client's work, which bench/workers.py runs through each interface."""

from typing import Any

import numpy as np

EXAMPLES = 32


def step(weights: dict[str, Any], client: int) -> dict[str, Any]:
    """One step of linear regression on the tensor `fc`. Any others go back as they came."""
    fc = weights["fc"]
    x = np.random.default_rng(client).standard_normal((EXAMPLES, len(fc)), np.float32)
    return {**weights, "fc": fc - 0.1 * x.T @ (x @ fc - x[:, : fc.shape[1]]) / EXAMPLES}
