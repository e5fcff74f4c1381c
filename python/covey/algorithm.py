"""The class that a federated algorithm of your own derives from. docs/own-algorithm.md describes it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


class Algorithm:
    """Override any of these. Each is a pure function on dicts of PyTorch tensors.

    `weights` are the trained tensors by name, without frozen and personal ones. A `client` has `start`,
    `state`, `shared`, `steps`, `lr`, `examples` and `label_counts`. A `server` has `state`, `round`,
    `cohort`, `clients` and `losses`. What the job writes beside the algorithm's name goes to the constructor.
    """

    def client_state(self, weights: dict[str, Any]) -> dict[str, Any]:
        """What each client starts with: tensors, or dicts of them. One named "personal" is its own model."""
        return {}

    def server_state(self, weights: dict[str, Any]) -> dict[str, Any]:
        """The same for the server. Clients read it as `client.shared`."""
        return {}

    def loss(self, model: Callable[..., Any], weights: dict[str, Any], x: Any, y: Any, client: Any) -> Any:
        """What a client minimises, in place of the job's loss. `model(weights, x)` takes any weights."""
        raise NotImplementedError("the job's own loss cannot be called from a hook; write it out")

    def gradient(self, gradient: dict[str, Any], weights: dict[str, Any], client: Any) -> dict[str, Any]:
        """What the local optimiser steps along."""
        return gradient

    def reply(self, weights: dict[str, Any], client: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The client's message and its new state, once it has trained."""
        return {"update": {name: weights[name] - client.start[name] for name in weights}}, client.state

    def server_step(
        self, weights: dict[str, Any], mean: dict[str, Any], server: Any
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The next weights and the server's new state, from the weighted mean of the messages."""
        return {name: weights[name] + mean["update"][name] for name in weights}, server.state

    def select(self, server: Any) -> Iterable[str]:
        """The names of this round's clients, in place of a uniform draw."""
        raise NotImplementedError("draw from server.clients, as with random.sample")

    def combine(self, messages: dict[str, Any], server: Any) -> Any:
        """What `server_step` gets in place of the mean. `messages` has each client's under its name."""
        raise NotImplementedError("leave `combine` out to get the weighted mean")
