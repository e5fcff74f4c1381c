"""The settings, model and data that every PyTorch rival starts from."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import torch_models
from rivals.task import Array, Task, peak_resident_bytes

LAYOUTS = {"channels-last": torch.channels_last, "channels-first": torch.contiguous_format}
IGNORED_LABEL = -100  # cross_entropy's default ignore_index


def configure(threads: int) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = True
    torch.backends.cuda.matmul.allow_tf32 = True


def pool_before_relu(model: nn.Sequential) -> nn.Sequential:
    """The same function, with a quarter of the ReLUs."""
    layers = list(model.named_children())
    for at in range(len(layers) - 1):
        if isinstance(layers[at][1], nn.ReLU) and isinstance(layers[at + 1][1], nn.MaxPool2d):
            layers[at], layers[at + 1] = layers[at + 1], layers[at]
    return nn.Sequential(OrderedDict(layers))


def load_model(task: Task, layout: torch.memory_format) -> nn.Module:
    model = torch_models.build(task.model, task.shape, task.classes, dropout=task.random)
    model.load_state_dict({name: torch.from_numpy(array) for name, array in np.load(task.start).items()})
    if isinstance(model, nn.Sequential):
        model = pool_before_relu(model)
    for layer in model.modules():
        if isinstance(layer, nn.ReLU):
            layer.inplace = True
    model.to(task.device, memory_format=layout)  # type: ignore[call-overload]
    return model


class Examples:
    """All the data, on the device. The index -1 is padding, whose label the loss ignores."""

    def __init__(self, task: Task, layout: torch.memory_format) -> None:
        arrays = np.load(task.data)
        x, y = arrays["x"], arrays["y"].astype(np.int64)
        self.are_tokens = len(task.shape) == 1
        self.inputs = torch.from_numpy(x).to(task.device, memory_format=None if self.are_tokens else layout)
        self.labels = torch.from_numpy(np.concatenate([y, np.full_like(y[:1], IGNORED_LABEL)])).to(
            task.device
        )

    def __getitem__(self, indices: Any) -> tuple[Tensor, Tensor]:
        return self.inputs[indices] if self.are_tokens else self.inputs[indices] / 255, self.labels[indices]


def upload(array: Array, device: str) -> Tensor:
    """Does not wait for the GPU, so that the host can run ahead."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device == "cuda" else tensor


def wait_for(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def peak_bytes(device: str) -> int:
    # What the allocator still holds is the steady peak, with graphs' pools and without cuDNN's trials.
    return torch.cuda.memory_reserved() if device == "cuda" else peak_resident_bytes()


def trained(model: nn.Module) -> dict[str, Tensor]:
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def layouts_for(task: Task) -> dict[str, torch.memory_format]:
    return {"eager": torch.contiguous_format} if len(task.shape) == 1 else LAYOUTS


def loss(logits: Tensor, labels: Tensor, reduction: str = "mean") -> Tensor:
    if labels.dim() == 2:  # of tokens, whose classes come last
        logits, labels = logits.flatten(0, 1), labels.flatten()
    return nn.functional.cross_entropy(logits, labels, reduction=reduction)


def named_arrays(model: nn.Module, weights: Iterable[Tensor]) -> dict[str, Array]:
    names = trained(model)
    return {name: weight.detach().cpu().numpy() for name, weight in zip(names, weights, strict=True)}


def train_epoch(model: nn.Module, images: Tensor, labels: Tensor, task: Task) -> None:
    weights = list(trained(model).values())
    for inputs, targets in zip(torch.split(images, task.batch), torch.split(labels, task.batch), strict=True):
        gradients = torch.autograd.grad(loss(model(inputs), targets), weights)
        with torch.no_grad():
            torch._foreach_add_(list[Tensor](weights), gradients, alpha=-task.lr)
