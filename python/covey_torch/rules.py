"""What an algorithm asks of one client in one round, whether it is built in or the user's own."""

from __future__ import annotations

import os
from typing import Any

import torch

from covey import arrays
from covey_export.hooks import ClientView, Hooks, flat, nested, next_state, pair_from, require_like
from covey_torch.trace_rule import require_message


def read_stored(described: dict[str, Any], device: Any) -> dict[str, Any]:
    """Tensors in one of Covey's open files."""
    if not described["tensors"]:
        return {}
    descriptor = os.open(described["path"], os.O_RDONLY)
    try:
        infos = [
            arrays.TensorInfo(name, dtype, tuple(shape), offset)
            for name, dtype, shape, offset in described["tensors"]
        ]
        return {info.name: arrays.read(descriptor, info, "torch").to(device) for info in infos}
    finally:
        os.close(descriptor)


class BuiltInRule:
    """Sums of vectors, as src/eager/tasks.cpp describes them."""

    def __init__(self, described: dict[str, Any], client: ClientView) -> None:
        self.described, self.client = described, client
        self.offset = self.summed(described["offset"], client.start) if described["offset"] else {}

    def summed(self, terms: list[Any], weights: dict[str, Any]) -> dict[str, Any]:
        client, sums = self.client, {name: torch.zeros_like(tensor) for name, tensor in weights.items()}
        for kind, key, times in terms:
            # A vector that the server has not yet made is zero.
            vector = {
                "start": client.start,
                "state": client.state.get(key),
                "shared": client.shared.get(key, {}),
            }.get(kind, weights)
            for name in sums.keys() & vector.keys():
                sums[name] += times * (
                    vector[name].detach() - client.start[name] if kind == "update" else vector[name].detach()
                )
        return sums

    def amend_gradients(self, weights: dict[str, Any]) -> None:
        for name, offset in self.offset.items():
            if weights[name].grad is not None:
                weights[name].grad += offset

    def reply(self, weights: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The message, which is empty if it is the plain update, and the new state."""
        return {}, flat(
            {key: self.summed(terms, weights) for key, terms in self.described["next"].items() if terms}, ""
        )


class OwnRule:
    def __init__(self, hooks: Hooks, client: ClientView) -> None:
        self.hooks, self.client = hooks, client

    def amend_gradients(self, weights: dict[str, Any]) -> None:
        if "gradient" not in self.hooks.names:
            return
        gradients = {
            name: torch.zeros_like(each) if each.grad is None else each.grad for name, each in weights.items()
        }
        amended = self.hooks.call(
            "gradient", gradients, {name: each.detach() for name, each in weights.items()}, self.client
        )
        require_like(amended, weights, "what `gradient` returns")
        for name, each in weights.items():
            each.grad = amended[name].detach().to(each.dtype, copy=True)

    def reply(self, weights: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        before = flat(self.client.state, "")
        if "reply" not in self.hooks.names:
            return {}, before
        given = {name: each.detach().clone() for name, each in weights.items()}
        message, state = pair_from(
            self.hooks.call("reply", given, self.client), "reply", "message, new state"
        )
        require_message(message, self.hooks)
        sent, kept = (
            flat(message, "the message that `reply` returns"),
            flat(state, "the state that `reply` returns"),
        )
        if not {"server_step", "combine"} & {*self.hooks.names}:
            require_like(nested(sent)["update"], weights, "the message's 'update'")
        kept = next_state(kept, before, "the state that `reply` returns")
        return {name: each.float() for name, each in sent.items()}, kept
