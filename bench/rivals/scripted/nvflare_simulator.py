"""NVFlare's simulator on a Federation: FedAvg for a Client API script, ScatterAndGather for an Executor.

Every client has a process, as by default, since with fewer the simulator starts a new one for each task.
"""

# mypy: disable-error-code="import-not-found,misc"

import importlib
import os
import socketserver
import sys
import threading
import time
from typing import Any

import numpy as np
from nvflare import FedJob
from nvflare.apis.dxo import DataKind
from nvflare.app_common.abstract.model import ModelLearnableKey, make_model_learnable
from nvflare.app_common.abstract.model_persistor import ModelPersistor
from nvflare.app_common.aggregators import InTimeAccumulateWeightedAggregator
from nvflare.app_common.shareablegenerators import FullModelShareableGenerator
from nvflare.app_common.workflows.fedavg import FedAvg
from nvflare.app_common.workflows.scatter_and_gather import ScatterAndGather
from nvflare.job_config.script_runner import FrameworkType, ScriptRunner
from nvflare.private.fed.app.simulator.simulator_runner import SimulatorClientRunner, SimulatorRunner

from rivals.scripted import Federation, end_round

POLLS_A_SECOND = 50  # of all clients together, so NVFlare's own interval of 2 s for 100 of them
START_SECONDS = 0.7


class Persistor(ModelPersistor):
    def __init__(self, folder: str) -> None:
        super().__init__()
        self.folder = folder

    def load_model(self, fl_ctx: Any) -> Any:
        return make_model_learnable(dict(np.load(os.path.join(self.folder, "start.npz"))), {})

    def save_model(self, model: Any, fl_ctx: Any) -> None:
        end_round(self.folder, model[ModelLearnableKey.WEIGHTS])


def make_job(federation: Federation) -> Any:
    job = FedJob(name="job")
    job.to_server({"server": {"task_request_interval": federation.clients / POLLS_A_SECOND}})
    # By the module's name, since the server's process has another __main__.
    persistor = importlib.import_module("rivals.scripted.nvflare_simulator").Persistor(federation.folder)
    job.to_server(persistor, id="persistor")
    if federation.app:
        aggregator = InTimeAccumulateWeightedAggregator(expected_data_kind=DataKind.WEIGHT_DIFF)
        job.to_server(aggregator, id="aggregator")
        job.to_server(FullModelShareableGenerator(), id="shareable_generator")
        job.to_server(ScatterAndGather(federation.clients, federation.rounds, persistor_id="persistor"))
        executor = getattr(importlib.import_module(federation.module), federation.app)
        job.to_clients(executor(**federation.config), tasks=["train"])
    else:
        job.to_server(FedAvg(num_clients=federation.clients, num_rounds=federation.rounds))
        framework = FrameworkType.TENSORFLOW if federation.format == "keras_layers" else FrameworkType.NUMPY
        job.to_clients(ScriptRunner(script=federation.script, framework=framework))
    return job


def start_clients_in_turn() -> None:
    """When 100 start at once on a few cores, half miss a limit of 10 s to connect, which has no setting."""
    socketserver.TCPServer.request_queue_size = 1024
    turn, run_client = threading.Lock(), SimulatorClientRunner.run_client_thread

    def run_in_turn(*arguments: Any) -> None:
        with turn:
            time.sleep(START_SECONDS)
        run_client(*arguments)

    SimulatorClientRunner.run_client_thread = run_in_turn


def main() -> None:
    federation = Federation.load(sys.argv[1])
    make_job(federation).export_job(federation.folder)
    start_clients_in_turn()
    # A client whose check takes longer than the usual 5 s drops its result, and the round never ends.
    os.environ["NVFLARE_TASK_CHECK_TIMEOUT"] = "300"
    count = federation.clients
    simulator = SimulatorRunner(
        "job", "workspace", n_clients=count, threads=count, max_clients=count, log_config="ERROR"
    )
    sys.exit(simulator.run())


if __name__ == "__main__":
    main()
