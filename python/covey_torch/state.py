"""A module's tensors, and what a round does with each."""

from __future__ import annotations

import fnmatch
from collections.abc import Callable
from typing import Any

import torch

from covey_export.refusal import refuse


def tensors_of(model: Any) -> dict[str, Any]:
    return {name: value for name, value in model.state_dict(keep_vars=True).items() if torch.is_tensor(value)}


def tensors_of_norms(model: Any) -> list[str]:
    kinds = (torch.nn.modules.batchnorm._NormBase, torch.nn.GroupNorm, torch.nn.LayerNorm)
    return [
        f"{path}.{name}"
        for path, module in model.named_modules()
        if isinstance(module, kinds)
        for name in module.state_dict()
    ]


class State:
    def __init__(self, model: Any, patterns: list[str], is_private: bool) -> None:
        self.model, self.tensors, self.is_private = model, tensors_of(model), is_private
        first_names: dict[int, str] = {}
        for name, tensor in self.tensors.items():
            first_names.setdefault(id(tensor), name)
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
                tensor.requires_grad_(False)
        self.own = list(first_names.values())
        self.aliases = {
            name: first_names[id(tensor)] for name, tensor in self.tensors.items() if name not in self.own
        }
        self.trained = [name for name in self.own if self.tensors[name].requires_grad]
        self.statistics: list[str] = []
        self.frozen: list[str] = []
        self.versions: dict[str, int] = {}  # of the frozen parameters that are loaded only once

    def classify(self, trial: Any, forward: Callable[[Any], Any]) -> None:
        """By two steps of a copy. Buffers count as statistics unless noise would be added to them."""
        with torch.no_grad():
            forward(trial)
            moved = tensors_of(trial)
            for name in self.trained:
                moved[name].add_(0.01)
            forward(trial)
        after = tensors_of(trial)
        for name in self.own:
            if name not in self.trained:
                start = self.tensors[name]
                may_change = (
                    not self.is_private
                    and not isinstance(start, torch.nn.Parameter)
                    and start.isfinite().all()
                )
                (
                    self.statistics if may_change or not torch.equal(after[name], start) else self.frozen
                ).append(name)

    def follow(self, model: Any) -> None:
        """A module may replace its buffers, as moving it to a GPU does."""
        self.tensors = tensors_of(model)

    def load(self, task: Any) -> None:
        self.follow(self.model)
        for info in task.tensors:
            if info.name not in self.aliases and info.name not in self.versions:
                self.tensors[info.name].detach().copy_(task.read_tensor(info, "torch"))
        # Under privacy, nothing that a client writes may reach the next.
        kept = [] if self.is_private else self.frozen
        self.versions = {
            name: self.tensors[name]._version
            for name in kept
            if isinstance(self.tensors[name], torch.nn.Parameter)
        }

    def changing(self) -> dict[str, Any]:
        for name, version in self.versions.items():
            if self.tensors[name]._version != version:
                refuse(
                    f"training changes the frozen parameter '{name}'",
                    "register it as a buffer, which is averaged",
                )
        return {name: self.tensors[name] for name in [*self.trained, *self.statistics]}
