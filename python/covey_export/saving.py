"""Writing an exported program, for a model and for a loss alike."""

from __future__ import annotations

import collections
import contextlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree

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


def name_tuples(tree: Any) -> None:
    if tree.type is collections.namedtuple and tree.context not in _pytree.SUPPORTED_SERIALIZED_TYPES:
        name = f"{tree.context.__module__}.{tree.context.__qualname__}"
        _pytree._register_namedtuple(tree.context, serialized_type_name=name)
    for place in range(tree.num_children):
        name_tuples(tree.child(place))


def save_program(program: Any, out: str, keeps_source_lines: bool) -> None:
    """Source lines make the engine refuse any custom Function, so they go where a comparison decides."""
    traces = (
        {}
        if keeps_source_lines
        else {node: node.meta.pop("stack_trace", None) for node in program.graph.nodes}
    )
    # An archive cannot name a NamedTuple that was never registered.
    for entry in program.module_call_graph:
        if entry.signature:
            name_tuples(entry.signature.out_spec)
    # Whole or not at all, since the engine reads the file even after a refusal.
    partial = out + ".partial.pt2"
    torch.export.save(program, partial)
    os.replace(partial, out)
    for node, trace in traces.items():
        node.meta["stack_trace"] = trace
