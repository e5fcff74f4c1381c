"""Small PyTorch models that between them use every supported op and training setting, with awkward shapes.

Run this file to write tests/models again, for the tests that run without PyTorch. With names as arguments, it
writes only those. "signals" and "tied" are kept as PyTorch 2.9 exports them, and the rest as 2.13 does.
"""

import io
import json
import sys
import zipfile

import general_models
import torch
import torch.nn.functional as F
from model_parts import Net, chain, fan, weight
from torch import nn

from model_trial import STORED, make_trial
from torch_training import export, forward, solve


def randomised(norm):
    for tensor in norm.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    return norm


def curves(net, x):
    y = 4 * net.first(x)
    positive = y.square() + 0.5
    return [
        F.relu6(2 * y) / 6,
        F.hardtanh(y, -0.5, 2),
        F.leaky_relu(y, 0.2),
        F.gelu(y),
        F.gelu(y, approximate="tanh"),
        F.silu(y),
        y.tanh(),
        y.sigmoid(),
        F.hardswish(y),
        F.hardsigmoid(y),
        F.elu(y, 0.7),
        F.mish(y),
        F.selu(y),
        net.prelu(y),
        F.softplus(y, 2, 3),
        y.clamp(min=-1),
        (-y.abs()).exp(),
        positive.log(),
        positive.sqrt(),
        positive.rsqrt(),
        1 - y / 3,
        2 / positive,
    ]


def softmaxes(net, x):
    y = 3 * net.first(x)
    return [y.softmax(1), y.log_softmax(-1), y.softmax(2), y.flatten(1).log_softmax(1) / 9]


def arithmetic(net, x):
    y = net.first((x - net.centre) / net.spread)
    gate = y.mean((2, 3), keepdim=True).sigmoid()
    shifted = torch.sub(y * gate + net.place, y.sum(1, keepdim=True), alpha=0.3) * net.scale.exp().view(
        1, -1, 1, 1
    )
    return [
        shifted * net.gain,
        y * y,
        (y / (gate + 1)).mean((1, 3)),
        y.amax(2),
        y.std(3),
        y.var((1, 2), correction=0),
        y.max(1).values,
        gate.expand_as(y),
    ]


def arithmetic_net():
    net = Net(arithmetic, first=nn.Conv2d(3, 8, 1), place=weight(4, 5), scale=weight(8), gain=weight())
    net.register_buffer("centre", torch.rand(3, 1, 1), persistent=False)
    net.spread = torch.tensor(1.5)
    return net


def regions(net, x):
    y = net.first(x)
    left, right = y.chunk(2, 1)
    pads = [F.pad(y, (1, 2, 2, 1), mode) for mode in ("reflect", "replicate", "circular")]
    return [
        torch.cat([right, x, left], 1).tanh(),
        y[:, 1:, ::2, 1:-1],
        y[..., -1],
        F.pad(y, (2, -1, 0, 1, 1, 0), value=0.3),
        torch.stack(y.unbind(3)[::-1], 1),
        y.split([1, 3], 2)[1],
        y.narrow(2, 1, 2),
        y[:, :1].repeat(1, 3, 1, 2),
        torch.cat([y, y], 3),
        *pads,
    ]


def views(net, x):
    y = net.first(x)
    count = x.size(0)
    shuffled = net.mix(y.view(count, 2, 3, 4, 5).transpose(1, 2).reshape(count, 6, 4, 5))
    tokens = torch.cat([net.token.expand(count, -1, -1), y.flatten(2).transpose(1, 2)], 1)
    by_time = net.norm(net.dense(tokens.permute(1, 0, 2))).mean(0)
    frames = net.frame(y.reshape(-1, 2, 4, 5)).view(count, -1)
    uneven = net.mix(y.permute(0, 3, 1, 2).reshape(count, 6, 10, 2))
    return [
        shuffled,
        by_time,
        frames,
        uneven,
        y.unsqueeze(2).squeeze(2).movedim(1, -1),
        y.view(count, 8, 15).mT.tanh(),
    ]


def in_place(net, x):
    y = net.first(x.mul_(2))
    alias = y.view(y.size(0), 4, -1)
    y[:, :2] *= 3
    y[:, 3, 0] = x[:, 0, 1]
    y[:, 2, 1] = 0.5
    y[:, 2, 2].zero_()
    before = y.clone()
    copied = y.transpose(1, 3).reshape(y.size(0), -1)
    copied -= 1
    y += before.detach().tanh()
    F.leaky_relu(alias.transpose(1, 2), 0.1, inplace=True)
    return [y, alias, before, copied]


def shared_net():
    def function(net, x):
        y = net.norm(net.conv(net.norm(net.conv(x)).tanh()))
        flat = net.twin(net.dense(net.frozen(y.mean((2, 3)))).tanh())
        return [
            flat * net.dense.weight.sum(1),
            net.wide(y.flatten(1)),
            net.wide(y.permute(0, 2, 3, 1).flatten(1)),
        ]

    parts = {name: nn.Linear(4, 4) for name in ("dense", "twin", "frozen", "unused")}
    net = Net(
        function,
        conv=nn.Conv2d(4, 4, 3, padding=1, groups=2, bias=False),
        norm=nn.BatchNorm2d(4),
        wide=nn.Linear(24, 2),
        **parts,
    )
    net.twin.weight = net.dense.weight
    net.again = net.norm
    net.frozen.requires_grad_(False)
    net.dense.bias.requires_grad_(False)
    net.register_buffer("flags", torch.tensor([True, False]))
    return net


def embedding_net():
    def function(net, x):
        words = net.words(x[:, 1:])
        return [
            net.decode(net.conv(words.transpose(1, 2)).amax(2).tanh()),
            net.kinds(x[:, 0]),
            net.kinds(x[:, 1]),
        ]

    net = Net(
        function,
        words=nn.Embedding(40, 8, padding_idx=3),
        kinds=nn.Embedding(40, 12),
        conv=nn.Conv1d(8, 8, 2),
        decode=nn.Linear(8, 40),
    )
    net.decode.weight = net.words.weight
    return net


def tied_net():
    def function(net, x):
        code = net.encode(net.conv(x).flatten(1)).tanh()
        return [
            F.linear(code, net.encode.weight.t(), net.offset),
            (code @ net.mix).tanh() @ net.back.T,
            x @ net.columns,
        ]

    parts = {"offset": weight(24), "mix": weight(30, 40), "back": weight(35, 40), "columns": weight(5, 2)}
    return Net(function, conv=nn.Conv2d(3, 2, 2), encode=nn.Linear(24, 30), **parts)


class Probability(nn.Module):
    def forward(self, x):
        result = x.sigmoid().squeeze(1)
        result.is_probability = True  # for the reference, which then uses BCELoss
        return result


def residual():
    def function(net, x):
        y = net.norm1(net.conv1(x)).relu()
        return F.relu(net.norm2(net.conv2(y)) + y)

    convs = {"conv1": nn.Conv2d(3, 8, 3, 2, 1, bias=False), "conv2": nn.Conv2d(8, 8, 3, 1, 1, bias=False)}
    return Net(function, norm1=nn.BatchNorm2d(8), norm2=nn.GroupNorm(2, 8), **convs)


def dense(outputs=3):
    return chain(nn.Linear(6, 40), nn.Tanh(), nn.Linear(40, 40), nn.Tanh(), outputs=outputs)


IMAGE = (3, 4, 5)
DECAYS = {"momentum": 0.8, "weight_decay": 0.05, "prox": 0.5}
ADAM = {"lr": 0.003, "weight_decay": 0.1, "epochs": 2}

# Each is a function that makes the model, the shape of an example, and the settings of its trial.
MODELS = {
    "convolutions": (
        lambda: fan(
            nn.Conv2d(3, 8, 1),
            nn.Conv2d(8, 5, 3, 2, 1),
            nn.Conv2d(8, 4, (2, 3), (3, 1), (0, 2), (2, 1), bias=False),
            nn.Conv2d(8, 4, 1, 2),
            nn.Conv2d(8, 2, (4, 2), padding="same", dilation=(1, 3)),
            nn.Conv2d(8, 3, 3, 2, 2, 2),
        ),
        (3, 7, 6),
        {},
    ),
    "grouped-convolutions": (
        lambda: fan(
            nn.Conv2d(3, 12, 1, groups=3),
            nn.Conv2d(12, 12, 3, padding=1, groups=3),
            nn.Conv2d(12, 6, 3, 2, 1, groups=2),
            nn.Conv2d(12, 12, 3, 2, 1, groups=12),
            nn.Conv2d(12, 24, 2, 2, groups=12),
            nn.Sequential(nn.Conv2d(12, 9, 1, groups=3), nn.Conv2d(9, 9, 3, 1, 2, 2, groups=9, bias=False)),
        ),
        IMAGE,
        {"local": DECAYS},
    ),
    "signals": (
        lambda: fan(
            nn.Sequential(nn.Conv1d(2, 4, 5, 2, 2, bias=False), nn.BatchNorm1d(4)),
            nn.Conv1d(4, 4, 3, dilation=2, groups=4),
            nn.MaxPool1d(3, 2, ceil_mode=True),
            nn.AvgPool1d(4, 3, 1),
            nn.AdaptiveAvgPool1d(3),
            nn.AdaptiveMaxPool1d(1),
        ),
        (2, 75),
        {"local": {"lr": 0.01}},
    ),
    "pools": (
        lambda: fan(
            nn.Sequential(nn.Conv2d(3, 4, 1), nn.Tanh()),
            nn.MaxPool2d(3, 2, 1),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.MaxPool2d((2, 3), 1, 1, 2),
            nn.MaxPool2d(2, 3, 1, ceil_mode=True),
            nn.AvgPool2d(3, 2, 1, ceil_mode=True),
            nn.AvgPool2d(3, 2, 1, True, False),
            nn.AvgPool2d(2, divisor_override=3),
            nn.AdaptiveAvgPool2d((3, 4)),
            nn.AdaptiveAvgPool2d(1),
            nn.AdaptiveAvgPool2d((8, None)),
            nn.AdaptiveMaxPool2d((3, 2)),
            nn.Sequential(nn.Conv2d(4, 3, 1), nn.ReLU(), nn.MaxPool2d(3, 2), nn.AvgPool2d(2, 1)),
        ),
        (3, 7, 6),
        {"local": {"lr": 0.01}},
    ),
    "norms": (
        lambda: fan(
            nn.Conv2d(3, 12, 1),
            *map(
                randomised,
                [
                    nn.BatchNorm2d(12, 1e-2, 0.3),
                    nn.BatchNorm2d(12, affine=False),
                    nn.GroupNorm(3, 12),
                    nn.InstanceNorm2d(12, affine=True),
                    nn.LayerNorm([12, 4, 5]),
                    nn.LayerNorm(5),
                    nn.BatchNorm2d(12).eval(),
                ],
            ),
        ),
        IMAGE,
        {"local": {"lr": 0.003}, "server": {"lr": 0.5, "momentum": 0.9}},
    ),
    "batches-of-one": (
        lambda: chain(nn.Linear(6, 9, bias=False), nn.BatchNorm1d(9), nn.Tanh()),
        (6,),
        {"sizes": (9, 1, 7, 5, 1, 1), "local": {"epochs": 2}, "rounds": 3},
    ),
    "counter-ties": (residual, IMAGE, {"sizes": (4, 8), "rounds": 3, "server": {"weighting": "uniform"}}),
    "curves": (lambda: Net(curves, first=nn.Linear(6, 7), prelu=nn.PReLU(7)), (6,), {"local": {"lr": 0.002}}),
    "softmaxes": (lambda: Net(softmaxes, first=nn.Conv2d(3, 5, 1)), IMAGE, {"local": {"lr": 0.005}}),
    "arithmetic": (arithmetic_net, IMAGE, {"local": {"lr": 0.01}}),
    "regions": (lambda: Net(regions, first=nn.Conv2d(3, 4, 1)), IMAGE, {"local": {"lr": 0.005}}),
    "views": (
        lambda: Net(
            views,
            first=nn.Conv2d(3, 6, 1),
            mix=nn.Conv2d(6, 2, 2),
            token=weight(1, 1, 6),
            dense=nn.Linear(6, 8),
            norm=nn.LayerNorm(8),
            frame=nn.Sequential(nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4)),
        ),
        IMAGE,
        {"local": {"lr": 0.01}},
    ),
    "in-place": (lambda: Net(in_place, first=nn.Conv2d(3, 4, 1)), IMAGE, {"local": {"lr": 0.002}}),
    "shared-and-frozen": (shared_net, (4, 2, 3), {"local": DECAYS}),
    "tied": (tied_net, IMAGE, {"local": {"lr": 0.01, **DECAYS}}),
    "embeddings": (embedding_net, (6,), {"tokens": 40, "local": {"lr": 0.01, **DECAYS}}),
    "dropouts": (
        lambda: chain(
            nn.Conv2d(3, 6, 1), nn.Dropout2d(0.4), nn.Dropout(0), nn.Conv2d(6, 5, 2), nn.Dropout(0.3, True)
        ),
        IMAGE,
        {},
    ),
    "adam": (
        residual,
        IMAGE,
        {"local": {"optimizer": "adam", "beta1": 0.8, "beta2": 0.9, "prox": 0.5, **ADAM}},
    ),
    "adamw-clipped": (dense, (6,), {"local": {"optimizer": "adamw", "eps": 1e-3, "clip": 0.3, **ADAM}}),
    "sgd-clipped": (residual, IMAGE, {"local": {"clip": 3, "epochs": 2, **DECAYS}}),
    "steps": (dense, (6,), {"sizes": (6, 1, 30), "local": {"steps": 5, **DECAYS}}),
    "cosine": (
        dense,
        (6,),
        {"rounds": 5, "local": {"schedule": {"kind": "cosine", "warmup": 2, "final": 0.1}}},
    ),
    "linear-mse": (
        lambda: dense(2),
        (6,),
        {"rounds": 3, "loss": "mse", "outputs": 2, "local": {"schedule": {"kind": "linear"}}},
    ),
    "exponential-multi-label": (
        lambda: dense(5),
        (6,),
        {
            "rounds": 4,
            "loss": "binary_cross_entropy",
            "outputs": 5,
            "local": {"schedule": {"kind": "exponential", "decay": 0.5, "every": 2}},
        },
    ),
    "probability": (
        lambda: nn.Sequential(nn.Linear(6, 1), Probability()),
        (6,),
        {"loss": "binary_cross_entropy", "outputs": 1},
    ),
    "augmented": (
        lambda: chain(nn.Conv2d(3, 2, 2)),
        (3, 6, 7),
        {"data": {"augment": {"crop": [4, 5], "pad": 2, "flip": True}, "mean": 0.5, "std": 2}},
    ),
    "centre-cropped": (
        lambda: chain(nn.Conv2d(3, 2, 2)),
        (3, 6, 7),
        {"data": {"center_crop": [3, 4], "standardize": "image"}},
    ),
    **general_models.MODELS,
}


def build(name):
    make, shape, settings = MODELS[name]
    torch.manual_seed(0)
    model, trial = make(), make_trial(shape, **settings)
    data = trial.job["data"]
    size = data.get("augment", {}).get("crop", data.get("center_crop"))
    with torch.no_grad():  # the first call sizes the head
        x = (
            torch.ones(2, *shape).long()
            if "tokens" in settings
            else torch.randn(2, *((shape[0], *size) if size else shape))
        )
        forward(model, {**{key: torch.from_numpy(array[:2]) for key, array in trial.train.items()}, "x": x})
    return model, solve(trial, model)


def store(name):
    """Compressed, and without the example input or this machine's paths."""
    model, trial = build(name)
    trial.save(STORED / f"{name}.npz")
    with (
        zipfile.ZipFile(export(model, trial, io.BytesIO())) as whole,
        zipfile.ZipFile(STORED / f"{name}.pt2", "w") as slim,
    ):
        for member in whole.namelist():
            content = whole.read(member)
            if member.endswith("models/model.json"):
                content = json.dumps(
                    json.loads(
                        content,
                        object_hook=lambda fields: {
                            key: value for key, value in fields.items() if key != "stack_trace"
                        },
                    )
                )
            if "sample_inputs" not in member and "/.data/" not in member:
                slim.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    STORED.mkdir(exist_ok=True)
    for chosen in sys.argv[1:] or MODELS:
        store(chosen)
