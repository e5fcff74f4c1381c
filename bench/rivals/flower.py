"""Flower's simulation on Ray, with its own FedAvg. Each actor keeps its model and the data on the device."""

import functools
import os
import time
from typing import Any

from rivals.flower_ray import POLL_SECONDS, simulate

# isort: split
import numpy as np
import torch
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

from rivals import torch_setup
from rivals.clients import Clients
from rivals.task import Outcome, Task, Variants, cores, peak_resident_bytes, time_rounds

MOST_ACTORS_ON_A_GPU = 10  # as pfl-research's comparison has

_resident: list[tuple[torch.nn.Module, torch_setup.Examples, Clients]] = []


def load_once(task: Task, threads: int) -> tuple[torch.nn.Module, torch_setup.Examples, Clients]:
    if not _resident:
        torch_setup.configure(threads)
        layout = torch.channels_last
        _resident.append(
            (torch_setup.load_model(task, layout), torch_setup.Examples(task, layout), Clients(task))
        )
    return _resident[0]


def train_client(task: Task, threads: int, message: Any, _context: Any) -> Any:
    model, examples, clients = load_once(task, threads)
    epoch = clients.epoch(message.content["config"]["client"])
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    torch_setup.train_epoch(model, *examples[torch_setup.upload(epoch, task.device)], task)
    content = {
        "arrays": ArrayRecord(model.state_dict()),
        "metrics": MetricRecord({"num-examples": len(epoch)}),
        "actor": ConfigRecord({"process": os.getpid(), "gpu-bytes": torch.cuda.memory_reserved()}),
    }
    return Message(RecordDict(content), reply_to=message)


def serve(task: Task, actors: int, grid: Any) -> Outcome:
    grid.pull_interval = POLL_SECONDS
    while len(nodes := list(grid.get_node_ids())) < task.cohort_size:
        time.sleep(POLL_SECONDS)
    arrays = ArrayRecord({name: Array(array) for name, array in np.load(task.start).items()})
    gpu_bytes: dict[int, int] = {}

    def train(cohort: list[int]) -> Any:
        contents = (
            RecordDict({"arrays": arrays, "config": ConfigRecord({"client": client})}) for client in cohort
        )
        replies = grid.send_and_receive(
            [Message(content, node, "train") for content, node in zip(contents, nodes, strict=False)]
        )
        for reply in replies:
            if reply.has_error():
                raise RuntimeError(reply.error.reason)
            gpu_bytes[reply.content["actor"]["process"]] = reply.content["actor"]["gpu-bytes"]
        return FedAvg().aggregate_train(1, replies)[0]

    train(task.cohorts[0][:actors])  # The actors start here, outside the rounds.
    seconds = time_rounds(task.cohorts, lambda cohort: arrays.update(train(cohort)))
    peak = sum(gpu_bytes.values()) if task.device == "cuda" else peak_resident_bytes()
    return Outcome(seconds, peak, {name: array.numpy() for name, array in arrays.items()})


def run(task: Task, actors: int) -> Outcome:
    outcomes = []
    threads, gpus = cores() // actors, int(task.device == "cuda")
    server, client = ServerApp(), ClientApp()
    server.main()(lambda grid, _context: outcomes.append(serve(task, actors, grid)))
    client.train()(functools.partial(train_client, task, threads))
    # A node stands for a place in the cohort, and is told which client to be.
    simulate(server, client, task.cohort_size, actors=actors, threads=threads, gpus=gpus)
    return outcomes[0]


def variants(task: Task) -> Variants:
    actors = min(cores(), task.cohort_size, MOST_ACTORS_ON_A_GPU if task.device == "cuda" else cores())
    return {f"channels-last, {actors} actors": functools.partial(run, actors=actors)}
