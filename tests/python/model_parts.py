"""What the small models of the op tests are put together with."""

import torch
from torch import nn


class Net(nn.Module):
    """A function of (self, x) with the given parts, and a dense layer on all that it returns."""

    def __init__(self, function, outputs=3, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)
        self.head = nn.LazyLinear(outputs)

    def forward(self, x):
        results = self.function(self, x)
        if isinstance(results, list):
            results = torch.cat([result.flatten(1) for result in results], 1)
        return self.head(results.flatten(1))


def chain(*layers, **options):
    return Net(lambda net, x: net.body(x), body=nn.Sequential(*layers), **options)


def fan(first, *branches):
    """Each branch reads the first layer's output, whose gradient is then a sum of theirs."""
    return Net(
        lambda net, x: [branch(y) for y in [net.first(x)] for branch in net.branches],
        first=first,
        branches=nn.ModuleList(branches),
    )


def weight(*shape):
    return nn.Parameter(torch.randn(shape) / 2)
