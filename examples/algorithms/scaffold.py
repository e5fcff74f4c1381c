"""SCAFFOLD (Karimireddy et al., 2020). Under plain SGD and uniform weighting, it is the built-in one."""

from typing import Any

import torch

import covey

Weights = dict[str, torch.Tensor]


class Scaffold(covey.Algorithm):
    def client_state(self, weights: Weights) -> dict[str, Weights]:
        return {"control": {name: torch.zeros_like(each) for name, each in weights.items()}}

    server_state = client_state

    def gradient(self, gradient: Weights, weights: Weights, client: Any) -> Weights:
        own, shared = client.state["control"], client.shared["control"]
        return {name: gradient[name] - own[name] + shared[name] for name in weights}

    def reply(self, weights: Weights, client: Any) -> tuple[dict[str, Weights], dict[str, Weights]]:
        own, shared = client.state["control"], client.shared["control"]
        update = {name: weights[name] - client.start[name] for name in weights}
        change = {name: -shared[name] - update[name] / (client.steps * client.lr) for name in weights}
        return {"update": update, "change": change}, {
            "control": {name: own[name] + change[name] for name in weights}
        }

    def server_step(
        self, weights: Weights, mean: dict[str, Weights], server: Any
    ) -> tuple[Weights, dict[str, Weights]]:
        share = server.cohort / len(server.clients)
        control = {
            name: each + share * mean["change"][name] for name, each in server.state["control"].items()
        }
        return {name: weights[name] + mean["update"][name] for name in weights}, {"control": control}
