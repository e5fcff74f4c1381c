"""Modules on six features whose trace is wrong, and ones that only look as if it were.

A refusal must give a line that ends in `# here`.
"""

import itertools
import random

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


class Part(nn.Module):
    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.function(self, x)


class Net(nn.Module):
    def __init__(self, part):
        super().__init__()
        self.first, self.part, self.last = nn.Linear(6, 5), part, nn.Linear(5, 3)

    def forward(self, x):
        return self.last(self.part(self.first(x)).tanh())


def around(function, **attributes):
    return Net(Part(function, **attributes))


def custom(name, forward, backward):
    """A Function whose backward is given the input and the gradient."""

    def save_and_apply(context, x):
        context.save_for_backward(x)
        return forward(x)

    methods = {
        "forward": staticmethod(save_and_apply),
        "backward": staticmethod(lambda context, gradient: backward(*context.saved_tensors, gradient)),
    }
    return type(name, (torch.autograd.Function,), methods).apply


reverse = custom("Reverse", lambda x: x.view_as(x), lambda x, gradient: -gradient)
straight_through = custom("StraightThrough", lambda x: x.clamp(-6, 6), lambda x, gradient: gradient)
clip = custom("Clip", lambda x: x.clone(), lambda x, gradient: gradient.clamp(-100, 100))
swish = custom(
    "Swish",
    lambda x: x * x.sigmoid(),
    lambda x, gradient: gradient * x.sigmoid() * (1 + x * (1 - x.sigmoid())),
)


def reversed_behind_zeros():
    net = around(lambda _, x: reverse(x))  # here
    nn.init.zeros_(net.last.weight)
    return net


def tensor_hook(part, x):
    if x.requires_grad:
        x.register_hook(lambda gradient: gradient * 0.1)  # here
    return x


def parameter_hook():
    net = Net(nn.Identity())
    net.first.weight.register_hook(lambda gradient: gradient.clamp(-50, 50))  # here
    return net


def accumulation_hook():
    net = Net(nn.Identity())
    net.first.bias.register_post_accumulate_grad_hook(lambda bias: bias.grad.zero_() is None or None)  # here
    return net


def module_hook():
    net = Net(nn.Softplus())
    net.part.register_full_backward_hook(lambda _, inputs, outputs: (2 * inputs[0],))  # here
    return net


def counted(part, x):
    part.calls += 1  # here
    return x * min(1, part.calls / 3)


def late(part, x):
    part.calls += 1  # here
    return x if part.calls < 5000 else x.relu()


def now_and_then(part, x):
    part.history.append(0)  # here
    return x.relu() if len(part.history) % 1000 == 0 else x


CALLS = 0


def global_counter(part, x):
    global CALLS
    CALLS += 1  # here
    return x * 2 if CALLS > 500 else x


def remembered(part, x):
    mixed = x + part.memory
    part.memory = part.memory + 0.5  # here
    return mixed


def rarely(part, x):
    skips = random.random() < 1e-9  # here
    return x if skips else x.relu()


def late_gradient(part, x):
    part.calls[0] += 1  # here
    return x.detach() if part.calls[0] < 100 else x


def repairing_hook():
    net = Net(nn.Identity())
    net.last.weight.register_hook(lambda gradient: gradient.nan_to_num())  # here
    return net


def clipping_in_place():
    net = Net(nn.Identity())
    net.last.bias.register_hook(lambda gradient: gradient.clamp_(-500, 500))  # here
    return net


class AlwaysTraining(nn.Sequential):
    def train(self, mode=True):
        return super().train(True)


def shifted_in_training():
    net = around(lambda part, x: x + part.shift if part.training else x)
    net.part.register_buffer("shift", torch.zeros(5))
    return net


IN_PART = "part (Part)"
STATE = "Python state that changes from step to step"

# Each is a function that makes the model, and what its refusal says.
WRONG = {
    "reversal": (lambda: around(lambda _, x: reverse(x)), "backward of Reverse", IN_PART),  # here
    "reversal behind zeros": (reversed_behind_zeros, "backward of Reverse", IN_PART),
    "straight through": (lambda: around(lambda _, x: straight_through(x)), "StraightThrough"),  # here
    "clipping Function": (lambda: around(lambda _, x: clip(x)), "backward of Clip"),  # here
    "tensor hook": (lambda: around(tensor_hook), "gradient hook", IN_PART),
    "parameter hook": (parameter_hook, "gradient hook on the parameter first.weight"),
    "accumulation hook": (accumulation_hook, "gradient hook on the parameter first.bias"),
    "hook that is idle today": (repairing_hook, "gradient hook on the parameter last.weight"),
    "hook in place": (clipping_in_place, "gradient hook on the parameter last.bias"),
    "module hook": (module_hook, "gradient hook on part (Softplus)"),
    "dropout in evaluation": (
        lambda: around(lambda _, x: F.dropout(x, 1e-6)),  # here
        "on in evaluation",
        IN_PART,
    ),
    "len": (lambda: around(lambda _, x: x / (len(x) + 1)), "batch size as a number", IN_PART),  # here
    "size in a branch": (
        lambda: around(lambda _, x: x.relu() if x.size(0) > 100 else x),  # here
        "batch size as a number",
        IN_PART,
    ),
    "batch of one": (lambda: around(lambda _, x: x if len(x) > 1 else -x), "a batch of 1", IN_PART),  # here
    "large example": (
        lambda: (around(lambda _, x: x / len(x)), torch.zeros(50000, 6)),  # here
        "batch size as a number",
        IN_PART,
    ),
    "warm-up": (lambda: around(counted, calls=0), STATE, "part.calls", IN_PART),
    "late switch": (lambda: around(late, calls=0), STATE, "part.calls", IN_PART),
    "growing list": (lambda: around(now_and_then, history=[]), STATE, "part.history"),
    "carried tensor": (lambda: around(remembered, memory=torch.zeros(5)), STATE, "part.memory"),
    "counter in an array": (lambda: around(late_gradient, calls=np.zeros(1)), STATE, "part.calls"),
    "global counter": (lambda: around(global_counter), STATE, "CALLS"),
    "iterator": (
        lambda: around(lambda part, x: -x if next(part.steps) > 900 else x, steps=itertools.count()),  # here
        STATE,
        "part.steps",
    ),
    "rare draw": (lambda: around(rarely), "draws from Python's `random`", IN_PART),
    "NumPy": (lambda: around(lambda _, x: x * np.random.beta(2, 2)), "from numpy.random", IN_PART),  # here
    "own generator": (
        lambda: around(lambda part, x: x + part.draws.normal(), draws=np.random.default_rng(0)),  # here
        "draws from part.draws",
    ),
    "fresh generator": (
        lambda: around(lambda _, x: x + np.random.default_rng().normal()),  # here
        "something other than its input",
        IN_PART,
    ),
    "branch on values": (
        lambda: around(lambda _, x: x if x.sum() > 0 else -x),  # here
        "torch.export cannot trace",
        IN_PART,
    ),
    "NumPy on values": (
        lambda: around(lambda _, x: torch.from_numpy(x.detach().numpy())),  # here
        "torch.export cannot trace",
        IN_PART,
    ),
    "misfit": (lambda: around(lambda _, x: x + torch.ones(4)), "fails on a batch", IN_PART),  # here
}

# These refusals have no such line: the graph records only lines of a `forward`, or the code is PyTorch's.
WRONG_MODULES = {
    "BatchNorm never switched": (lambda: Net(AlwaysTraining(nn.BatchNorm1d(5))), "part.0 (BatchNorm1d)"),
    "dropout never switched": (
        lambda: Net(AlwaysTraining(nn.Dropout())),
        "on in evaluation",
        "part.0 (Dropout)",
    ),
    "cumulative average": (lambda: Net(nn.BatchNorm1d(5, momentum=None)), "part (BatchNorm1d)"),
}


class FrozenNorm(Net):
    def __init__(self):
        super().__init__(nn.Sequential(nn.BatchNorm1d(5)))

    def train(self, mode=True):
        super().train(mode)
        self.part.eval()
        return self


def logged(part, x):
    part.calls += 1
    part.history.append(len(x))
    part.features = x
    return x


def watched():
    net, norms = Net(nn.Softplus()), []
    net.first.weight.register_hook(lambda gradient: norms.append(gradient.norm()))
    net.part.register_full_backward_hook(lambda _, inputs, outputs: norms.append(outputs[0].norm()))
    net.part.register_forward_hook(lambda _, inputs, output: 2 * output)
    return net


def cached(part, x):
    if part.offset is None:
        part.offset = torch.ones(5)
    return (x + part.offset) * part.scales.setdefault(5, torch.full([5], 2.0))


def drop_path(part, x):
    return x * x.new_empty(len(x), 1).bernoulli_(0.8) / 0.8 if part.training else x


SOUND = {
    "a branch on the mode": lambda: around(lambda part, x: x if part.training else x.softmax(1)),
    "a shift only in training": shifted_in_training,
    "the same behind a logarithm": lambda: nn.Sequential(
        Part(lambda _, x: x.log()), nn.BatchNorm1d(6), shifted_in_training()
    ),
    "Function with autograd's gradient": lambda: Net(
        nn.Sequential(Part(lambda _, x: swish(x)), nn.BatchNorm1d(5))
    ),
    "reversal by detach": lambda: around(lambda _, x: 2 * x.detach() - x),
    "hooks that only watch": watched,
    "counters that only count": lambda: around(logged, calls=0, history=[]),
    "functional dropout": lambda: around(lambda part, x: F.dropout(x, 0.5, training=part.training)),
    "cached constants": lambda: (around(cached, offset=None, scales={}), torch.zeros(2, 6)),
    "drop path": lambda: around(drop_path),
    "len in a view": lambda: around(
        lambda _, x: x[: len(x)].view(len(x), 1, 5).unflatten(0, (len(x), 1)).flatten(1)
    ),
    "squeeze": lambda: around(lambda _, x: x.unsqueeze(2).squeeze()),
    "batch size written out": lambda: (around(lambda _, x: x.view(32, 5)), torch.zeros(32, 6)),
    "example of one": lambda: (around(lambda _, x: x.view(len(x), 1, 5).view(-1, 5)), torch.zeros(1, 6)),
    "large example": lambda: (Net(nn.BatchNorm1d(5)), torch.zeros(50000, 6)),
    "token with an example of one": lambda: (
        around(
            lambda part, x: torch.stack([part.token.repeat(len(x), 1), x], 2).sum(2).squeeze().view(-1, 5),
            token=nn.Parameter(torch.ones(1, 5)),
        ),
        torch.zeros(1, 6),
    ),
    "logarithm": lambda: nn.Sequential(Part(lambda _, x: x.log()), nn.Linear(6, 3)),
    "columns of categories": lambda: nn.Sequential(
        Part(lambda part, x: part.table(x[:, 0].long()) * x[:, 1:], table=nn.Embedding(4, 5)), nn.Linear(5, 3)
    ),
    "no running statistics": lambda: Net(nn.BatchNorm1d(5, track_running_stats=False)),
    "frozen by train()": FrozenNorm,
    "dict of one": lambda: nn.Sequential(nn.Linear(6, 3), Part(lambda _, x: {"logits": x})),
}
