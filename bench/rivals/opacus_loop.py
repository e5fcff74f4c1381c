"""DP-SGD by Opacus, in a loop over the clients, with stored gradients or ghost clipping."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.optimizers import DPOptimizer, DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping

from rivals import torch_loop, torch_setup
from rivals.clients import Clients
from rivals.task import Outcome, Task, Variants, cores

CLIP = NOISE_MULTIPLIER = 1.0


def private_parts(model: torch.nn.Module, task: Task, is_ghost: bool) -> tuple[Any, Any, Any]:
    """The model, its optimiser and its loss."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.ReLU):
            layer.inplace = False  # Opacus's hooks refuse it.
    private = (
        GradSampleModuleFastGradientClipping(model, max_grad_norm=CLIP)
        if is_ghost
        else GradSampleModule(model)
    )
    optimizer = (DPOptimizerFastGradientClipping if is_ghost else DPOptimizer)(
        torch.optim.SGD(model.parameters(), task.lr),
        noise_multiplier=NOISE_MULTIPLIER,
        max_grad_norm=CLIP,
        expected_batch_size=task.batch,
    )
    loss = torch.nn.CrossEntropyLoss()
    return private, optimizer, DPLossFastGradientClipping(private, optimizer, loss) if is_ghost else loss


def run(task: Task, lane_count: int, is_ghost: bool) -> Outcome:
    torch_setup.configure(cores() // lane_count)
    clients, random, parts = Clients(task), np.random.default_rng(0), dict[torch.nn.Module, Any]()

    def epoch(model: torch.nn.Module, images: torch.Tensor, labels: torch.Tensor, task: Task) -> None:
        private, optimizer, loss = parts[model]
        steps = -(-len(labels) // task.batch)
        for _ in range(steps):
            drawn = torch.from_numpy(np.flatnonzero(random.random(len(labels)) < 1 / steps))
            if len(drawn) > 0:
                optimizer.zero_grad()
                loss(private(images[drawn]), labels[drawn]).backward()
                optimizer.step()

    shared, lanes = torch_loop.make_lanes(task, torch.contiguous_format, lane_count, epoch)
    parts.update({lane.model: private_parts(lane.model, task, is_ghost) for lane in lanes})

    def train_clients(lane: torch_loop.Lane, members: list[int]) -> None:
        for client in members:
            lane.add(lane.train(torch_setup.upload(clients.epoch(client), task.device)), 1 / task.cohort_size)

    def train_cohort(pool: ThreadPoolExecutor, cohort: list[int]) -> None:
        list(pool.map(train_clients, lanes, [cohort[first::lane_count] for first in range(lane_count)]))

    return torch_loop.time_lanes(task, shared, lanes, train_cohort)


def variants(task: Task) -> Variants:
    lanes = min(cores(), task.cohort_size) if task.device == "cpu" else 1
    return {
        name: partial(run, lane_count=lanes, is_ghost=name == "ghost clipping")
        for name in ("ghost clipping", "stored gradients")
    }
