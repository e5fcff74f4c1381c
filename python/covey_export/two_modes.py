"""One graph for a module whose forward method branches on `self.training`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map, tree_map_only

from covey_export.eager import Eager

# Only traced, and never run: the engine and replay.py take one argument or the other.
torch.library.define("covey::by_mode", "(Tensor training, Tensor evaluation) -> Tensor")
torch.library.register_fake("covey::by_mode", lambda training, evaluation: torch.empty_like(training))


def in_both_modes(eager: Eager, takes_logits: bool) -> Callable[..., Any]:
    """A forward method that calls the module's own in training mode, and then in eval mode."""
    own = eager.model.forward

    def call(training: bool, arguments: Any) -> Any:
        eager.set_mode(training)
        args, kwargs = tree_map_only(torch.Tensor, torch.clone, arguments)
        result = own(*args, **kwargs)
        return getattr(result, "logits", result) if takes_logits else result

    def join(trained: Any, evaluated: Any) -> Any:
        return torch.ops.covey.by_mode(trained, evaluated) if torch.is_tensor(trained) else trained

    @functools.wraps(own)
    def forward(*args: Any, **kwargs: Any) -> Any:
        try:
            return tree_map(join, call(True, (args, kwargs)), call(False, (args, kwargs)))
        finally:
            eager.set_mode(training=True)

    return forward
