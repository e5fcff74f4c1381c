"""The PyTorch loop with a client's whole epoch in a CUDA graph, and several such graphs running at once."""

from functools import partial

import torch

from rivals import torch_loop, torch_setup
from rivals.clients import Clients
from rivals.cuda_graph import Graphed
from rivals.task import Outcome, Task, Variants, cores, time_rounds

MOST_STREAMS = 10


def run(
    task: Task,
    layout: torch.memory_format,
    lane_count: int,
    epoch: torch_loop.Epoch = torch_setup.train_epoch,
) -> Outcome:
    torch_setup.configure(cores())
    clients = Clients(task)
    shared, lanes = torch_loop.make_lanes(task, layout, lane_count, epoch)
    graphs = [Graphed(lane.train) for lane in lanes]
    streams = [torch.cuda.Stream() for _ in lanes]  # type: ignore[no-untyped-call]
    # Padded to whole batches, so that few graphs are needed. No round pays for an upload or a capture.
    rounds = [
        [
            (
                turn % lane_count,
                torch_setup.upload(client.indices.ravel(), task.device),
                float(client.shares[0]),
            )
            for turn, client in enumerate(clients.chunks(cohort, 1))
        ]
        for cohort in task.cohorts
    ]
    shapes = {(at, indices.shape): indices for turns in rounds for at, indices, _ in turns}
    for (at, _), indices in shapes.items():
        graphs[at](indices)
    torch.cuda.synchronize()

    def run_round(turns: list[tuple[int, torch.Tensor, float]]) -> None:
        for at, indices, share in turns:
            with torch.cuda.stream(streams[at]):
                lanes[at].add(graphs[at](indices), share)
        torch.cuda.synchronize()
        torch_loop.combine(shared, lanes)
        torch.cuda.synchronize()

    seconds = time_rounds(rounds, run_round)
    weights = torch_setup.named_arrays(lanes[0].model, shared)
    return Outcome(seconds, torch_setup.peak_bytes(task.device), weights)


def variants(task: Task) -> Variants:
    return {
        name + (f", {count} streams" if count > 1 else ""): partial(run, layout=layout, lane_count=count)
        for name, layout in torch_setup.LAYOUTS.items()
        for count in sorted({1, min(MOST_STREAMS, task.cohort_size)}, reverse=True)
    }
