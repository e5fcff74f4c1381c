"""Loads the user's file and calls the function that the job names."""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import os
import random
import sys
from typing import Any, NamedTuple

from covey_export.places import definition_of
from covey_export.refusal import refuse


class Request(NamedTuple):
    file: str
    function: str
    out: str  # a .pt2 file for a model, or an .npz file for weights
    seed: int
    shape: list[int]
    classes: int


def seed_all(seed: int) -> None:
    random.seed(seed)
    with contextlib.suppress(ImportError):
        importlib.import_module("numpy").random.seed(seed % 2**32)
    with contextlib.suppress(ImportError):
        importlib.import_module("torch").manual_seed(seed)


def call_function(request: Request) -> tuple[Any, str]:
    """Returns what it makes, and the file and line of its definition."""
    path = request.file
    sys.path.insert(0, os.path.dirname(path))
    name = os.path.splitext(os.path.basename(path))[0]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    sys.argv = [path]
    seed_all(request.seed)
    spec.loader.exec_module(module)

    function = getattr(module, request.function, None)
    if hasattr(function, "state_dict") and not inspect.isclass(function):
        return function, path
    if not callable(function):
        own = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", "") == name
        ]
        refuse(f"it has no function or class '{request.function}'", f"name one of: {', '.join(own)}")
    offered = {
        "shape": tuple(request.shape),
        "classes": request.classes,
        "num_classes": request.classes,
        "seed": request.seed,
    }
    required = [
        key
        for key, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    for key in required:
        if key not in offered:
            refuse(
                f"it needs the argument '{key}'",
                "give that a default; Covey passes only 'seed', 'shape', and 'classes' or 'num_classes'",
            )
    place = definition_of(function.__init__ if inspect.isclass(function) else function) or path
    return function(**{key: offered[key] for key in required}), place
