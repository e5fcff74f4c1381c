"""How the PyTorch rivals use torch.compile."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Options = dict[str, Any]

# Every setting of a trial compiles the same function again.
MOST_GRAPHS = 256


def choices(device: str) -> dict[str, Options]:
    """By what each adds to a variant's name."""
    if device == "cpu":
        # Only the C++ wrapper lets go of the interpreter's lock, without which threads would take turns.
        return {"": {"cpp_wrapper": True}}
    # The rivals capture whole epochs, where mode="reduce-overhead" would replay one step and copy its inputs.
    # Tuning takes minutes, so it is tried last.
    return {"": {}, ", max-autotune": {"max_autotune": True, "coordinate_descent_tuning": True}}


@functools.cache
def keep_eager_pools() -> None:
    """On a CPU, Inductor's own code for a pool's gradient makes a step half as slow again as an eager one."""
    from torch._inductor import decomposition, lowering

    aten = torch.ops.aten
    for op in (aten.max_pool2d_with_indices.default, aten.max_pool2d_with_indices_backward.default):
        decomposition.decompositions.pop(op, None)
        layout = lowering.constrain_to_fx_strides
        lowering.make_fallback(op, layout, warn=False, override_decomp=True)  # type: ignore[no-untyped-call]
    decomposition.fast_random_decomps.cache_clear()


def compiled(function: Callable[Arguments, Result], options: Options) -> Callable[Arguments, Result]:
    """One graph for each shape. What it cannot compile is an error, and never runs eagerly."""
    import torch._dynamo

    torch._dynamo.config.recompile_limit = MOST_GRAPHS
    return torch.compile(function, fullgraph=True, dynamic=False, options=options)


def compiled_descent(
    loss: Callable[..., Tensor], lr: float, options: Options, device: str
) -> Callable[..., None]:
    """A step of SGD on `loss(weights, ...)`, in place. Its forward, backward and update are one graph."""
    if device == "cpu":
        keep_eager_pools()

    def step(weights: dict[str, Tensor], *batch: object) -> None:
        gradients = torch.func.grad(loss)(weights, *batch)
        torch._foreach_add_(list(weights.values()), list(gradients.values()), alpha=-lr)

    return compiled(step, options)
