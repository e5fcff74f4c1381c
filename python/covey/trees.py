"""Names the arrays in nested containers, and builds the same containers around other arrays."""

from __future__ import annotations

import copy
import json
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from covey import arrays


class _Branch(NamedTuple):
    """A container without its arrays. A child is another branch, an array's name, or None."""

    children: list[tuple[str, _Branch | str | None]]
    is_list: bool
    make: Callable[[list[Any]], Any]


class Layout:
    """How a script arranges its weights. It holds none of them."""

    def __init__(self, root: _Branch, forms: dict[str, arrays.Form]) -> None:
        self._root = root
        self.forms = forms

    def build(self, tensors: Mapping[str, Any]) -> Any:
        return _build(self._root, tensors)

    def structure(self) -> str | None:
        """The containers as JSON, with each array's name in its place. A flat dict needs none."""
        if not self._root.is_list and all(isinstance(child, str) for _, child in self._root.children):
            return None
        return json.dumps(_describe(self._root), separators=(",", ":"))

    def check_names(self, names: list[str]) -> None:
        known = set(names)
        if known != self.forms.keys():
            raise ValueError(
                "the run's model does not match the weights given to covey.tasks(): "
                f"only the run has {_some(name for name in names if name not in self.forms)}, "
                f"and only this script has {_some(name for name in self.forms if name not in known)}; "
                "give the job's `init` and every client the same model"
            )

    def patterns(self, buffers: Iterable[str | int]) -> list[str]:
        """An index or a name that stands for a container covers all that is in it."""
        return [self._pattern(entry) for entry in ([buffers] if isinstance(buffers, str) else buffers)]

    def _pattern(self, entry: str | int) -> str:
        if isinstance(entry, str):
            name = entry
        else:
            index = operator.index(entry)
            name = str(index + len(self._root.children) if index < 0 else index)
        if name in self.forms or any(wildcard in name for wildcard in "*?["):
            return name
        if any(known.startswith(name + "/") for known in self.forms):
            return name + "/*"
        if not self.forms:
            return name
        raise ValueError(f"buffers has {entry!r}, which is none of the weights: {_some(self.forms)}")


def flatten(weights: object) -> tuple[dict[str, Any], Layout]:
    """The arrays by name, in order, and how they were arranged."""
    tensors: dict[str, Any] = {}
    root = _walk(weights, (), tensors)
    if not isinstance(root, _Branch):
        raise TypeError(
            "weights must be a dict or a list of arrays, such as model.state_dict() or model.get_weights(); "
            f"found {type(weights).__name__}"
        )
    return tensors, Layout(root, {name: arrays.form_of(tensor) for name, tensor in tensors.items()})


def _walk(node: object, path: tuple[str, ...], tensors: dict[str, Any]) -> _Branch | str | None:
    if node is None:
        return None
    opened = _open(node)
    if opened is None:
        name = "/".join(path)
        if name in tensors:
            raise ValueError(f"two of the weights are both named '{name}'; rename one")
        tensors[name] = node
        return name
    entries, make = opened
    children = [(str(key), _walk(value, (*path, str(key)), tensors)) for key, value in entries]
    return _Branch(children, isinstance(node, (list, tuple)) and not hasattr(node, "_fields"), make)


def _open(node: Any) -> tuple[Iterable[tuple[object, object]], Callable[[list[Any]], Any]] | None:
    """A container's entries, and what makes its like from new values without keeping the old ones alive."""
    kind: Any = type(node)
    if isinstance(node, Mapping):
        return node.items(), _mapping_maker(node)
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return zip(kind._fields, node), kind._make
    if isinstance(node, (list, tuple)):
        return enumerate(node), list if isinstance(node, list) else tuple
    tree_util = sys.modules.get("jax.tree_util")
    if tree_util is None or tree_util.all_leaves([node]):
        return None
    # A class that is registered with JAX, as those of Flax, Optax and Equinox are.
    entries, definition = tree_util.tree_flatten_with_path(node, is_leaf=lambda child: child is not node)
    return [(_jax_key(key), value) for (key,), value in entries], definition.unflatten


def _mapping_maker(mapping: Mapping[Any, Any]) -> Callable[[list[Any]], Any]:
    keys = list(mapping)
    kind: Any = type(mapping)
    if not isinstance(mapping, dict):
        return lambda values: kind(dict(zip(keys, values)))
    # A copy keeps a subclass's attributes, such as the _metadata of a state_dict.
    empty = copy.copy(mapping)
    empty.clear()

    def make(values: list[Any]) -> Any:
        made = copy.copy(empty)
        made.update(zip(keys, values))
        return made

    return make


def _jax_key(key: object) -> object:
    return next((getattr(key, field) for field in ("name", "key", "idx") if hasattr(key, field)), key)


def _build(node: _Branch | str | None, tensors: Mapping[str, Any]) -> Any:
    if isinstance(node, _Branch):
        return node.make([_build(child, tensors) for _, child in node.children])
    return None if node is None else tensors[node]


def _describe(node: _Branch | str | None) -> object:
    if not isinstance(node, _Branch):
        return node
    described = {key: _describe(child) for key, child in node.children}
    return list(described.values()) if node.is_list else described


def _some(names: Iterable[str]) -> str:
    quoted = [f"'{name}'" for name in names]
    rest = f" and {len(quoted) - 4} more" if len(quoted) > 4 else ""
    return ", ".join(quoted[:4]) + rest if quoted else "nothing"
