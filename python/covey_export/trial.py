"""One step of a module and of its graph, from the same weights, batch and random draws."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from covey_export.eager import Eager
from covey_export.examples import Example
from covey_export.replay import Replay, exported_shape, op_name

# Both sides call the same kernels, so they differ only where one has a formula of its own, by its rounding.
TOLERANCE = 1e-4
# BatchNorm on a batch of two magnifies that: to 7e-5 in an EfficientNet with a Function for each SiLU.
GRADIENT_TOLERANCE = 1e-3
# As a share of the largest gradient. One that is truly zero, as of a bias before a norm, is only rounding.
GRADIENT_FLOOR = 1e-4


class Step(NamedTuple):
    size: int
    training: bool = True
    inputs: str = "normal"  # or "positive", "large" or "example"
    gradient_scale: float = 1  # 0 for no backward pass


class Difference(NamedTuple):
    kind: str  # "output", "state" or "gradient"
    tensor: str = ""


def tensors_in(tree: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def as_one_tensor(result: Any) -> Any:
    tensors = tensors_in(result)
    return tensors[0] if len(tensors) == 1 else torch.cat([tensor.flatten() for tensor in tensors])


def typical(tensor: Any) -> float:
    """The root mean square of its finite values."""
    norm = tensor.norm()
    if not norm.isfinite():
        norm = tensor.double().nan_to_num(0, 0, 0).norm()
    return float(norm) / math.sqrt(max(tensor.numel(), 1))


def agree(found: Any, expected: Any, tolerance: float = TOLERANCE, floor: float = 0) -> bool:
    """Wherever the module's own values are finite."""
    if found.numel() != expected.numel():
        return False
    found, expected = found.detach().reshape(expected.shape), expected.detach()
    if torch.equal(found, expected):
        return True
    error = torch.where(expected.isfinite(), found.double() - expected.double(), 0)
    return bool(error.isfinite().all()) and typical(error) <= tolerance * typical(expected.double()) + floor


def gradient_of(tensor: Any) -> Any:
    return torch.zeros_like(tensor) if tensor.grad is None else tensor.grad.to_dense()


class Trial:
    def __init__(self, eager: Eager, replay: Replay, example: Example) -> None:
        self.eager, self.replay, self.example = eager, replay, example
        self.random = torch.Generator().manual_seed(0)
        self.seed = 0
        self.step, self.arguments = Step(0), (example.args, example.kwargs)
        tables = [
            node.args[0]
            for node in replay.graph.nodes
            if node.op == "call_function" and op_name(node) == "embedding"
        ]
        self.indices = min((exported_shape(table)[0] for table in tables), default=0)

        # Zeros and ones hide what lies behind them, and `init` or training will replace them.
        saved = eager.model.state_dict()
        for name, (_, tensor) in self.pairs().items():
            if (
                name in saved
                and tensor.is_floating_point()
                and tensor.numel()
                and tensor.min() == tensor.max()
            ):
                tensor.detach().add_(torch.rand(tensor.shape, generator=self.random), alpha=0.1)

    def pairs(self) -> dict[str, tuple[Any, Any]]:
        """The graph's and the module's tensor of each name, with a shared one only once."""
        pairs: dict[int, tuple[str, tuple[Any, Any]]] = {}
        for name, tensor in self.eager.tensors().items():
            if name in self.replay.tensors:
                pairs.setdefault(id(self.replay.tensors[name]), (name, (self.replay.tensors[name], tensor)))
        return dict(pairs.values())

    def draw_like(self, example: Any, step: Step) -> Any:
        shape = (step.size, *example.shape[1:])
        if step.inputs == "example":
            return example.detach()[torch.arange(step.size) % len(example)]
        for name, form in self.example.forms.items():
            if example is self.example.kwargs[name]:
                return form.draw(step.size, self.random).reshape(shape).to(example.dtype)
        if (self.indices and not self.example.forms) or not example.is_floating_point():
            return torch.randint(self.indices or 100, shape, generator=self.random).to(example.dtype)
        x = torch.randn(shape, generator=self.random, dtype=example.dtype)
        return {"normal": x, "positive": x.sigmoid(), "large": 30 * x}[step.inputs]

    def prepare(self, step: Step) -> None:
        self.step, self.seed = step, self.seed + 1
        self.arguments = tree_map_only(
            torch.Tensor, lambda x: self.draw_like(x, step), (self.example.args, self.example.kwargs)
        )
        for own, theirs in self.pairs().values():
            own.grad = theirs.grad = None
            own.detach().copy_(theirs.detach())
        self.eager.set_mode(step.training)

    def batch(self) -> Any:
        """A copy, since a model may change its input."""
        return tree_map_only(torch.Tensor, torch.clone, self.arguments)

    def run_eager(self) -> Any:
        torch.default_generator.manual_seed(self.seed)
        args, kwargs = self.batch()
        with torch.set_grad_enabled(self.step.training):
            return as_one_tensor(self.eager.model(*args, **kwargs))

    def undo_eager(self) -> None:
        """Takes back what `run_eager` did to the buffers."""
        for own, theirs in self.pairs().values():
            theirs.detach().copy_(own.detach())

    def run_graph(self) -> Any:
        torch.default_generator.manual_seed(self.seed)
        with torch.set_grad_enabled(self.step.training):
            return as_one_tensor(self.replay.forward(tensors_in(self.batch()), self.step.training))

    def compare(self, expected: Any) -> Difference | None:
        """With what `run_eager` returned. A training step that agrees also moves the weights."""
        found = self.run_graph()
        if not agree(found, expected):
            return Difference("output")
        if not self.step.training:
            return None
        pairs = self.pairs()
        for name, (own, theirs) in pairs.items():
            if not agree(own, theirs):
                return Difference("state", name)
        return self.compare_gradients(found, expected) if self.step.gradient_scale else None

    def compare_gradients(self, found: Any, expected: Any) -> Difference | None:
        direction = torch.randn(expected.shape, generator=self.random) * self.step.gradient_scale
        for output in (found, expected):
            if output.requires_grad:
                output.backward(direction.reshape(output.shape).to(output.dtype))
        pairs = self.pairs()
        gradients = {
            name: (gradient_of(own), gradient_of(theirs))
            for name, (own, theirs) in pairs.items()
            if own.requires_grad or theirs.requires_grad
        }
        unequal = [name for name, pair in gradients.items() if not torch.equal(*pair)]
        if unequal:
            floor = GRADIENT_FLOOR * max(typical(theirs) for _, theirs in gradients.values())
            for name in unequal:
                if not agree(*gradients[name], GRADIENT_TOLERANCE, floor):
                    return Difference("gradient", name)

        # By a hundredth of its size, whatever the gradient's, so that nothing diverges.
        for name, (_, gradient) in gradients.items():
            weights = pairs[name][1].detach()
            weights.sub_(gradient.sign(), alpha=0.01 * typical(weights))
        return None
