"""pFedMe (Dinh et al., 2020), with one outer step a round.

A client's steps find its own model, pulled towards the global one. The global model then moves towards that.
"""

from typing import Any

import torch

import covey

Weights = dict[str, torch.Tensor]


class PFedMe(covey.Algorithm):
    def __init__(self, pull: float = 1, rate: float = 0.5) -> None:
        self.pull, self.rate = pull, rate

    def client_state(self, weights: Weights) -> dict[str, Weights]:
        return {"personal": weights}

    def gradient(self, gradient: Weights, weights: Weights, client: Any) -> Weights:
        return {name: gradient[name] + self.pull * (weights[name] - client.start[name]) for name in weights}

    def reply(self, weights: Weights, client: Any) -> tuple[dict[str, Weights], dict[str, Weights]]:
        update = {name: self.rate * self.pull * (weights[name] - client.start[name]) for name in weights}
        return {"update": update}, {"personal": weights}
