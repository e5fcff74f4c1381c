"""The PyTorch loop with each step compiled. On a GPU, a client's whole epoch is in a CUDA graph too."""

from functools import partial

import torch
from torch import Tensor, nn

from rivals import torch_compiled, torch_loop, torch_loop_graph, torch_setup
from rivals.task import Task, Variants


def loss(weights: dict[str, Tensor], model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return torch_setup.loss(torch.func.functional_call(model, weights, images), labels)


def compiled_epoch(task: Task, options: torch_compiled.Options) -> torch_loop.Epoch:
    step = torch_compiled.compiled_descent(loss, task.lr, options, task.device)

    def train_epoch(model: nn.Module, images: Tensor, labels: Tensor, task: Task) -> None:
        weights = {name: weight.detach() for name, weight in torch_setup.trained(model).items()}
        for inputs, targets in zip(
            torch.split(images, task.batch), torch.split(labels, task.batch), strict=True
        ):
            if len(targets) == task.batch:
                step(weights, model, inputs, targets)
            else:  # This costs less than padding, or than a graph for each length.
                torch_setup.train_epoch(model, inputs, targets, task)

    return train_epoch


def variants(task: Task) -> Variants:
    eager = (torch_loop_graph if task.device == "cuda" else torch_loop).variants(task)
    return {
        name + suffix: partial(run, epoch=compiled_epoch(task, options))
        for suffix, options in torch_compiled.choices(task.device).items()
        for name, run in eager.items()
    }
