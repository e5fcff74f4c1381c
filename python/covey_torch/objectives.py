"""The losses that a job names, with what they count: the summed loss, its weight, the hits and the judged."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

from covey_export.refusal import refuse


class Scored(NamedTuple):
    loss: Any  # the batch's mean
    weight: Any
    hits: Any = 0
    judged: Any = 0


def without_ones(shape: Any) -> list[int]:
    return [size for size in shape if size != 1]


@contextlib.contextmanager
def watching_layers(model: Any) -> Iterator[list[tuple[Any, Any]]]:
    """Gives the last layer with a matrix or filters that ran, and its output."""
    last: list[tuple[Any, Any]] = []

    def note(module: Any, args: Any, output: Any) -> None:
        last[:] = [(module, output)]

    with contextlib.ExitStack() as stack:
        for module in model.modules():
            if torch.is_tensor(weight := getattr(module, "weight", None)) and weight.dim() > 1:
                stack.enter_context(module.register_forward_hook(note))
        yield last


def class_axis(output: Any, positions: list[int], last: list[tuple[Any, Any]]) -> int | None:
    """Among the output's axes after the batch's that are not of size 1: the one that the labels lack."""
    shape, wanted = without_ones(output.shape[1:]), without_ones(positions)
    fitting = [axis for axis in range(len(shape)) if shape[:axis] + shape[axis + 1 :] == wanted]
    if len(fitting) <= 1:
        return next(iter(fitting), None)
    # Where sizes coincide, it is the axis that the last layer made.
    if not last or not torch.is_tensor(made := last[0][1]) or made.data_ptr() != output.data_ptr():
        return None
    stride = made.stride(-1 if last[0][0].weight.dim() == 2 else 1)
    strides = [step for size, step in zip(output.shape[1:], output.stride()[1:], strict=True) if size != 1]
    return next((axis for axis in fitting if strides[axis] == stride), None)


def classes_last(output: Any, axis: int) -> Any:
    """With a row for each label."""
    scores = output.reshape(len(output), *without_ones(output.shape[1:])).movedim(1 + axis, -1)
    return scores.reshape(-1, scores.shape[-1]).float()


def is_probability(output: Any) -> bool:
    """Whether a sigmoid or softmax made it, before any views and clamps."""
    passed = (
        "View",
        "Reshape",
        "Squeeze",
        "Unsqueeze",
        "Select",
        "Slice",
        "Clamp",
        "Hardtanh",
        "Clone",
        "Permute",
        "Transpose",
    )
    step = output.grad_fn
    while step is not None and step.name().startswith(passed):
        step = step.next_functions[0][0]
    return step is not None and step.name().startswith(("Sigmoid", "Softmax"))


def hits_of(scores: Any, labels: Any, counted: Any) -> tuple[Any, Any]:
    return ((scores.argmax(1) == labels) & counted).sum(), counted.sum()


def cross_entropy(settings: dict[str, Any], axis: int) -> Callable[[Any, Any, Any], Scored]:
    def score(output: Any, labels: Any, weights: Any) -> Scored:
        scores, labels = classes_last(output, axis), labels.flatten().long()
        counted = labels != settings["ignore"]
        total = F.cross_entropy(
            scores,
            labels,
            weights,
            ignore_index=settings["ignore"],
            reduction="sum",
            label_smoothing=settings["smoothing"],
        )
        weight = counted.sum() if weights is None else weights[labels[counted]].sum()
        return Scored(total / weight.float().clamp(min=1e-20), weight, *hits_of(scores, labels, counted))

    return score


def binary_cross_entropy(takes_chances: bool) -> Callable[[Any, Any, Any], Scored]:
    def score(output: Any, targets: Any, weights: Any) -> Scored:
        output, targets = output.flatten().float(), targets.flatten().float()
        positive = None if weights is None else weights[1] / weights[0]
        if takes_chances:
            loss = F.binary_cross_entropy(
                output, targets, None if positive is None else 1 + (positive - 1) * targets
            )
        else:
            loss = F.binary_cross_entropy_with_logits(output, targets, pos_weight=positive)
        hits = ((output > (0.5 if takes_chances else 0)) == (targets > 0.5)).sum()
        return Scored(loss, len(output), hits, len(output))

    return score


def squared_error(output: Any, targets: Any, weights: Any) -> Scored:
    return Scored(F.mse_loss(output.flatten().float(), targets.flatten().float()), len(output))


def named_objective(
    settings: dict[str, Any], output: Any, labels: list[int], last: Any
) -> tuple[Callable[[Any, Any, Any], Scored], int]:
    """From a trial output. Also returns how many values the model gives for each example or position."""
    if not torch.is_tensor(output):
        refuse(
            f"it returns {type(output).__name__}, and the job's loss takes one tensor",
            "return the logits alone, or give a function that takes them all, as loss: FILE.py:FUNCTION",
        )
    shape = without_ones(output.shape[1:])
    misfit = f"it returns shape {list(output.shape[1:])} for each example, whose labels have shape {labels}"
    if settings["kind"] == "cross_entropy":
        axis = class_axis(output, labels, last)
        if axis is None and shape:
            refuse(
                misfit,
                "return the labels' axes and one for the classes, of another size or made by the last layer",
            )
        return cross_entropy(settings, axis or 0), shape[axis or 0] if shape else 1
    if len(shape) > 1 and len(without_ones(labels)) > 1 and shape != without_ones(labels):
        refuse(misfit, "save y with its axes in the order of the model's output")
    objective = squared_error if settings["kind"] == "mse" else binary_cross_entropy(is_probability(output))
    return objective, output[0].numel()
