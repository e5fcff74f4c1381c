"""Writing an exported program, for a model and for a loss alike."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from covey_export.refusal import refuse_trace


def require_recent_pytorch() -> None:
    if tuple(int(part) for part in torch.__version__.split(".")[:2]) < (2, 9):
        refuse_trace(
            f"{sys.executable} has PyTorch {torch.__version__}, which pickles what it exports",
            "use PyTorch 2.9 or later",
        )


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """A failing export logs tracebacks and half a graph, and a model's own prints would come many times."""
    logging.disable()
    sink = io.StringIO()
    try:
        with contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def save_program(program: Any, out: str, keeps_source_lines: bool) -> None:
    """Source lines make the engine refuse any custom Function, so they go where a comparison decides."""
    traces = (
        {}
        if keeps_source_lines
        else {node: node.meta.pop("stack_trace", None) for node in program.graph.nodes}
    )
    # Whole or not at all, since the engine reads the file even after a refusal.
    partial = out + ".partial.pt2"
    torch.export.save(program, partial)
    os.replace(partial, out)
    for node, trace in traces.items():
        node.meta["stack_trace"] = trace
