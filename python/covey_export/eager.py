"""The user's module, run as a PyTorch training loop would run it."""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections.abc import Iterator
from typing import Any

from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._pytree import tree_leaves


class Eager:
    def __init__(self, model: Any) -> None:
        self.model = model
        # Parts that were put in eval mode within a model in training mode are frozen on purpose.
        self.frozen = [module for module in model.modules() if model.training and not module.training]

    def set_mode(self, training: bool) -> None:
        """Through the model's own train() and eval(), which it may override."""
        if not training:
            self.model.eval()
            return
        self.model.train()
        for module in self.frozen:
            module.training = False

    @contextlib.contextmanager
    def traced(self) -> Iterator[None]:
        """Afterwards, restores the attributes in which the trace has left its tensors, which are fake."""
        earlier = {
            module: {
                key: copy.copy(value) if type(value) in (list, dict) else value
                for key, value in vars(module).items()
            }
            for module in self.model.modules()
        }
        yield
        for module, attributes in earlier.items():
            for key, value in list(vars(module).items()):
                if any(isinstance(leaf, FakeTensor) for leaf in tree_leaves(value)):
                    del vars(module)[key]
                    if key in attributes:
                        vars(module)[key] = attributes[key]

    def tensors(self) -> dict[str, Any]:
        """Parameters and buffers, under each of their names."""
        return dict(
            itertools.chain(
                self.model.named_parameters(remove_duplicate=False),
                self.model.named_buffers(remove_duplicate=False),
            )
        )
