"""What a model keeps in Python from one step to the next, which a graph cannot hold."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import itertools
import numbers
import operator
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from covey_export.places import is_models_own

MODULE_INTERNALS = frozenset(vars(torch.nn.Module()))
DEEPEST = 4
MOST_ITEMS = 200  # of one container, which may be a whole dataset


class Slot(NamedTuple):
    """A variable, attribute or item, with what it held when it was found."""

    value: Any
    mark: Any  # differs once the value has changed
    assign: Callable[[Any], object]


def is_generator(value: Any) -> bool:
    numpy = sys.modules.get("numpy.random")
    return isinstance(value, (random.Random, numpy.RandomState, numpy.Generator) if numpy else random.Random)


def is_few_numbers(value: Any) -> bool:
    is_array = isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ()))
    return is_array and value.size <= MOST_ITEMS and value.dtype.kind in "iuf"


def mark_of(value: Any) -> Any:
    if is_generator(value):
        return None if isinstance(value, random.SystemRandom) else pickle.dumps(value)
    if isinstance(value, (numbers.Real, itertools.count, str)):
        return repr(value)
    if isinstance(value, (list, collections.deque)):
        return len(value)
    if is_few_numbers(value):
        return value.tobytes()
    return id(value) if isinstance(value, torch.Tensor) else None


def is_own_class(kind: type) -> bool:
    """A file that the job names may be missing from sys.modules, so its methods are asked too."""
    files = [value.__code__.co_filename for value in vars(kind).values() if inspect.isfunction(value)]
    files.append(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")
    return kind.__name__ in ("SimpleNamespace", "Namespace") or any(map(is_models_own, files))


def attributes(name: str, owner: Any) -> Iterator[tuple[str, Any, Any]]:
    for key, value in list(getattr(owner, "__dict__", {}).items()):
        is_hooks = key.endswith("_hooks") and bool(value)
        if key not in MODULE_INTERNALS or is_hooks:
            yield f"{name}.{key}", value, functools.partial(setattr, owner, key)


def variables(function: Any) -> Iterator[tuple[str, Any, Any]]:
    code = function.__code__
    for key in code.co_names:
        if key in function.__globals__:
            yield (
                key,
                function.__globals__[key],
                functools.partial(operator.setitem, function.__globals__, key),
            )
    for key, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # an empty cell
            yield key, cell.cell_contents, functools.partial(setattr, cell, "cell_contents")
    for value in function.__defaults__ or ():
        yield f"a default of {function.__name__}", value, None


def parts(name: str, value: Any) -> Iterator[tuple[str, Any, Any]]:
    """The name and value of each, and a function that replaces it."""
    value = (
        value.__func__ if isinstance(value, (staticmethod, classmethod)) or inspect.ismethod(value) else value
    )
    if isinstance(value, (dict, list)):
        for key, item in itertools.islice(
            value.items() if isinstance(value, dict) else enumerate(value), MOST_ITEMS
        ):
            yield f"{name}[{key!r}]", item, functools.partial(operator.setitem, value, key)
    elif inspect.isfunction(value) and is_models_own(value.__code__.co_filename):
        yield from variables(value)
        yield from attributes(value.__name__, value)
    elif inspect.isclass(value):
        for kind in filter(is_own_class, inspect.getmro(value)):
            yield from attributes(kind.__name__, kind)
    elif inspect.ismodule(value):
        if is_models_own(vars(value).get("__file__") or ""):
            yield from (part for part in attributes(value.__name__, value) if mark_of(part[1]) is not None)
    elif isinstance(value, torch.nn.Module) or is_own_class(type(value)):
        yield from attributes(name, value)
        yield name, type(value), None


def find_state(model: Any) -> dict[str, Slot]:
    """By name, such as "Net.calls": all that the model's attributes, classes, globals and closures reach."""
    root = type(model).__name__
    waiting = collections.deque((path or root, module, 0) for path, module in model.named_modules())
    seen = {id(module) for module in model.modules()}
    slots: dict[str, Slot] = {}
    while waiting:
        name, owner, depth = waiting.popleft()
        for key, value, assign in parts(name, owner):
            mark = mark_of(value)
            if mark is not None:
                slots.setdefault(key, Slot(value, mark, assign))
            if depth < DEEPEST and id(value) not in seen:
                seen.add(id(value))
                waiting.append((key, value, depth + 1))
    return slots


def changed(before: dict[str, Slot], after: dict[str, Slot]) -> list[str]:
    return [name for name, slot in after.items() if name not in before or before[name].mark != slot.mark]


def jump_ahead(before: Slot, after: Slot, steps: int) -> None:
    """Gives a counter, which one step took from `before` to `after`, its value after that many steps."""
    value = after.value
    if isinstance(value, list):
        value.extend(value[-1:] * (min(steps, 10**6) - len(value)))
    elif is_few_numbers(value):
        value.fill(min(steps, 256**value.itemsize // 2 - 3))
    elif after.assign is None:
        return
    elif isinstance(value, itertools.count):
        after.assign(itertools.count(steps))
    elif isinstance(value, numbers.Real) and isinstance(before.value, numbers.Real):
        stride: Any = value - before.value
        # From 0 where it counts up, so that a test such as `step % 100 == 0` comes true.
        after.assign(stride * steps if stride > 0 else value + stride * steps)


def generator_marks(slots: dict[str, Slot]) -> dict[str, Any]:
    """The present states of the random generators that are not PyTorch's."""
    marks = {name: mark_of(slot.value) for name, slot in slots.items() if is_generator(slot.value)}
    marks["Python's `random`"] = random.getstate()
    if "numpy.random" in sys.modules:
        marks["numpy.random"] = pickle.dumps(sys.modules["numpy.random"].get_state())
    return marks
