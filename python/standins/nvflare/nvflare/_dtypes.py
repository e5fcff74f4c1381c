"""Gives a reply the global model's types. Both stand-ins use this file.

The real servers let types drift, so scripts send float64 for float32, or a counter's change as a float.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping
from typing import Any

from covey.arrays import TensorInfo, form_of


def cast_like(model: Iterable[TensorInfo], tensors: Mapping[str, Any]) -> dict[str, Any]:
    """A name that the model lacks is left for Covey to report."""
    dtypes = {info.name: info.dtype for info in model}
    return {name: _cast(value, dtypes[name]) if name in dtypes else value for name, value in tensors.items()}


def _cast(value: Any, dtype: str) -> Any:
    if form_of(value) == "torch":
        library = importlib.import_module("torch")
        fractional = value.is_floating_point()
    else:
        library = importlib.import_module("numpy")
        value = library.asarray(value)
        fractional = value.dtype.kind == "f"
        if value.dtype.kind not in "biuf":
            return value
    if fractional and "float" not in dtype:
        if not library.isfinite(value).all():
            return value  # A cast would turn the NaN into a number that Covey accepts.
        value = value.round()
    return value.to(getattr(library, dtype)) if form_of(value) == "torch" else library.asarray(value, dtype)
