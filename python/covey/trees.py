"""Names the arrays in nested containers, and builds the same containers around other arrays."""

from __future__ import annotations

import copy
import enum
import io
import json
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from covey import arrays


class _Local(NamedTuple):
    """An entry that is no array. It stays with the script."""

    value: object


class _Branch(NamedTuple):
    """A container without its arrays. Each of those is there by its name."""

    children: list[tuple[str, _Branch | _Local | str]]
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

    def tell_of_local_entries(self) -> None:
        if names := list(_local_names(self._root, "")):
            print(f"covey: these are no arrays, so they are not shared: {_some(names)}", file=sys.stderr)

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


def is_local(name: str, value: object) -> bool:
    """Whether an entry is a setting or a note. What may be weights in a wrong form is not, and is refused."""
    if arrays.is_array(value):
        return False
    # PyTorch's name for whatever a module's get_extra_state() returns.
    if any(part.endswith("_extra_state") for part in name.split("/")):
        return True
    is_plain = value is None or isinstance(value, (str, bytes, int, enum.Enum, io.BytesIO))
    return is_plain or type(value).__name__ in ("dtype", "device", "qscheme")


def _walk(node: object, path: tuple[str, ...], tensors: dict[str, Any]) -> _Branch | _Local | str:
    opened = None if node is None else _open(node)
    if opened is None:
        name = "/".join(path)
        if is_local(name, node):
            return _Local(node)
        if name in tensors:
            raise ValueError(f"two of the weights are both named '{name}'; rename one")
        tensors[name] = node
        return name
    entries, make = opened
    children = [(str(key), _walk(value, (*path, str(key)), tensors)) for key, value in entries]
    is_list = isinstance(node, (list, tuple)) and not hasattr(node, "_fields")
    for _, child in children if is_list else ():
        # Each would be a tensor of its own.
        if isinstance(child, str) and type(tensors[child]) is float:
            raise TypeError(f"tensor '{child}' is of type float; make an array of a list of numbers")
    return _Branch(children, is_list, make)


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


def _build(node: _Branch | _Local | str, tensors: Mapping[str, Any]) -> Any:
    if isinstance(node, _Branch):
        return node.make([_build(child, tensors) for _, child in node.children])
    return node.value if isinstance(node, _Local) else tensors[node]


def _local_names(node: _Branch | _Local | str, path: str) -> Iterable[str]:
    if isinstance(node, _Local) and node.value is not None:
        yield path[1:]
    for key, child in node.children if isinstance(node, _Branch) else ():
        yield from _local_names(child, f"{path}/{key}")


def _describe(node: _Branch | _Local | str) -> object:
    if not isinstance(node, _Branch):
        return node if isinstance(node, str) else None
    described = {key: _describe(child) for key, child in node.children}
    return list(described.values()) if node.is_list else described


def _some(names: Iterable[str]) -> str:
    quoted = [f"'{name}'" for name in names]
    rest = f" and {len(quoted) - 4} more" if len(quoted) > 4 else ""
    return ", ".join(quoted[:4]) + rest if quoted else "nothing"
