"""pfl-research's own FederatedAveraging and SimulatedBackend, in one process, with the data on the device."""

import itertools
import os
import time
from functools import partial
from typing import Any

import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data.dataset import Dataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.hyperparam import NNTrainHyperParams
from pfl.metrics import Metrics
from pfl.model.pytorch import PyTorchModel
from torch import Tensor, nn

from rivals import torch_setup
from rivals.clients import Clients
from rivals.task import Outcome, Task, Variants, cores


class WithLoss(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        return torch_setup.loss(self.network(images), labels)

    def metrics(self, images: Tensor, labels: Tensor) -> dict[str, Any]:
        """pfl scores every client of round 1. That is not the work being timed."""
        return {}


class Stopwatch(TrainingProcessCallback):  # type: ignore[misc]
    def __init__(self, device: str) -> None:
        self._device = device
        self.times = [time.perf_counter()]

    def after_central_iteration(self, *_: Any, **__: Any) -> tuple[bool, Any]:
        torch_setup.wait_for(self._device)
        self.times.append(time.perf_counter())
        return False, Metrics()


def run(task: Task, layout: torch.memory_format) -> Outcome:
    os.environ["PFL_PYTORCH_DEVICE"] = task.device
    torch_setup.configure(cores())
    clients, examples = Clients(task), torch_setup.Examples(task, layout)
    network = torch_setup.load_model(task, layout)
    trained = list(torch_setup.trained(network).values())
    model = PyTorchModel(WithLoss(network), torch.optim.SGD, torch.optim.SGD(trained, lr=1.0))

    def dataset_of(client: int) -> Any:
        return Dataset(examples[torch_setup.upload(clients.epoch(client), task.device)])

    population = FederatedDataset(dataset_of, partial(next, itertools.chain.from_iterable(task.cohorts)))
    backend = SimulatedBackend(population, None, postprocessors=[WeightByDatapoints()])
    rounds = len(task.cohorts)
    stopwatch = Stopwatch(task.device)
    FederatedAveraging().run(
        NNAlgorithmParams(
            central_num_iterations=rounds,
            evaluation_frequency=rounds,
            train_cohort_size=task.cohort_size,
            val_cohort_size=None,
        ),
        backend,
        model,
        NNTrainHyperParams(local_batch_size=task.batch, local_num_epochs=1, local_learning_rate=task.lr),
        callbacks=[stopwatch],
        send_metrics_to_platform=False,
    )
    seconds = [end - start for start, end in itertools.pairwise(stopwatch.times)]
    weights = torch_setup.named_arrays(network, trained)
    return Outcome(seconds, torch_setup.peak_bytes(task.device), weights)


def variants(task: Task) -> Variants:
    return {name: partial(run, layout=layout) for name, layout in torch_setup.layouts_for(task).items()}
