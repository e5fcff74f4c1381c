"""Exports a PyTorch module as a .pt2 file, and has the graph compared with the module."""

from __future__ import annotations

import contextlib
import copy
import io
import itertools
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from covey_export.refusal import OWN_SCRIPT, describe, explained, refuse
from covey_export.user_function import Request


def find_example(model: Any, shape: list[int], place: str) -> Any:
    """The first form of the data that the model accepts: as it is, as a signal, flat, or as indices."""
    count = torch.Size(shape).numel()
    shapes = [shape, [size for size in shape if size != 1] or [1], [count], [1, count]]
    errors: list[str] = []
    fitting = []
    for dtype, candidate in itertools.product((torch.float32, torch.int64), shapes):
        example = torch.zeros(2, *candidate, dtype=dtype)
        trial = copy.deepcopy(model)  # since a call moves BatchNorm's statistics
        try:
            with torch.no_grad():
                result = trial(example)
        except Exception as error:
            errors.append(f" {describe(error, place, trial)}")
            continue
        if not isinstance(result, torch.Tensor) or (result.shape[:1] == (2,) and result.dim() <= 2):
            return example
        # A dense layer accepts a spare axis of size 1, which a later `dim=1` would then mean.
        if result.shape[:1] == (2,) and result.squeeze().dim() <= 2:
            fitting.append(example)
        errors.append(f": it returns shape {list(result.shape)}")
    if fitting:
        return fitting[0]
    refuse(
        f"the model fails on a batch of shape {[2, *shape]}{errors[0]}",
        "make the model fit the data, or return (model, example) from the function",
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


def save_program(program: Any, out: str) -> None:
    """Whole or not at all, since the engine reads the file even after a refusal."""
    partial = out + ".partial.pt2"
    torch.export.save(program, partial)
    os.replace(partial, out)


@contextlib.contextmanager
def without_source_lines(program: Any) -> Iterator[None]:
    """From those the engine would refuse any custom Function, and here the comparison decides."""
    traces = {node: node.meta.pop("stack_trace", None) for node in program.graph.nodes}
    yield
    for node, trace in traces.items():
        node.meta["stack_trace"] = trace


def export_module(model: Any, example: Any, request: Request, place: str) -> None:
    # These need a recent PyTorch.
    from covey_export.compare import require_same
    from covey_export.eager import Eager

    eager = Eager(model.cpu())
    eager.set_mode(training=True)
    if example is None:
        with explained("the model cannot be copied", "return (model, example) from the function", place):
            example = find_example(model, request.shape, place)
    if not isinstance(example, (tuple, torch.Tensor)):
        refuse(
            f"its example is {type(example).__name__}, not a tensor",
            "return (model, torch.as_tensor(example))",
        )
    inputs = example if isinstance(example, tuple) else (example.cpu(),)
    if any(map(torch.nn.parameter.is_lazy, model.state_dict(keep_vars=True).values())):
        with explained("the model fails on its example", "make the two fit", place, model):
            # One call sizes lazy layers. In eval mode it moves no statistics.
            eager.set_mode(training=False)
            model(*inputs)
            eager.set_mode(training=True)

    hint = f"write it as tensor ops that do not branch on values, use .data or leave PyTorch, {OWN_SCRIPT}"
    with explained("torch.export cannot trace the model", hint, place, model), eager.traced():
        program = torch.export.export(model, inputs)
    with without_source_lines(program):
        save_program(program, request.out)
    with explained("the model fails in a trial step", f"fix that error, {OWN_SCRIPT}", place, model):
        require_same(eager, program, inputs)


def save_model(made: Any, request: Request, place: str) -> None:
    if tuple(int(part) for part in torch.__version__.split(".")[:2]) < (2, 9):
        refuse(
            f"{sys.executable} has PyTorch {torch.__version__}, which pickles what it exports",
            "use PyTorch 2.9 or later",
        )
    if isinstance(made, torch.export.ExportedProgram):
        return save_program(made, request.out)
    model, example = made if isinstance(made, tuple) and len(made) == 2 else (made, None)
    if not isinstance(model, torch.nn.Module):
        refuse(
            f"it returned {type(model).__name__}, not a torch.nn.Module",
            "return the model, or (model, example)",
        )
    with silence():
        export_module(model, example, request, place)
