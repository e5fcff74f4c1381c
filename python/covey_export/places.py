"""Names the module, and the line of the user's own code, that a call stack is in."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any, NamedTuple


class Place(NamedTuple):
    module: str = ""
    line: str = ""  # "FILE:NUMBER"

    def __str__(self) -> str:
        return " at ".join(filter(None, self))


def is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


@functools.lru_cache(maxsize=None)
def is_models_own(file: str) -> bool:
    """Whether it is none of Python's, PyTorch's, NumPy's or Covey's. A library of models counts."""
    libraries = [sys.modules[name].__path__[0] for name in ("torch", "numpy") if name in sys.modules]
    libraries.append(os.path.dirname(os.path.dirname(__file__)))
    if not is_installed(file):
        libraries.append(sysconfig.get_path("stdlib"))
    return file.endswith(".py") and not file.startswith(tuple(folder + os.sep for folder in libraries))


def line_of(calls: Iterable[tuple[str, int]]) -> str:
    """The innermost call in the user's files, or else in a library of models. The outermost comes first."""
    own = [(file, number) for file, number in calls if is_models_own(file)]
    chosen = [call for call in own if not is_installed(call[0])] or own
    return "{}:{}".format(*chosen[-1]) if chosen else ""


def definition_of(function: Any) -> str:
    code = getattr(function, "__code__", None)
    return line_of([(code.co_filename, code.co_firstlineno)]) if code else ""


def module_name(path: str, kind: str) -> str:
    """As the engine's own messages give it."""
    return f"{path} ({kind})" if path else f"{kind}.forward"


def place_of(calls: Iterable[tuple[FrameType, int]], model: Any = None) -> Place:
    """The outermost call comes first."""
    calls = list(calls)
    modules = model.named_modules() if model is not None else ()
    names = {id(module): module_name(path, type(module).__name__) for path, module in modules}
    owners = [names.get(id(frame.f_locals.get("self"))) for frame, _ in calls]
    return Place(
        next(filter(None, reversed(owners)), ""),
        line_of((frame.f_code.co_filename, number) for frame, number in calls),
    )


def place_of_frame(frame: FrameType | None, model: Any) -> Place:
    return place_of(reversed(list(traceback.walk_stack(frame))), model)
