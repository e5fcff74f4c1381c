"""Runs an exported graph in PyTorch by the engine's rules: at any batch size, and switched for evaluation.

The engine's own rules are in src/model/import/torch. What it would refuse need not work here.
"""

from __future__ import annotations

import itertools
import math
import re
from typing import Any

import torch
from torch.utils._pytree import tree_map

from covey_export.places import Place, line_of, module_name

# By the names of their arguments that hold sizes.
RESHAPES = {"view": "size", "reshape": "shape"}
JOINS = {"cat", "concat", "concatenate", "stack"}
FILLS = {
    prefix + name for prefix in ("", "new_") for name in ("empty", "zeros", "ones", "full", "rand", "randn")
}
RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}


def op_name(node: Any) -> str:
    """Without its overload, or the underscore of a form in place."""
    return str(node.target.__name__).partition(".")[0].rstrip("_")


def exported_shape(node: Any) -> list[int]:
    return list(node.meta["val"].shape)


def batch_axis(tensor: Any, node: Any) -> int | None:
    """At another size than the example's, it is the first axis whose size has changed."""
    pairs = enumerate(itertools.zip_longest(tensor.shape, exported_shape(node)))
    return next((axis for axis, (found, exported) in pairs if found != exported), None)


def place_of_node(node: Any) -> Place:
    path, kind = [("", "the model"), *node.meta.get("nn_module_stack", {}).values()][-1]
    calls = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    return Place(module_name(path, kind.rpartition(".")[2]), line_of((file, int(at)) for file, at in calls))


class Replay(torch.fx.Interpreter):
    def __init__(self, program: Any, inputs: list[Any]) -> None:
        super().__init__(program.graph_module)
        self.extra_traceback = False
        self.inputs = [node.name for node in inputs]
        self.batch = exported_shape(inputs[0])[0]
        self.folded: dict[Any, int] = {}  # by node: the positions that a view has folded in before the batch
        self.specs = program.graph_signature.input_specs
        self.size, self.training, self.node = self.batch, True, inputs[0]

        # Copies, of which a shared tensor has one.
        named, copies = {**program.state_dict, **program.constants}, {}
        for tensor in named.values():
            copies[id(tensor)] = tensor.detach().clone().requires_grad_(tensor.requires_grad)
        self.tensors = {name: copies[id(tensor)] for name, tensor in named.items()}

    def forward(self, inputs: list[Any], training: bool) -> Any:
        self.size, self.training = len(inputs[0]), training
        given = dict(zip(self.inputs, inputs, strict=True))
        values = [given.get(spec.arg.name, self.tensors.get(spec.target)) for spec in self.specs]
        return self.run(*values, enable_io_processing=False)

    def run_node(self, node: Any) -> Any:
        self.node = node
        return super().run_node(node)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if not hasattr(target, "_schema"):
            return target(*args, **kwargs)
        name = op_name(self.node)
        if name.startswith("_assert"):
            return None
        if name == "by_mode":
            return args[0 if self.training else 1]
        keys = [argument.name for argument in target._schema.arguments]
        named = {**dict(zip(keys, args, strict=False)), **kwargs}
        if not self.training:
            if name in ("dropout", "feature_dropout", *RECURRENT):
                named["train"] = False
            elif name == "scaled_dot_product_attention":
                named["dropout_p"] = 0.0
            elif name == "batch_norm" and named["running_mean"] is not None:
                named["training"] = False
            elif name == "bernoulli":
                mask = args[0] if target._schema.is_mutable else torch.empty_like(args[0])
                return mask.fill_(named.get("p", 0.5))
        if self.size != self.batch:
            self.resize(name, named)
        return target(*[named.pop(key) for key in keys[: len(args)]], **named)

    def scaled(self, sizes: list[int], axis: int | None) -> list[int]:
        return [size * self.size // self.batch if at == axis else size for at, size in enumerate(sizes)]

    def resize(self, name: str, named: dict[str, Any]) -> None:
        """Replaces the example's batch size wherever the engine takes a number for it."""
        if name in RESHAPES:
            named[RESHAPES[name]] = self.viewed_shape(named["self"], named[RESHAPES[name]])
        elif name == "unflatten":
            whole = self.viewed_shape(named["self"], [])
            first = named["dim"] % named["self"].dim()
            named["sizes"] = whole[first : first + len(named["sizes"])]
        elif name == "expand":
            named["size"] = self.expanded_shape(
                named["self"].shape, batch_axis(named["self"], self.node.args[0])
            )
        elif name in FILLS:
            named["size"] = self.expanded_shape([], None)
        elif name == "linear":
            self.folded[self.node] = self.folded.get(self.node.args[0], 1)
        elif name in RECURRENT:
            layers = named["num_layers"] * (2 if named["bidirectional"] else 1)
            named["hx"] = tree_map(lambda state: self.first_state(state, layers), named["hx"])
        elif name == "index":
            named["indices"] = self.own_rows(named["self"], list(named["indices"]))
        elif name in JOINS:
            named["tensors"] = self.all_batched(named["tensors"])
        elif name in ("slice", "narrow"):
            axis, bound = named.get("dim", 0), "end" if name == "slice" else "length"
            if exported_shape(self.node) == exported_shape(self.node.args[0]):
                named[bound] = named["self"].shape[axis]

    def first_state(self, state: Any, layers: int) -> Any:
        """One that is the same for every example has no batch axis, or the wrong one."""
        if state.shape[:2] == (layers, self.size):
            return state
        return state[: layers if len(state) == layers else 1, :1].expand(layers, self.size, -1).contiguous()

    def own_rows(self, tensor: Any, indices: list[Any]) -> list[Any]:
        """The engine takes only torch.arange as an index of the batch."""
        axis = batch_axis(tensor, self.node.args[0])
        if axis is not None and axis < len(indices) and indices[axis] is not None:
            indices[axis] = torch.arange(self.size).view(
                [-1 if size == self.batch else 1 for size in indices[axis].shape]
            )
        return indices

    def all_batched(self, parts: list[Any]) -> list[Any]:
        """A part that is made of weights alone, and is the same along the batch, stands for every example."""
        axes = [batch_axis(part, node) for part, node in zip(parts, self.node.args[0], strict=True)]
        shared = next((axis for axis in axes if axis is not None), None)
        if shared is None:
            return parts
        return [
            part.narrow(shared, 0, 1).expand(self.scaled(list(part.shape), shared)) if axis is None else part
            for part, axis in zip(parts, axes, strict=True)
        ]

    def viewed_shape(self, tensor: Any, written: list[int]) -> list[int]:
        before, after = exported_shape(self.node.args[0]), exported_shape(self.node)
        axis = batch_axis(tensor, self.node.args[0])
        if axis is None:
            return after
        outer = math.prod(before[:axis]) * self.folded.get(self.node.args[0], 1)
        folded = {
            at: outer // math.prod(after[:at])
            for at in range(len(after))
            if outer % math.prod(after[:at]) == 0
        }
        fitting = [at for at, count in folded.items() if after[at] % (count * self.batch) == 0]
        unstated = written.index(-1) if -1 in written else None
        chosen = min(
            fitting, key=lambda at: (folded[at], after[at] != self.batch, at != unstated, at != axis)
        )
        self.folded[self.node] = folded[chosen]
        return self.scaled(after, chosen)

    def expanded_shape(self, shape: Any, axis: int | None) -> list[int]:
        after = exported_shape(self.node)
        added = len(after) - len(shape)
        if axis is not None:
            return self.scaled(after, axis + added)
        gains_batch = len(after) > 1 and after[0] == self.batch and (added > 0 or shape[0] == 1)
        return self.scaled(after, 0 if gains_batch else None)
