"""Exports a PyTorch module as a .pt2 file, and has the graph compared with the module."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import torch
from torch.utils._pytree import tree_map_only

from covey_export.arrays import ArrayForm, Data
from covey_export.examples import Example, find_example
from covey_export.refusal import OWN_SCRIPT, explained, refuse
from covey_export.saving import require_recent_pytorch, save_program, silence
from covey_export.user_function import Request

if TYPE_CHECKING:
    from covey_export.loss import Results


def given_example(example: Any, data: Data) -> Example:
    if isinstance(example, dict):
        return Example((), example, {name: form for name in example for form in [data.named(name)] if form})
    if not isinstance(example, (tuple, torch.Tensor)):
        refuse(
            f"its example is {type(example).__name__}, not a tensor",
            "return (model, torch.as_tensor(example))",
        )
    return Example(example if isinstance(example, tuple) else (example.cpu(),), {}, {})


def describe_results(model: Any, example: Example, request: Request) -> Results:
    from covey_export.loss import results_of

    def call(count: int) -> Any:
        return tree_map_only(torch.Tensor, lambda x: x[torch.arange(count) % len(x)], example).call(model)

    x = example.first_input
    shape = request.shape if x is None else list(x.shape[1:])
    return results_of(call(2), call(3), ArrayForm(shape, x is not None and not x.is_floating_point(), 0, 1))


def export_module(model: Any, given: Any, request: Request, place: str) -> Results | None:
    # These need a recent PyTorch.
    from covey_export.compare import require_same
    from covey_export.eager import Eager
    from covey_export.libraries import describe_adapter, prepared, return_logits

    eager, data = Eager(model.cpu()), Data(request.data)
    eager.set_mode(training=True)
    if not request.loss_file:
        return_logits(model)
    with prepared(model):
        with explained("the model cannot be copied", "return (model, example) from the function", place):
            example = (
                find_example(model, request.shape, data, place, bool(request.loss_file))
                if given is None
                else given_example(given, data)
            )
        if any(map(torch.nn.parameter.is_lazy, model.state_dict(keep_vars=True).values())):
            with explained("the model fails on its example", "make the two fit", place, model):
                # One call sizes lazy layers. In eval mode it moves no statistics.
                eager.set_mode(training=False)
                example.call(model)
                eager.set_mode(training=True)

        hint = (
            f"write it as tensor ops that do not branch on values, use .data or leave PyTorch, {OWN_SCRIPT}"
        )
        with explained("torch.export cannot trace the model", hint, place, model), eager.traced():
            program = torch.export.export(model, example.args, example.kwargs)
        save_program(program, request.out, keeps_source_lines=False)
        describe_adapter(model, os.path.dirname(request.out))
        with explained("the model fails in a trial step", f"fix that error, {OWN_SCRIPT}", place, model):
            require_same(eager, program, example)
            with torch.no_grad():
                return describe_results(model, example, request) if request.loss_file else None


def save_model(made: Any, request: Request, place: str) -> Results | None:
    """Returns what a loss must know of its results, if the job has one."""
    require_recent_pytorch()
    if isinstance(made, torch.export.ExportedProgram):
        if request.loss_file:
            refuse(
                "it returned an ExportedProgram, and the job's loss is a function",
                "return the module, or save the program as a .pt2 file",
            )
        save_program(made, request.out, keeps_source_lines=True)
        return None
    model, example = made if isinstance(made, tuple) and len(made) == 2 else (made, None)
    if not isinstance(model, torch.nn.Module):
        refuse(
            f"it returned {type(model).__name__}, not a torch.nn.Module",
            "return the model, or (model, example)",
        )
    with silence():
        return export_module(model, example, request, place)
