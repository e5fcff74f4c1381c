"""SCAFFOLD in a PyTorch loop, with every client's control in memory and fused updates."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rivals import torch_loop, torch_setup
from rivals.clients import Clients
from rivals.task import Outcome, Task, Variants, cores


def run(task: Task, layout: torch.memory_format, lane_count: int) -> Outcome:
    torch_setup.configure(cores() // lane_count)
    clients, examples = Clients(task), torch_setup.Examples(task, layout)
    population = len(np.unique(np.load(task.data)["client"]))
    shared, lanes = torch_loop.make_lanes(task, layout, lane_count, torch_setup.train_epoch)
    control, controls = [torch.zeros_like(each) for each in shared], dict[int, list[Tensor]]()

    def train_clients(lane: torch_loop.Lane, members: list[int], total: int) -> list[Tensor]:
        """Returns the sum of their controls' changes."""
        weights = list(torch_setup.trained(lane.model).values())
        local, changes = [each.detach() for each in weights], [torch.zeros_like(each) for each in shared]
        for client in members:
            own = controls.get(client) or controls.setdefault(
                client, [torch.zeros_like(each) for each in shared]
            )
            offset, indices = (
                torch._foreach_sub(control, own),
                torch_setup.upload(clients.epoch(client), task.device),
            )
            torch._foreach_copy_(local, shared)
            for batch in (batches := torch.split(indices, task.batch)):
                images, labels = examples[batch]
                gradients = torch.autograd.grad(torch_setup.loss(lane.model(images), labels), weights)
                torch._foreach_add_(gradients, offset)
                torch._foreach_add_(local, gradients, alpha=-task.lr)
            lane.add(local, len(indices) / total)
            torch._foreach_sub_(local, shared)
            torch._foreach_mul_(local, -1 / (len(batches) * task.lr))
            torch._foreach_sub_(local, control)
            torch._foreach_add_(own, local)
            torch._foreach_add_(changes, local)
        return changes

    def train_cohort(pool: ThreadPoolExecutor, cohort: list[int]) -> None:
        train = partial(train_clients, total=sum(len(clients.epoch(client)) for client in cohort))
        for changes in list(
            pool.map(train, lanes, [cohort[first::lane_count] for first in range(lane_count)])
        ):
            torch._foreach_add_(control, changes, alpha=1 / population)

    return torch_loop.time_lanes(task, shared, lanes, train_cohort)


def variants(task: Task) -> Variants:
    lanes = min(cores(), task.cohort_size) if task.device == "cpu" else 1
    return {
        name: partial(run, layout=layout, lane_count=lanes)
        for name, layout in torch_setup.layouts_for(task).items()
    }
