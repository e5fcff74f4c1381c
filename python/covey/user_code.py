"""Calls what a job names as FILE.py:FUNCTION."""

from __future__ import annotations

import importlib.util
import inspect
import os
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple


class UnusableFunction(Exception):
    """Its two arguments are a cause and a next step."""


class Result(NamedTuple):
    value: Any
    function: Any  # or class; None if the name was that of a model


def import_file(path: str) -> ModuleType:
    """As if it were run as a script with no arguments, but under its own name."""
    name = os.path.splitext(os.path.basename(path))[0]
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None or not os.path.isfile(path):
        raise UnusableFunction("there is no such Python file", "check its path")
    # A model and its loss may share a file, and its classes.
    if getattr(sys.modules.get(name), "__file__", None) == spec.origin:
        return sys.modules[name]
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    sys.argv = [path]
    spec.loader.exec_module(module)
    return module


def is_model(value: object) -> bool:
    return not inspect.isclass(value) and (hasattr(value, "state_dict") or hasattr(value, "get_weights"))


def find_named(path: str, name: str) -> Any:
    """A function, a class or a model. The user's own exceptions pass through."""
    module = import_file(path)
    function = getattr(module, name, None)
    if not callable(function) and not is_model(function):
        own = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", "") == module.__name__
        ]
        raise UnusableFunction(f"it has no function or class '{name}'", f"name one of: {', '.join(own)}")
    return function


def call_named(path: str, name: str, offered: Mapping[str, object], hint_if_not_offered: str) -> Result:
    """Passes only the arguments that have no default."""
    function = find_named(path, name)
    if is_model(function):
        return Result(function, None)
    required = [
        key
        for key, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    for key in required:
        if key not in offered:
            raise UnusableFunction(f"it needs the argument '{key}'", hint_if_not_offered)
    return Result(function(**{key: offered[key] for key in required}), function)
