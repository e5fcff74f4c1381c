"""The user's code that runs in a backward pass, which an export drops: custom Functions and hooks."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any
from unittest import mock

import torch

from covey_export.places import Place, definition_of, module_name, place_of_frame


def standing_hooks(model: Any) -> Iterator[tuple[str, dict[int, Any], int]]:
    """Those that are registered before a step. Each has a description, a table, and its key there."""
    owners = [(f"the parameter {name}", parameter) for name, parameter in model.named_parameters()]
    owners += [(module_name(path, type(module).__name__), module) for path, module in model.named_modules()]
    tables = [
        (name, getattr(owner, key, None))
        for name, owner in owners
        for key in ("_backward_hooks", "_backward_pre_hooks", "_post_accumulate_grad_hooks")
    ]
    for key in ("_global_backward_hooks", "_global_backward_pre_hooks"):
        tables.append(("every module", getattr(torch.nn.modules.module, key, None)))
    for name, table in tables:
        for number, hook in (table or {}).items():
            yield f"a gradient hook on {Place(name, definition_of(hook))}", table or {}, number


class GradientCode:
    """What the steps inside `watch` have shown, as descriptions."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.found: dict[Any, str] = {}
        # Hooks that returned a new gradient. It may equal the old one today, as nan_to_num's does.
        self.replacing: list[str] = []

    def watched(self, hook: Callable[..., Any], description: str) -> Callable[..., Any]:
        self.found[description] = description

        def call(*arguments: Any) -> Any:
            result = hook(*arguments)
            if result is not None and all(result is not argument for argument in arguments):
                self.replacing.append(description)
            return result

        return call

    @contextlib.contextmanager
    def watch(self) -> Iterator[None]:
        register: Any = torch.Tensor.register_hook
        apply = vars(torch.autograd.Function)["apply"].__func__.__code__

        def register_watched(tensor: Any, hook: Any) -> Any:
            place = place_of_frame(sys._getframe(), self.model)
            return register(tensor, self.watched(hook, f"a gradient hook in {place}"))

        # A patch would miss an alias such as `reverse = Reverse.apply`.
        def note_function(frame: FrameType, event: str, argument: Any) -> None:
            if event == "call" and frame.f_code is apply:
                kind = frame.f_locals["cls"]
                if kind.__name__ != "BackwardHookFunction":  # which only serves a module's hooks
                    place = place_of_frame(frame, self.model)
                    self.found.setdefault(kind, f"the backward of {kind.__name__}, in {place}")

        with contextlib.ExitStack() as stack:
            for description, table, key in list(standing_hooks(self.model)):
                stack.callback(restore, table, key, table[key])
                table[key] = self.watched(table[key], description)
            stack.enter_context(mock.patch.object(torch.Tensor, "register_hook", register_watched))
            stack.callback(sys.setprofile, sys.getprofile())
            sys.setprofile(note_function)
            yield


def restore(table: dict[int, Any], key: int, hook: Any) -> None:
    if key in table:  # unless it has removed itself
        table[key] = hook
