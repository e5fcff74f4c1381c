"""Calls the function that the job names, with what it may want to know of the data."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import os
import random
from typing import Any, NamedTuple

from covey.user_code import UnusableFunction, call_named
from covey_export.places import definition_of
from covey_export.refusal import refuse


class Request(NamedTuple):
    file: str
    function: str
    out: str  # a .pt2 file for a model, or an .npz file for weights
    loss_file: str  # empty unless the job's loss is a function
    loss_function: str
    seed: int
    shape: list[int]
    classes: int
    data: dict[str, Any]  # see arrays.py

    @property
    def loss_out(self) -> str:
        return os.path.join(os.path.dirname(self.out), "loss.pt2")


def seed_all(seed: int) -> None:
    random.seed(seed)
    with contextlib.suppress(ImportError):
        importlib.import_module("numpy").random.seed(seed % 2**32)
    with contextlib.suppress(ImportError):
        importlib.import_module("torch").manual_seed(seed)


def call_function(request: Request) -> tuple[Any, str]:
    """Returns what it makes, and the file and line of its definition."""
    offered = {
        "shape": tuple(request.shape),
        "classes": request.classes,
        "num_classes": request.classes,
        "seed": request.seed,
        "tokens": request.data.get("tokens", request.classes),
    }
    hint = "give that a default; Covey passes only 'seed', 'shape', 'tokens', and 'classes' or 'num_classes'"
    seed_all(request.seed)
    try:
        made, function = call_named(request.file, request.function, offered, hint)
    except UnusableFunction as error:
        refuse(*error.args)
    return made, definition_of(function.__init__ if inspect.isclass(function) else function) or request.file
