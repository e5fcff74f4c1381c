"""Smooth networks drawn from a seed match float64 PyTorch over several ragged steps.

COVEY_TEST_NETWORKS sets how many are drawn.
"""

import os
import random

import pytest
import torch
from torch import nn

from devices import ANY_CUDA, on_device
from model_trial import make_trial
from op_models import chain
from torch_training import export, solve

CURVES = [
    nn.Tanh,
    nn.Sigmoid,
    nn.GELU,
    nn.SiLU,
    nn.Softplus,
    lambda: nn.Softmax(1),
    lambda: nn.LogSoftmax(-1),
]


class Block(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def random_block(draw, channels, height, width):
    divisor = draw.choice([size for size in range(1, channels + 1) if channels % size == 0])

    def conv():
        kernel, dilation = [draw.randint(1, 4) for _ in "yx"], [draw.randint(1, 2) for _ in "yx"]
        least = [
            max(0, ((k - 1) * d + 2 - size) // 2)
            for k, d, size in zip(kernel, dilation, (height, width), strict=True)
        ]
        return nn.Conv2d(
            channels,
            divisor * draw.choice([1, 1, 2, 3, 4]),
            kernel,
            [draw.choice([1, 1, 2, 3]) for _ in "yx"],
            [pad + draw.randint(0, 2) for pad in least],
            dilation,
            divisor,
            draw.random() < 0.7,
        )

    def same_conv():
        return nn.Conv2d(channels, channels, draw.choice([1, 3]), padding="same", groups=divisor)

    def average():
        kernel = draw.randint(1, min(3, height, width))
        return nn.AvgPool2d(
            kernel, draw.randint(1, 3), draw.randint(0, kernel // 2), draw.random() < 0.5, draw.random() < 0.5
        )

    order = [0, *draw.sample([1, 2, 3], 3)]
    axis, step = draw.randint(1, 3), draw.randint(1, 2)
    # A large epsilon keeps a norm of few values smooth.
    return draw.choice(
        [
            conv,
            conv,
            conv,
            average,
            draw.choice(CURVES),
            draw.choice(CURVES),
            lambda: nn.AdaptiveAvgPool2d((draw.randint(1, 5), draw.randint(1, 5))),
            lambda: nn.BatchNorm2d(channels, 0.1),
            lambda: nn.GroupNorm(divisor, channels, 0.1),
            lambda: nn.LayerNorm([channels, height, width][draw.randint(0, 2) :], 0.1),
            lambda: nn.Linear(width, draw.randint(1, 8)),
            lambda: nn.ConstantPad2d([draw.randint(0, 2) for _ in range(4)], 0.5),
            lambda: Block(lambda x, layer: x + layer(x).tanh(), same_conv()),
            lambda: Block(lambda x, layer: layer(layer(x).sigmoid()), same_conv()),
            lambda: Block(lambda x, layer: torch.cat([layer(x), x], axis), same_conv()),
            lambda: Block(lambda x: x * x.mean(axis, keepdim=True).sigmoid()),
            lambda: Block(lambda x: x.permute(order)),
            lambda: Block(lambda x: x.reshape(x.size(0), height, width * (channels // divisor), divisor)),
            lambda: Block(lambda x: x[:, channels // 3 :, ::step, : (width + 1) // 2]),
        ]
    )()


def random_network(draw, shape):
    blocks, x = [], torch.randn(2, *shape)
    for _ in range(draw.randint(3, 8)):
        blocks.append(random_block(draw, *x.shape[1:]))
        x = blocks[-1](x)
    model = chain(*blocks, nn.Tanh())
    model(torch.randn(2, *shape))
    return model


@pytest.mark.parametrize("seed", range(int(os.environ.get("COVEY_TEST_NETWORKS", "30"))))
def test_a_random_network_matches_float64(tmp_path, seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    shape = (draw.choice([1, 3, 4, 6, 8]), draw.randint(2, 9), draw.randint(2, 9))
    model = random_network(draw, shape)
    local = {
        "batch": draw.randint(2, 5),
        "lr": 0.01,
        "epochs": draw.randint(1, 2),
        "momentum": draw.choice([0, 0.5]),
    }
    trial = make_trial(
        shape, sizes=(draw.randint(6, 11), *draw.choices(range(1, 9), k=2)), local=local, seed=seed
    )
    export(model, solve(trial, model), tmp_path / "net.pt2", batch=draw.randint(2, 4))

    for device in ["cpu", ANY_CUDA]:
        flags, env = on_device(device)
        (tmp_path / device).mkdir()
        trial.run(tmp_path / device, tmp_path / "net.pt2", *flags, env=env)
        trial.check(tmp_path / device / "run", 1e-3)
