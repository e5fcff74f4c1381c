"""The data's arrays, as the engine describes them, and the arguments that ask for them by name."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch


class ArrayForm(NamedTuple):
    shape: list[int]  # of one example
    is_integer: bool
    low: float
    high: float

    @property
    def dtype(self) -> Any:
        return torch.int64 if self.is_integer else torch.float32

    def draw(self, count: int, random: Any) -> Any:
        """Made-up values within the data's range. No example of the data reaches Python."""
        if self.is_integer:
            return torch.randint(int(self.low), int(self.high) + 1, (count, *self.shape), generator=random)
        return self.low + (self.high - self.low) * torch.rand(count, *self.shape, generator=random)


class Data:
    def __init__(self, described: Mapping[str, Any]) -> None:
        self.input_key = described.get("input_key", "x")
        self.arrays = {key: ArrayForm(**form) for key, form in described.get("arrays", {}).items()}
        self.labels = ArrayForm(**described["labels"]) if "labels" in described else None
        self.has_classes: bool = described.get("has_classes", True)

    @property
    def output_axes(self) -> int:
        """How many the labels call for, with the batch's."""
        axes = sum(size > 1 for size in self.labels.shape) if self.labels else 0
        return max(2, 1 + axes + self.has_classes)

    def named(self, argument: str) -> ArrayForm | None:
        return self.arrays.get(key_of(argument))


def key_of(name: str) -> str:
    return re.sub(r"[-_ .]", "", name.lower())


def arguments_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Those that have a name."""
    return [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
