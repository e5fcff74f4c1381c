"""Power of choice (Cho et al., 2020): of some drawn at random, the clients with the highest loss train."""

import math
import random
from typing import Any

import covey


class ByLoss(covey.Algorithm):
    def __init__(self, candidates: int = 3) -> None:
        self.candidates = candidates  # for each place in the cohort

    def select(self, server: Any) -> list[str]:
        drawn = random.sample(server.clients, min(self.candidates * server.cohort, len(server.clients)))
        return sorted(drawn, key=lambda name: -server.losses.get(name, math.inf))[: server.cohort]
