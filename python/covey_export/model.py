"""Exports a PyTorch module as a .pt2 file, and has the graph compared with the module."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any
from unittest import mock

import torch

from covey_export.arrays import ArrayForm, Data
from covey_export.examples import Example, find_example, given_example
from covey_export.refusal import Untraceable, explained, refuse
from covey_export.saving import require_recent_pytorch, save_program, silence
from covey_export.user_function import Request

if TYPE_CHECKING:
    from covey_export.eager import Eager
    from covey_export.loss import Results


def module_and_example(made: Any) -> tuple[Any, Any]:
    """From what the user's function returned. The example may be None."""
    model, example = made if isinstance(made, tuple) and len(made) == 2 else (made, None)
    if not isinstance(model, torch.nn.Module):
        refuse(
            f"it returned {type(model).__name__}, not a torch.nn.Module",
            "return the model, or (model, example)",
        )
    return model, example


def settle_example(eager: Eager, given: Any, request: Request, place: str) -> Example:
    model, data = eager.model, Data(request.data)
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
    return example


def describe_results(model: Any, example: Example, request: Request) -> Results:
    from covey_export.loss import results_of

    x = example.first_input
    shape = request.shape if x is None else list(x.shape[1:])
    with torch.no_grad():
        small, large = (example.resized(count).call(model) for count in (2, 3))
    return results_of(small, large, ArrayForm(shape, x is not None and not x.is_floating_point(), 0, 1))


def trace(eager: Eager, example: Example, out: str, place: str) -> Any:
    hint = "write it as tensor ops that do not branch on values, use .data or leave PyTorch"
    with explained("torch.export cannot trace the model", hint, place, eager.model, Untraceable):
        with eager.traced():
            program = torch.export.export(eager.model, example.args, example.kwargs)
        save_program(program, out, keeps_source_lines=False)
    return program


def export_exactly(eager: Eager, example: Example, request: Request, place: str) -> None:
    from covey_export.compare import DiffersInEvaluation, require_same

    def compare(program: Any) -> None:
        with explained("the model fails in a trial step", "fix that error", place, eager.model, Untraceable):
            require_same(eager, program, example)

    try:
        compare(trace(eager, example, request.out, place))
    except DiffersInEvaluation:
        from covey_export.two_modes import in_both_modes

        # The comparison has moved the weights.
        eager.model.load_state_dict(torch.export.load(request.out).state_dict, strict=False)
        eager.set_mode(training=True)
        with mock.patch.object(eager.model, "forward", in_both_modes(eager, not request.loss_file)):
            program = trace(eager, example, request.out, place)
        compare(program)


def export_module(model: Any, given: Any, request: Request, place: str) -> Results | None:
    # These need a recent PyTorch.
    from covey_export.eager import Eager
    from covey_export.libraries import describe_adapter, prepared, return_logits

    eager = Eager(model.cpu())
    eager.set_mode(training=True)
    if not request.loss_file:
        return_logits(model)
    with prepared(model):
        example = settle_example(eager, given, request, place)
        export_exactly(eager, example, request, place)
        if adapter := describe_adapter(model):
            with open(
                os.path.join(os.path.dirname(request.out), "adapter.json"), "w", encoding="utf-8"
            ) as file:
                file.write(adapter)
        with explained("the model fails in a trial step", "fix that error", place, model):
            eager.set_mode(training=True)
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
    with silence():
        return export_module(*module_and_example(made), request, place)
