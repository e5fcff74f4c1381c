"""Imports a library that a format needs, or says how to get it."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any

from covey_export.refusal import Refusal, refuse


def library(name: str, file: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        package = name.partition(".")[0]
        refuse(
            f"{file} is read with {package}, which {sys.executable} lacks",
            f"run `{sys.executable} -m pip install {package}`, or set COVEY_PYTHON to a Python that has it",
        )


@contextlib.contextmanager
def reading(file: str) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        refuse(
            f"{file} cannot be read: {error}",
            "check that it is whole, has no password, and is what its name says",
        )
