"""A user's algorithm: making it, calling its hooks, and the trees of tensors that they take and return."""

from __future__ import annotations

import contextlib
import difflib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch

from covey.algorithm import Algorithm
from covey.user_code import UnusableFunction, find_named
from covey_export.places import definition_of
from covey_export.refusal import Refusal, explained, refuse

HOOKS = [name for name in vars(Algorithm) if not name.startswith("_")]
PERSONAL = "personal"


class ClientView(NamedTuple):
    start: Any
    state: Any
    shared: Any
    steps: Any
    lr: Any
    examples: Any
    label_counts: Any

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a client has no '{name}', only {', '.join(self._fields)}")


class ServerView(NamedTuple):
    state: dict[str, Any]
    round: int
    cohort: int
    clients: list[str]
    losses: dict[str, float]


def flat(tree: Any, what: str) -> dict[str, Any]:
    """Names a tensor KEY, or KEY/NAME if it is in a dict. A plain number becomes a tensor."""
    hint = "return a dict whose values are tensors, or dicts of tensors"
    if not isinstance(tree, Mapping):
        refuse(f"{what} is {type(tree).__name__}, not a dict", hint)
    tensors = {}
    for key, value in tree.items():
        if not isinstance(key, str) or not key or "/" in key:
            refuse(f"{what} has the key {key!r}", "name each part with text that has no '/'")
        for name, leaf in value.items() if isinstance(value, Mapping) else [(None, value)]:
            tensor = (
                torch.tensor(float(leaf), dtype=torch.float64) if isinstance(leaf, (int, float)) else leaf
            )
            if not torch.is_tensor(tensor):
                refuse(f"{what} has {type(leaf).__name__} under '{key}'", hint)
            tensors[key if name is None else f"{key}/{name}"] = tensor.detach()
    return tensors


def nested(tensors: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for path, tensor in tensors.items():
        key, is_in_dict, name = path.partition("/")
        if is_in_dict:
            tree.setdefault(key, {})[name] = tensor
        else:
            tree[key] = tensor
    return tree


def under(prefix: str, tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {name[len(prefix) :]: tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def prefixed(prefix: str, tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def require_like(found: Any, wanted: Mapping[str, Any], what: str) -> None:
    if not isinstance(found, Mapping):
        refuse(
            f"{what} is {type(found).__name__}, not a dict", "return a tensor for each name, as in `weights`"
        )
    for name in {**wanted, **found}:
        if name not in found or name not in wanted:
            refuse(
                f"{what} {'has an unknown' if name in found else 'lacks'} '{name}'",
                f"return exactly these: {', '.join(list(wanted)[:8])}{', ...' if len(wanted) > 8 else ''}",
            )
        if torch.is_tensor(wanted[name]) and getattr(found[name], "shape", None) != wanted[name].shape:
            refuse(
                f"{what} has another shape for '{name}'",
                f"return a tensor of shape {list(wanted[name].shape)}",
            )


def next_state(found: dict[str, Any], before: Mapping[str, Any], what: str) -> dict[str, Any]:
    """In the types that the state began with."""
    require_like(found, before, what)
    kept = {name: found[name].to(like.dtype) for name, like in before.items()}
    for name, tensor in kept.items():
        if not tensor.is_floating_point() and (tensor != found[name]).any():
            refuse(
                f"{what} has a value for '{name}' that its first type, {tensor.dtype}, cannot hold",
                "start it as a float, as with torch.tensor(0.0)",
            )
    return kept


def pair_from(result: Any, hook: str, parts: str) -> tuple[Any, Any]:
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        refuse(f"`{hook}` returns {type(result).__name__}, not a pair", f"return ({parts})")
    return result[0], result[1]


class Hooks:
    """`described` is as src/app/run_python.cpp writes it."""

    def __init__(self, described: Mapping[str, Any]) -> None:
        self.file = described["file"]
        with explained("it fails", "fix that error", self.file):
            try:
                kind = find_named(self.file, described["name"])
            except UnusableFunction as error:
                refuse(*error.args)
        if not inspect.isclass(kind) or not issubclass(kind, Algorithm):
            refuse("it is not a covey.Algorithm", f"write: class {described['name']}(covey.Algorithm)")
        hint = "what the job writes beside the algorithm's name goes to its constructor"
        with explained("its constructor fails", hint, definition_of(kind.__init__) or self.file):
            self.algorithm = kind(**described["arguments"])
        self.names = [name for name in HOOKS if getattr(kind, name) is not getattr(Algorithm, name)]
        for name in dir(kind):
            meant = difflib.get_close_matches(
                name, [hook for hook in HOOKS if hook not in self.names], 1, 0.9
            )
            if meant and name not in HOOKS and not name.startswith("_") and callable(getattr(kind, name)):
                refuse(
                    f"it has a method '{name}', which is never called",
                    f"did you mean '{meant[0]}'? If not, start its name with _",
                )
        if not self.names:
            refuse("it overrides no hook, and so would be FedAvg", f"define some of: {', '.join(HOOKS)}")

    @contextlib.contextmanager
    def running(self, name: str, kind: type[Refusal] = Refusal) -> Iterator[Any]:
        """Gives the hook, and turns a failure into a refusal that has its line."""

        def snapshot() -> dict[str, Any]:
            return {
                key: (value, len(value) if isinstance(value, (list, dict, set)) else 0)
                for key, value in vars(self.algorithm).items()
            }

        hook, before = getattr(self.algorithm, name), snapshot()
        what, hint = (
            (f"`{name}` fails", "fix that error")
            if kind is Refusal
            else (
                f"`{name}` cannot be traced",
                "see docs/own-algorithm.md for what the native engine compiles",
            )
        )
        with explained(what, hint, definition_of(hook) or self.file, kind=kind):
            yield hook
        for key, (value, size) in snapshot().items():
            if key not in before or value is not before[key][0] or size != before[key][1]:
                refuse(
                    f"`{name}` changes self.{key}, which would be lost",
                    "keep it in the client's or the server's state",
                )

    def call(self, name: str, *arguments: Any) -> Any:
        with self.running(name) as hook:
            return hook(*arguments)
