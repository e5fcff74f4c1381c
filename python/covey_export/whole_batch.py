"""Losses that compare the examples of a batch, as Cox's and contrastive ones do.

The engine gives such a loss all the examples at once, padded to a fixed number of rows with copies of the
first. Here its graph is rewritten, so that whatever runs along the batch leaves those rows out.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from covey_export.refusal import refuse_trace
from covey_export.replay import op_name

# Finite, since the engine's products would make NaNs of infinities.
FAR = 1e30

# What stands in for a row that is left out.
NEUTRAL = {
    **dict.fromkeys(("sum", "cumsum", "any", "linalg_vector_norm"), 0),
    **dict.fromkeys(("max", "amax", "argmax", "logsumexp", "logcumsumexp", "softmax", "log_softmax"), -FAR),
    **dict.fromkeys(("min", "amin", "argmin"), FAR),
    "all": 1,
}
PRODUCTS = {"matmul", "mm", "mv", "dot"}
VIEWS = {"view", "reshape", "flatten"}
ARITHMETIC = {"add", "sub", "rsub", "mul", "div", "pow", "clamp", "clamp_min"}
# The engine has these along the batch without any padding.
SUMS = {"sum", "any", "all", "linalg_vector_norm"}


def symbolic_axes(node: Any) -> dict[int, Any]:
    """The expression of each size that follows the batch."""
    value = getattr(node, "meta", {}).get("val")
    sizes: Any = value.shape if isinstance(value, torch.Tensor) else ()
    return {axis: size.node.expr for axis, size in enumerate(sizes) if isinstance(size, torch.SymInt)}


def named_arguments(node: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    schema = node.target._schema.arguments
    defaults = {argument.name: argument.default_value for argument in schema if argument.has_default_value()}
    return {**defaults, **dict(zip((argument.name for argument in schema), args, strict=False)), **kwargs}


def axes_along(node: Any) -> list[int]:
    """Those of its first argument that an op works along, and that follow the batch."""
    name, axes = op_name(node), symbolic_axes(node.args[0]) if node.args else {}
    if not axes or name not in {*NEUTRAL, *PRODUCTS, "mean", "sort", "argsort", "flip"}:
        return []
    named = named_arguments(node, node.args, node.kwargs)
    if name in ("max", "min") and "other" in named:
        return []
    rank = node.args[0].meta["val"].dim()
    chosen = -1 if name in PRODUCTS else named.get("dim", named.get("dims"))
    wanted = {axis % rank for axis in tree_leaves(chosen) if axis is not None} or range(rank)
    return [axis for axis in axes if axis in wanted]


def compares_examples(program: Any) -> bool:
    """If not, it only sums or averages over them, and divides by their number."""
    nodes = list(program.graph.nodes)
    batch = {size for node in nodes if node.op == "placeholder" for size in symbolic_axes(node).values()}
    symbols = set().union(*(size.free_symbols for size in batch))

    def is_multiple(size: Any) -> bool:
        return any((size / symbol).is_number for symbol in symbols)

    for node in nodes:
        if (
            node.op != "call_function"
            or not hasattr(node.target, "_schema")
            or op_name(node).startswith(("_assert", "sym_"))
        ):
            continue
        numbers = [argument.meta.get("val") for argument in node.all_input_nodes]
        sizes = [number.node.expr for number in numbers if isinstance(number, (torch.SymInt, torch.SymFloat))]
        if len(symbolic_axes(node)) > 1 or not all(map(is_multiple, [*sizes, *symbolic_axes(node).values()])):
            return True
        if axes_along(node) and op_name(node) not in {*SUMS, "mean"}:
            return True
    return False


def padded(tensors: dict[str, Any], batch_axes: dict[str, int], count: int, rows: int) -> dict[str, Any]:
    """As the engine gives a batch of `count`."""
    places = torch.tensor([*range(count), *[0] * (rows - count)])
    whole = {key: x[places] if batch_axes[key] == 0 else x for key, x in tensors.items()}
    return {**whole, "batch_size": torch.tensor(float(count))}


def along(vector: Any, axis: int, like: Any) -> Any:
    return vector.view([-1 if at == axis else 1 for at in range(like.dim())])


def filled(x: Any, kept: Any, value: float) -> Any:
    return x & kept | ~kept & bool(value) if x.dtype == torch.bool else torch.where(kept, x, value)


def sorting_order(keys: Any) -> Any:
    """Along the last axis, and stable. Each key's rank is how many come before it."""
    places = torch.arange(keys.shape[-1])
    own, others = keys.unsqueeze(-1), keys.unsqueeze(-2)
    ranks = ((others < own) | ((others == own) & (places < places[:, None]))).sum(-1)
    return ((ranks.unsqueeze(-2) == places[:, None]) * places).sum(-1)


class Masking(torch.fx.Interpreter):
    def __init__(self, program: Any, valid: Any) -> None:
        super().__init__(program.graph_module)
        self.extra_traceback = False
        self.valid = valid
        self.masks: dict[Any, Any] = {}  # by the expression of an axis's size: which positions are real
        self.counts: dict[Any, Any] = {}  # by node: a size as it would be without padding

    def mask(self, node: Any, axes: Any = None) -> Any:
        """Of the node's value, for these axes or for all."""
        x, sizes = self.env[node], symbolic_axes(node)
        mask = torch.ones([1] * x.dim(), dtype=torch.bool)
        for axis in sizes if axes is None else axes:
            if sizes[axis] not in self.masks:
                refuse_trace(
                    "it cuts or joins the batch in a way that Covey does not follow",
                    "choose examples by a mask",
                )
            mask = mask & along(self.masks[sizes[axis]], axis, x)
        return mask

    def run_node(self, node: Any) -> Any:
        if node.op != "call_function":
            value = super().run_node(node)
            if node.op == "placeholder":
                self.masks.update(dict.fromkeys(symbolic_axes(node).values(), self.valid))
            return value
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        counted = [
            self.counts.get(given, value) if isinstance(given, torch.fx.Node) else value
            for given, value in zip(node.args, args, strict=True)
        ]
        is_counted = any(argument in self.counts for argument in node.all_input_nodes)
        if not hasattr(node.target, "_schema"):
            if is_counted and not isinstance(node.meta.get("val"), (torch.SymBool, bool)):
                self.counts[node] = counted[0] if node.target is torch.sym_float else node.target(*counted)
            return node.target(*args, **kwargs)
        name = op_name(node)
        if name.startswith(("_assert", "sym_constrain")):
            return None
        if name == "sym_size":
            self.counts[node] = self.mask(node.args[0], [args[1]]).sum().float()
        if is_counted and name in ARITHMETIC:
            return node.target.overloadpacket(*counted, **kwargs)
        return self.run_op(node, name, args, kwargs)

    def run_op(self, node: Any, name: str, args: Any, kwargs: Any) -> Any:
        named = named_arguments(node, args, kwargs)
        if axes := axes_along(node):
            return self.run_along(node, name, named, axes)
        if named.get("reduction", 0) != 0 and symbolic_axes(node.args[0]):
            return self.run_loss(node, name, named)
        if name == "masked_select":
            return self.select(node, args[0], node.args[1])
        if name == "index" and len(args[1]) == 1 and args[1][0].dtype == torch.bool:
            return self.select(node, args[0], node.args[1][0])
        result = node.target(*args, **kwargs)
        sizes = symbolic_axes(node)
        if name in VIEWS and len(sizes) == 1 and (size := next(iter(sizes.items())))[1] not in self.masks:
            viewed = self.mask(node.args[0]).expand(args[0].shape).reshape(result.shape)
            self.masks[size[1]] = viewed.movedim(size[0], 0).reshape(result.shape[size[0]], -1)[:, 0]
        return result

    def run_along(self, node: Any, name: str, named: dict[str, Any], axes: list[int]) -> Any:
        x, kept = named["self"], self.mask(node.args[0], axes)
        if name == "mean":
            reduced = [named["dim"], named["keepdim"]] if named.get("dim") else []
            return filled(x, kept, 0).sum(*reduced) / kept.expand(x.shape).sum(*reduced)
        if name in ("sort", "argsort"):
            keys = filled(x.detach().float() * (-1 if named["descending"] else 1), kept, FAR)
            order = sorting_order(keys.movedim(axes[0], -1)).movedim(-1, axes[0])
            return order if name == "argsort" else (x.gather(axes[0], order), order)
        if name == "flip":
            for axis in {axis % x.dim() for axis in named["dims"]}:
                count = self.mask(node.args[0], [axis]).sum() if axis in axes else x.shape[axis]
                x = x.index_select(axis, (count - 1 - torch.arange(x.shape[axis])) % x.shape[axis])
            return x
        neutral = NEUTRAL.get(name, 0)
        x = filled(x.float() if abs(neutral) == FAR else x, kept, neutral)
        if name == "logcumsumexp":
            places = torch.arange(x.shape[axes[0]])
            earlier = filled(x.movedim(axes[0], -1).unsqueeze(-2), places <= places[:, None], -FAR)
            return earlier.logsumexp(-1).movedim(-1, axes[0])
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        return node.target(x, *args[1:], **kwargs)

    def run_loss(self, node: Any, name: str, named: dict[str, Any]) -> Any:
        """One of PyTorch's own, with its sum or mean."""
        is_mean, shaped = named["reduction"] == 1, node.args[0]
        kept, weights = self.mask(shaped), 1
        if name in ("cross_entropy_loss", "nll_loss_nd"):
            labels = named["target"]
            if 1 in symbolic_axes(shaped):
                named["self"] = filled(named["self"], self.mask(shaped, [1]), -FAR)
            kept = self.mask(shaped, [axis for axis in symbolic_axes(shaped) if axis != 1]).squeeze(1)
            if not labels.is_floating_point():
                kept = kept & (labels != named["ignore_index"])
                weights = 1 if named["weight"] is None else named["weight"][labels * kept]
        losses = node.target(**{**named, "reduction": 0})
        total = filled(losses, kept, 0).sum()
        return total / (kept * weights).expand(losses.shape).sum() if is_mean else total

    def select(self, node: Any, x: Any, chooser: Any) -> Any:
        """Keeps every position. Those that are not chosen repeat one that is, so that they stay finite."""
        chosen = (self.env[chooser] & self.mask(chooser)).flatten()
        self.masks[symbolic_axes(node)[0]] = chosen
        rows = x.reshape(len(chosen), *x.shape[self.env[chooser].dim() :])
        spare = rows.detach().index_select(0, chosen.float().argmax(0, keepdim=True))
        return torch.where(along(chosen, 0, rows), rows, spare)


class WholeBatchLoss(torch.nn.Module):
    """The program, for what `padded` returns."""

    def __init__(self, program: Any, rows: int) -> None:
        super().__init__()
        self.held, self.rows = [program], rows

    def forward(self, tensors: dict[str, Any]) -> Any:
        program = self.held[0]
        given = iter(tensors.values())
        own = {**program.state_dict, **program.constants}
        values = [
            own[spec.target] if spec.target else next(given) for spec in program.graph_signature.input_specs
        ]
        valid = torch.arange(self.rows) < tensors["batch_size"]
        return Masking(program, valid).run(*values, enable_io_processing=False)[0]
