"""Exports a user's loss, for a batch of any size, and compares the graph with the function."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from covey.user_code import UnusableFunction, find_named
from covey_export.arrays import ArrayForm, Data, arguments_of, key_of
from covey_export.refusal import Refusal, Untraceable, explained, refuse, refuse_trace
from covey_export.saving import save_program, silence
from covey_export.trial import GRADIENT_TOLERANCE, agree
from covey_export.user_function import Request
from covey_export.whole_batch import WholeBatchLoss, compares_examples, padded

# Of a gradient that is truly zero.
ROUNDING = 1e-7


class Result(NamedTuple):
    """One tensor that the model returns."""

    shape: list[int]  # for a batch of one
    batch_axis: int  # -1 for none
    dtype: Any = torch.float32

    def sizes(self, count: int) -> list[int]:
        return [size * count if axis == self.batch_axis else size for axis, size in enumerate(self.shape)]


class Results(NamedTuple):
    """Whatever the model returns, as the leaves of a tree, and the first input that it takes."""

    leaves: list[Any]
    tree: Any
    first_input: ArrayForm


def results_of(of_two: Any, of_three: Any, first_input: ArrayForm) -> Results:
    """From what it returned for two batch sizes."""
    leaves, tree = tree_flatten(of_two)
    for place, (small, large) in enumerate(zip(leaves, tree_leaves(of_three), strict=True)):
        if torch.is_tensor(small):
            axis = next((axis for axis, size in enumerate(small.shape) if size != large.shape[axis]), -1)
            leaves[place] = Result(
                [size // 2 if at == axis else size for at, size in enumerate(small.shape)], axis, small.dtype
            )
    return Results(leaves, tree, first_input)


def described_results(request: Request) -> Results:
    """Of a model that Python has not made."""
    leaves = [Result(*result) for result in request.data["results"]]
    tree = tree_flatten(0 if len(leaves) == 1 else (0,) * len(leaves))[1]
    return Results(leaves, tree, ArrayForm(request.shape, request.data["takes_integers"], 0, 1))


def bind_arguments(function: Any, data: Data, first_input: ArrayForm) -> dict[str, tuple[str, ArrayForm]]:
    """For each argument after the model's output: the engine's name for its array, and its form."""
    bound = {}
    arguments = arguments_of(getattr(function, "forward", function))[1:]
    names_labels = any(argument.name == "y" for argument in arguments)
    for place, argument in enumerate(arguments):
        name, is_needed = argument.name, argument.default is argument.empty
        form = data.named(name)
        if form:
            bound[name] = (key_of(name), form)
        elif key_of(name) in ("x", data.input_key):
            bound[name] = ("x", first_input)
        elif data.labels and (name == "y" or (place == 0 and is_needed and not names_labels)):
            bound[name] = ("y", data.labels)
        elif is_needed:
            refuse(
                f"it needs the argument '{name}', and the data has no array of that name",
                "save it in the .npz file under that name, or give the argument a default",
            )
    return bound


class Loss(torch.nn.Module):
    """A function of one dict of tensors. What the user's own holds, such as class weights, is constant."""

    def __init__(self, function: Any, results: Results, bound: dict[str, tuple[str, ArrayForm]]) -> None:
        super().__init__()
        self.held, self.results, self.bound = [function], results, bound

    def forward(self, tensors: dict[str, Any]) -> Any:
        leaves = [tensors.get(f"result_{place}", leaf) for place, leaf in enumerate(self.results.leaves)]
        named = {name: tensors[key] for name, (key, _) in self.bound.items()}
        return self.held[0](tree_unflatten(leaves, self.results.tree), **named)

    def inputs(self) -> dict[str, Result]:
        own = {
            f"result_{place}": leaf
            for place, leaf in enumerate(self.results.leaves)
            if isinstance(leaf, Result)
        }
        return {**own, **{key: Result([1, *form.shape], 0, form.dtype) for key, form in self.bound.values()}}

    def draw(self, count: int, random: Any) -> dict[str, Any]:
        """The results lie between 0 and 1, so that they may be logits or probabilities."""
        arrays = {key: form.draw(count, random) for key, form in self.bound.values()}
        return {
            key: arrays[key]
            if key in arrays
            else torch.rand(form.sizes(count), generator=random)
            .to(form.dtype)
            .requires_grad_(form.dtype.is_floating_point)
            for key, form in self.inputs().items()
        }


def value_and_gradients(loss: Any, tensors: dict[str, Any]) -> list[Any]:
    torch.manual_seed(0)
    value = loss({key: tensor.clone() for key, tensor in tensors.items()})
    if not torch.is_tensor(value) or value.numel() != 1:
        found = f"shape {list(value.shape)}" if torch.is_tensor(value) else type(value).__name__
        refuse(f"it returns {found}, not one number", "return the mean over the batch, as a tensor")
    if not value.requires_grad:
        refuse(
            "its value has no gradient in the model's output",
            "do not use argmax, detach or .item() on the way",
        )
    wanted = [tensor for tensor in tensors.values() if tensor.requires_grad]
    return [value, *torch.autograd.grad(value, wanted, materialize_grads=True)]


def settle_label_type(loss: Loss, random: Any) -> None:
    """Whole labels are given as integers, unless the function fails on those, as a regression's does."""
    try:
        value_and_gradients(loss, loss.draw(2, random))
    except RuntimeError:
        for name, (key, form) in loss.bound.items():
            if key == "y":
                loss.bound[name] = (key, form._replace(is_integer=False))
        value_and_gradients(loss, loss.draw(2, random))


def export_loss(loss: Loss) -> Any:
    forms = loss.inputs()
    # A prime that divides no other size, so that the batch can be told wherever a view puts it.
    sizes = [size for form in forms.values() for size in form.shape]
    count = next(
        n
        for n in itertools.count(1009)
        if all(n % d for d in range(2, n)) and all(size % n for size in sizes)
    )
    tensors = {key: torch.empty(form.sizes(count), dtype=form.dtype) for key, form in forms.items()}
    dynamic = {
        key: {form.batch_axis: torch.export.Dim.DYNAMIC} if form.batch_axis >= 0 else None
        for key, form in forms.items()
    }
    program = torch.export.export(loss, (tensors,), dynamic_shapes=(dynamic,))
    program.example_inputs = None
    return program


def export_on_whole_batch(loss: Loss, program: Any, rows: int) -> Any:
    """For batches that are padded to so many rows."""
    axes = {key: form.batch_axis for key, form in loss.inputs().items()}
    tensors = {key: torch.empty(form.sizes(rows), dtype=form.dtype) for key, form in loss.inputs().items()}
    whole = torch.export.export(WholeBatchLoss(program, rows), (padded(tensors, axes, rows, rows),))
    whole.example_inputs = None
    return whole


def load_loss(request: Request, results: Results) -> Loss:
    """Refuses a function that does not give one number with a gradient."""
    place = request.loss_file
    with explained("it fails", "fix that error", place):
        try:
            function = find_named(request.loss_file, request.loss_function)
        except UnusableFunction as error:
            refuse(*error.args)
        function = function() if inspect.isclass(function) else function
    if isinstance(function, torch.nn.Module) and any(
        tensor.requires_grad for tensor in function.parameters()
    ):
        refuse(
            "it has weights of its own, which would not be trained",
            "move them into the model, and return them from it",
        )
    loss = Loss(function, results, bind_arguments(function, Data(request.data), results.first_input))
    with silence(), explained("it fails on a trial batch", "fix that error", place):
        settle_label_type(loss, torch.Generator().manual_seed(0))
    return loss


def is_same_loss(loss: Loss, graph: Callable[..., Any], count: int, random: Any) -> bool:
    tensors = loss.draw(count, random)
    expected = value_and_gradients(loss, tensors)
    pairs = zip(value_and_gradients(functools.partial(graph, count=count), tensors), expected, strict=True)
    return all(agree(*pair, GRADIENT_TOLERANCE, ROUNDING) for pair in pairs)


def require_same_loss(loss: Loss, graph: Callable[..., Any], counts: list[int]) -> None:
    random = torch.Generator().manual_seed(0)
    if not all(is_same_loss(loss, graph, count, random) for count in counts):
        refuse_trace(
            "its exported graph gives another value or gradient than it does",
            "use no Python state, hook or autograd.Function in it",
        )
    # An export takes every batch to have two examples or more, and so drops a branch for one.
    try:
        holds_for_one = is_same_loss(loss, graph, 1, random)
    except Refusal:  # it has no gradient there
        holds_for_one = False
    except Exception:  # as after a squeeze, which in the engine leaves the batch's axis
        holds_for_one = True
    if not holds_for_one:
        refuse_trace(
            "it computes something else for a batch of one than its exported graph",
            "write it without that branch",
        )


def save_loss(request: Request, results: Results) -> None:
    export_checked(load_loss(request, results), request)


def export_checked(loss: Loss, request: Request) -> None:
    hint = "do not branch on values, and write y.shape[0] for len(y)"
    with silence(), explained("torch.export cannot trace it", hint, request.loss_file, kind=Untraceable):
        program = export_loss(loss)
        if compares_examples(program):
            rows = max(request.data["batch"], 6)
            program = export_on_whole_batch(loss, program, rows)
            axes, graph = {key: form.batch_axis for key, form in loss.inputs().items()}, program.module()
            counts = [2, 3, 3, 4, 4, 5, 5, 5, rows]
            require_same_loss(loss, lambda tensors, count: graph(padded(tensors, axes, count, rows)), counts)
        else:
            require_same_loss(loss, lambda tensors, count: program.module()(tensors), [2, 3, 5])
        save_program(program, request.loss_out, keeps_source_lines=False)
