"""Turns a reply's count and metrics, from whichever framework, into numbers that JSON can hold."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any


def example_count(examples: object) -> int:
    count = _plain(examples)
    if isinstance(count, float) and count.is_integer():
        count = int(count)
    if isinstance(count, bool) or not isinstance(count, int) or count < 0:
        raise ValueError(f"examples must be a whole number, 0 or more; found {examples!r}")
    return count


def metric_values(metrics: object) -> dict[str, object]:
    """A NaN or an infinity becomes None, and what is no number an empty text. Covey leaves both out."""
    if metrics is None:
        return {}
    # As from Keras's evaluate() without return_dict.
    if isinstance(_plain(metrics), (list, tuple)):
        metrics = {"metrics": metrics}
    if not isinstance(metrics, Mapping):
        raise TypeError(f"metrics must be a dict such as {{'loss': 0.3}}; found {type(metrics).__name__}")
    return {str(name): _metric(value) for name, value in metrics.items()}


def _metric(value: object) -> object:
    value = _plain(value)
    if isinstance(value, (list, tuple)):
        return [_metric(entry) for entry in value]
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return ""


def _plain(value: Any) -> object:
    if not hasattr(value, "tolist") and hasattr(value, "numpy"):
        value = value.numpy()
    return value.tolist() if hasattr(value, "tolist") else value
