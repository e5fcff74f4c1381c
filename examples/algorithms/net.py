"""A small CNN that also returns its last features, which MOON compares."""

from typing import NamedTuple

import torch
from torch import nn


class Output(NamedTuple):
    logits: torch.Tensor
    features: torch.Tensor


class Net(nn.Module):
    def __init__(self, shape: tuple[int, ...], classes: int) -> None:
        super().__init__()
        channels, height, width = shape
        self.body = nn.Sequential(
            nn.Conv2d(channels, 16, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(32 * (height // 4) * (width // 4), 64),
        )
        self.head = nn.Linear(64, classes)

    def forward(self, x: torch.Tensor) -> Output:
        features = self.body(x)
        return Output(self.head(features.relu()), features)


def build(shape: tuple[int, ...], classes: int) -> nn.Module:
    return Net(shape, classes)
