"""Flower's simulation of a Federation, on one actor for each core, with the FedAvg of the app's own form."""

import importlib
import sys
from typing import Any

from rivals.flower_ray import POLL_SECONDS, simulate

# isort: split
import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerAppComponents, ServerConfig, strategy
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

from rivals.scripted import Federation, end_round
from rivals.task import cores


def message_server(federation: Federation) -> Any:
    def after_round(number: int, arrays: Any) -> None:
        if number > 0:
            end_round(federation.folder, {name: array.numpy() for name, array in arrays.items()})

    def serve(grid: Any, _context: Any) -> None:
        grid.pull_interval = POLL_SECONDS
        start = ArrayRecord({name: Array(array) for name, array in np.load(federation.start).items()})
        everyone = federation.clients
        FedAvg(fraction_evaluate=0.0, min_train_nodes=everyone, min_available_nodes=everyone).start(
            grid,
            start,
            federation.rounds,
            train_config=ConfigRecord(federation.config),
            evaluate_fn=after_round,
        )

    server = ServerApp()
    server.main()(serve)
    return server


def numpy_client_server(federation: Federation) -> Any:
    start = dict(np.load(federation.start))

    def after_round(number: int, arrays: list[Any], _config: Any) -> None:
        if number > 0:
            end_round(federation.folder, dict(zip(start, arrays, strict=True)))

    fedavg = strategy.FedAvg(
        fraction_evaluate=0.0,
        min_fit_clients=federation.clients,
        min_available_clients=federation.clients,
        initial_parameters=ndarrays_to_parameters(list(start.values())),
        on_fit_config_fn=lambda number: {**federation.config, "server-round": number},
        evaluate_fn=after_round,
    )
    config = ServerConfig(num_rounds=federation.rounds)
    if not federation.is_masked:
        return ServerApp(server_fn=lambda context: ServerAppComponents(strategy=fedavg, config=config))

    def serve_masked(grid: Any, context: Any) -> None:
        grid.pull_interval = POLL_SECONDS
        # As its own example has it, each client masks with only two others, which is its cheapest.
        masked = SecAggPlusWorkflow(num_shares=3, reconstruction_threshold=2)
        DefaultWorkflow(fit_workflow=masked)(grid, LegacyContext(context, config, fedavg))

    server = ServerApp()
    server.main()(serve_masked)
    return server


def main() -> None:
    federation = Federation.load(sys.argv[1])
    script = importlib.import_module(federation.module)
    server = numpy_client_server if hasattr(script, "client_fn") else message_server
    simulate(server(federation), getattr(script, str(federation.app)), federation.clients, actors=cores())


if __name__ == "__main__":
    main()
