"""FedLC (Zhang et al., 2022): a class that a client seldom sees must win by a wider margin."""

from typing import Any

import torch
import torch.nn.functional as F

import covey


class FedLC(covey.Algorithm):
    def __init__(self, tau: float = 1) -> None:
        self.tau = tau

    def loss(self, model: Any, weights: Any, x: torch.Tensor, y: torch.Tensor, client: Any) -> torch.Tensor:
        output = model(weights, x)
        margins = self.tau * client.label_counts.clamp(min=1e-8) ** -0.25
        return F.cross_entropy(getattr(output, "logits", output) - margins, y)
