"""A PyTorch loop over the clients. On a CPU it can also give each core a client of its own."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor, nn

from rivals import torch_setup
from rivals.clients import Clients
from rivals.task import Array, Outcome, Task, Variants, cores, time_rounds

Epoch = Callable[[nn.Module, Tensor, Tensor, Task], None]


class Lane:
    """A copy of the model that trains one client after another, and sums their weights."""

    def __init__(
        self,
        task: Task,
        layout: torch.memory_format,
        examples: torch_setup.Examples,
        shared: list[Tensor],
        epoch: Epoch,
    ) -> None:
        self._task, self._examples, self._shared, self._epoch = task, examples, shared, epoch
        self.model = torch_setup.load_model(task, layout)
        self._local = [weight.detach() for weight in torch_setup.trained(self.model).values()]
        self.total = [torch.zeros_like(weight) for weight in shared]

    def train(self, indices: Tensor) -> list[Tensor]:
        torch._foreach_copy_(self._local, self._shared)
        self._epoch(self.model, *self._examples[indices], self._task)
        return self._local

    def add(self, weights: list[Tensor], share: float) -> None:
        torch._foreach_add_(self.total, weights, alpha=share)


def make_lanes(
    task: Task, layout: torch.memory_format, count: int, epoch: Epoch
) -> tuple[list[Tensor], list[Lane]]:
    """Returns the global weights too."""
    examples = torch_setup.Examples(task, layout)
    shared = [
        weight.detach() for weight in torch_setup.trained(torch_setup.load_model(task, layout)).values()
    ]
    return shared, [Lane(task, layout, examples, shared, epoch) for _ in range(count)]


def combine(shared: list[Tensor], lanes: list[Lane]) -> None:
    torch._foreach_copy_(shared, lanes[0].total)
    for lane in lanes[1:]:
        torch._foreach_add_(shared, lane.total)
    torch._foreach_zero_([tensor for lane in lanes for tensor in lane.total])


def time_lanes(
    task: Task,
    shared: list[Tensor],
    lanes: list[Lane],
    train_cohort: Callable[[ThreadPoolExecutor, list[int]], None],
) -> Outcome:
    def run_round(cohort: list[int]) -> None:
        train_cohort(pool, cohort)
        combine(shared, lanes)
        torch_setup.wait_for(task.device)

    threads = cores() // len(lanes)
    with ThreadPoolExecutor(len(lanes), initializer=torch_setup.configure, initargs=(threads,)) as pool:
        seconds = time_rounds(task.cohorts, run_round)
    weights = torch_setup.named_arrays(lanes[0].model, shared)
    return Outcome(seconds, torch_setup.peak_bytes(task.device), weights)


def run(
    task: Task, layout: torch.memory_format, lane_count: int, epoch: Epoch = torch_setup.train_epoch
) -> Outcome:
    torch_setup.configure(cores() // lane_count)
    clients = Clients(task)
    shared, lanes = make_lanes(task, layout, lane_count, epoch)
    for lane in lanes:  # So that no round pays for compiling.
        lane.train(torch.zeros(2 * task.batch, dtype=torch.int64, device=task.device))

    def train_clients(lane: Lane, epochs: list[Array], total: int) -> None:
        for indices in epochs:
            lane.add(lane.train(torch_setup.upload(indices, task.device)), len(indices) / total)

    def train_cohort(pool: ThreadPoolExecutor, cohort: list[int]) -> None:
        epochs = sorted(map(clients.epoch, cohort), key=len, reverse=True)
        parts = [epochs[first::lane_count] for first in range(lane_count)]
        train = partial(train_clients, total=sum(map(len, epochs)))
        if lane_count == 1:
            train(lanes[0], epochs)
        else:
            list(pool.map(train, lanes, parts))

    return time_lanes(task, shared, lanes, train_cohort)


def variants(task: Task) -> Variants:
    counts = {min(cores(), task.cohort_size), 1} if task.device == "cpu" else {1}
    return {
        name + (f", {count} clients at once in threads" if count > 1 else ""): partial(
            run, layout=layout, lane_count=count
        )
        for name, layout in torch_setup.layouts_for(task).items()
        for count in sorted(counts, reverse=True)
    }
