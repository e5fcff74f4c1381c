"""The built-in models as modules, with the tensors' names of src/model/builtin."""

from __future__ import annotations

import math
from collections import OrderedDict
from typing import Any

import torch
from torch import nn

from covey_export.user_function import Request


def chain(**layers: Any) -> Any:
    return nn.Sequential(OrderedDict(layers))


def norm(channels: int) -> Any:
    return nn.GroupNorm(2, channels)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), norm(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), norm(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), norm(outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Any) -> Any:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def on_features(name: str, channels: int, outputs: int) -> Any:
    dense, relu, flat, pool = nn.LazyLinear, nn.ReLU(), nn.Flatten(), nn.MaxPool2d(2)
    if name == "logistic":
        return chain(flat=flat, fc=dense(outputs))
    if name == "mlp":
        return chain(flat=flat, fc1=dense(200), relu1=relu, fc2=dense(200), relu2=relu, fc3=dense(outputs))
    if name == "fedavg-cnn":
        first = {"conv1": nn.Conv2d(channels, 32, 5, padding=2), "relu1": relu, "pool1": pool}
        second = {"conv2": nn.Conv2d(32, 64, 5, padding=2), "relu2": relu, "pool2": pool}
        return chain(**first, **second, flat=flat, fc1=dense(512), relu3=relu, fc2=dense(outputs))
    if name == "dropout-cnn":
        body = {
            "conv1": nn.Conv2d(channels, 32, 3),
            "relu1": relu,
            "conv2": nn.Conv2d(32, 64, 3),
            "relu2": relu,
        }
        head = {"fc1": dense(128), "relu3": relu, "drop2": nn.Dropout(0.5), "fc2": dense(outputs)}
        return chain(**body, pool=pool, drop1=nn.Dropout(0.25), flat=flat, **head)
    stem = {"conv1": nn.Conv2d(channels, 64, 7, 2, 3, bias=False), "bn1": norm(64), "relu": relu}
    stages = {
        f"layer{stage}": nn.Sequential(
            Block(max(64, 16 << stage), 32 << stage), Block(32 << stage, 32 << stage)
        )
        for stage in range(1, 5)
    }
    return chain(
        **stem,
        pool=nn.MaxPool2d(3, 2, 1),
        **stages,
        mean=nn.AdaptiveAvgPool2d(1),
        flat=flat,
        fc=dense(outputs),
    )


class OnTokens(nn.Module):
    def __init__(self, name: str, tokens: int, outputs: int, has_positions: bool) -> None:
        super().__init__()
        self.name, self.has_positions = name, has_positions
        self.embedding = nn.Embedding(tokens, 8 if name == "char-lstm" else 96)
        if name == "char-lstm":
            self.lstm, self.fc = nn.LSTM(8, 256, 2, batch_first=True), nn.Linear(256, outputs)
        elif name == "word-lstm":
            self.lstm = nn.LSTM(96, 670, batch_first=True)
            self.fc1, self.fc2 = nn.Linear(670, 96), nn.Linear(96, outputs)
        else:
            self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(96, 8, 1536, batch_first=True), 3)
            if outputs != tokens:
                self.fc = nn.Linear(96, outputs)

    def attend(self, x: Any) -> Any:
        angles = torch.arange(x.shape[1])[:, None] / 10000 ** (torch.arange(0, 96, 2) / 96)
        x = nn.functional.dropout(
            x * math.sqrt(96) + torch.stack([angles.sin(), angles.cos()], 2).flatten(1), 0.1, self.training
        )
        x = self.encoder(x, nn.Transformer.generate_square_subsequent_mask(x.shape[1]), is_causal=True)
        return self.fc(x) if hasattr(self, "fc") else x @ self.embedding.weight.T

    def forward(self, x: Any) -> Any:
        x = self.embedding(x)
        if self.name == "word-transformer":
            x = self.attend(x)
        else:
            x = self.fc(self.lstm(x)[0]) if self.name == "char-lstm" else self.fc2(self.fc1(self.lstm(x)[0]))
        return x if self.has_positions else x[:, -1]


def make_builtin(request: Request) -> tuple[Any, Any]:
    """With an example. Covey gives it its weights."""
    name, data = request.function, request.data
    if name in ("char-lstm", "word-lstm", "word-transformer"):
        has_positions = data["has_classes"] and "labels" in data and math.prod(data["labels"]["shape"]) > 1
        model = OnTokens(name, data["tokens"] or request.classes, request.classes, has_positions)
        return model, torch.zeros(2, *request.shape, dtype=torch.int64)
    return on_features(name, request.shape[0], request.classes), torch.zeros(2, *request.shape)
