"""An ordinary PyTorch model. Covey calls `build` once, exports the result, and trains that."""

import torch
from torch import nn


def separable(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, stride, padding=1, groups=inputs, bias=False),
        nn.Conv2d(inputs, outputs, 1, bias=False),
        nn.GroupNorm(4, outputs),
        nn.ReLU(inplace=True),
    )


class Net(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(channels, 32, 3, 2, padding=1), nn.ReLU(), separable(32, 64, 2))
        self.block = separable(64, 64, 1)
        self.pool = nn.AdaptiveAvgPool2d(3)
        self.head = nn.Linear(64 * 3 * 3, classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.stem(x)
        x = self.pool(x + self.block(x))
        logits: torch.Tensor = self.head(x.view(x.size(0), -1))
        return logits


def build(shape: tuple[int, ...], classes: int) -> nn.Module:
    return Net(shape[0], classes)
