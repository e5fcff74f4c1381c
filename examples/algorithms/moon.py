"""MOON (Li et al., 2021): features are drawn to the global model's, and away from the client's last ones."""

from typing import Any

import torch
import torch.nn.functional as F

import covey

Weights = dict[str, torch.Tensor]


class Moon(covey.Algorithm):
    def __init__(self, weight: float = 1, temperature: float = 0.5) -> None:
        self.weight, self.temperature = weight, temperature

    def client_state(self, weights: Weights) -> dict[str, Weights]:
        return {"previous": weights}

    def loss(
        self, model: Any, weights: Weights, x: torch.Tensor, y: torch.Tensor, client: Any
    ) -> torch.Tensor:
        own = model(weights, x)
        near = F.cosine_similarity(own.features, model(client.start, x).features)
        far = F.cosine_similarity(own.features, model(client.state["previous"], x).features)
        contrast = F.softplus((far - near) / self.temperature).mean()
        return F.cross_entropy(own.logits, y) + self.weight * contrast

    def reply(self, weights: Weights, client: Any) -> tuple[dict[str, Weights], dict[str, Weights]]:
        return {"update": {name: weights[name] - client.start[name] for name in weights}}, {
            "previous": weights
        }
