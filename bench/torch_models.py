"""The built-in models as PyTorch modules, whose state dicts are Covey's model.safetensors."""

import math
from collections import OrderedDict

from torch import nn


def group_norm_resnet(classes: int) -> nn.Module:
    # Imported here because the other models need no torchvision.
    from torchvision.models import resnet18

    model: nn.Module = resnet18(num_classes=classes, norm_layer=lambda channels: nn.GroupNorm(2, channels))
    return model


def build(model: str, shape: tuple[int, ...], classes: int, dropout: bool = True) -> nn.Module:
    if model == "resnet18-gn":
        return group_norm_resnet(classes)
    layers: dict[str, nn.Module]
    if model == "logistic":
        layers = {"flatten": nn.Flatten(), "fc": nn.Linear(math.prod(shape), classes)}
    elif model == "mlp":
        layers = {
            "flatten": nn.Flatten(),
            "fc1": nn.Linear(math.prod(shape), 200),
            "relu1": nn.ReLU(),
            "fc2": nn.Linear(200, 200),
            "relu2": nn.ReLU(),
            "fc3": nn.Linear(200, classes),
        }
    elif model == "fedavg-cnn":
        layers = {
            "conv1": nn.Conv2d(shape[0], 32, 5, padding=2),
            "relu1": nn.ReLU(),
            "pool1": nn.MaxPool2d(2),
            "conv2": nn.Conv2d(32, 64, 5, padding=2),
            "relu2": nn.ReLU(),
            "pool2": nn.MaxPool2d(2),
            "flatten": nn.Flatten(),
            "fc1": nn.Linear(64 * (shape[1] // 4) * (shape[2] // 4), 512),
            "relu3": nn.ReLU(),
            "fc2": nn.Linear(512, classes),
        }
    elif model == "dropout-cnn":
        layers = {
            "conv1": nn.Conv2d(shape[0], 32, 3),
            "relu1": nn.ReLU(),
            "conv2": nn.Conv2d(32, 64, 3),
            "relu2": nn.ReLU(),
            "pool": nn.MaxPool2d(2),
            "dropout1": nn.Dropout(0.25 if dropout else 0),
            "flatten": nn.Flatten(),
            "fc1": nn.Linear(64 * ((shape[1] - 4) // 2) * ((shape[2] - 4) // 2), 128),
            "relu3": nn.ReLU(),
            "dropout2": nn.Dropout(0.5 if dropout else 0),
            "fc2": nn.Linear(128, classes),
        }
    else:
        raise ValueError(f"there is no built-in model {model!r}")
    return nn.Sequential(OrderedDict(layers))
