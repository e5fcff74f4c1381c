"""Finds a batch that a model accepts, made of the data's arrays."""

from __future__ import annotations

import copy
import itertools
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from covey_export.arrays import ArrayForm, Data, arguments_of, key_of
from covey_export.refusal import describe, refuse


class Example(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    forms: dict[str, ArrayForm]  # of the keywords that are not the data's first input

    def call(self, model: Any) -> Any:
        return model(*self.args, **self.kwargs)

    def resized(self, count: int) -> Example:
        args, kwargs = tree_map_only(
            torch.Tensor, lambda x: x[torch.arange(count) % len(x)], (self.args, self.kwargs)
        )
        return Example(args, kwargs, self.forms)

    @property
    def first_input(self) -> Any:
        others = [value for name, value in self.kwargs.items() if name not in self.forms]
        return next((leaf for leaf in tree_leaves((self.args, others)) if torch.is_tensor(leaf)), None)


def given_example(example: Any, data: Data) -> Example:
    if isinstance(example, dict):
        return Example((), example, {name: form for name in example for form in [data.named(name)] if form})
    if not isinstance(example, (tuple, torch.Tensor)):
        refuse(
            f"its example is {type(example).__name__}, not a tensor",
            "return (model, torch.as_tensor(example))",
        )
    return Example(example if isinstance(example, tuple) else (example.cpu(),), {}, {})


def bind_by_name(model: Any, data: Data) -> tuple[str | None, dict[str, ArrayForm]]:
    """The argument that takes the data's first input, and those that take other arrays."""
    # peft's wrappers pass any keywords on.
    forward = (model.get_base_model() if hasattr(model, "get_base_model") else model).forward
    arguments = arguments_of(forward)
    names = [argument.name for argument in arguments]
    forms = {name: form for name in names for form in [data.named(name)] if form}
    needed = [argument.name for argument in arguments if argument.default is argument.empty]
    free = [name for name in dict.fromkeys([*needed, *names[:1]]) if name not in forms]
    first = next((name for name in names if key_of(name) == data.input_key), free[0] if free else None)
    for name in needed:
        if name != first and name not in forms:
            refuse(
                f"its forward method needs '{name}', and the data has no array of that name",
                "save each input in an .npz file under its argument's name, or give the argument a default",
            )
    return (first, forms) if len(forms) + (first is not None) > 1 else (None, {})


def candidates(model: Any, shape: list[int], data: Data) -> list[Example]:
    """The first input as it is, as a signal, flat, or as indices; the others as they are, or as floats."""
    first, forms = bind_by_name(model, data)
    count = torch.Size(shape).numel()
    shapes = [shape, [size for size in shape if size != 1] or [1], [count], [1, count]]
    random = torch.Generator().manual_seed(0)
    own = {name: form.draw(2, random) for name, form in forms.items()}
    others = [own]
    if any(form.is_integer for form in forms.values()):
        others.append({name: tensor.float() for name, tensor in own.items()})
    found = []
    real = next((each.dtype for each in model.parameters() if each.is_floating_point()), torch.float32)
    for named, dtype, sizes in itertools.product(
        others, (real, torch.int64), dict.fromkeys(map(tuple, shapes))
    ):
        x = torch.ones(2, *sizes, dtype=dtype)  # zeros may be padding, and leave a sequence empty
        found.append(
            Example((), {first: x, **named} if first else named, forms) if forms else Example((x,), {}, {})
        )
    return found


def find_example(model: Any, shape: list[int], data: Data, place: str, takes_any_output: bool) -> Example:
    errors: list[str] = []
    fitting, running = [], []
    for example in candidates(model, shape, data):
        trial = copy.deepcopy(model)  # since a call moves BatchNorm's statistics
        try:
            with torch.no_grad():
                result = example.call(trial)
        except Exception as error:
            errors.append(f" {describe(error, place, trial)}")
            continue
        if not isinstance(result, torch.Tensor) or (
            result.shape[:1] == (2,) and result.dim() <= data.output_axes
        ):
            return example
        # A dense layer accepts a spare axis of size 1, which a later `dim=1` would then mean.
        if result.shape[:1] == (2,) and result.squeeze().dim() <= data.output_axes:
            fitting.append(example)
        if takes_any_output:
            running.append(example)
        errors.append(f": it returns shape {list(result.shape)}")
    if fitting or running:
        return [*fitting, *running][0]
    refuse(
        f"the model fails on a batch of shape {[2, *shape]}{errors[0]}",
        "make the model fit the data, or return (model, example) from the function",
    )
