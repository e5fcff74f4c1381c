"""Starts Flower's simulation with Ray kept off the network. Import this before Flower or Ray."""

import os
import tempfile
from typing import Any

# Flower and Ray read these as they are imported. The last keeps Ray on the loopback address.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

from flwr.simulation import run_simulation
from ray._private.node import Node

POLL_SECONDS = 0.005  # Flower's own 0.1 would be much of a small round


def simulate(server: Any, client: Any, nodes: int, *, actors: int, threads: int = 1, gpus: int = 0) -> None:
    # Even with usage statistics off, Ray's API server asks the clouds' metadata addresses where it runs.
    # No setting stops that, and a simulation does not need the server.
    if not hasattr(Node, "start_api_server"):
        raise RuntimeError("this version of Ray cannot be kept off the network")
    Node.start_api_server = lambda *_, **__: None

    with tempfile.TemporaryDirectory() as scratch:
        settings = {
            "init_args": {
                "address": "local",
                "num_cpus": threads * actors,
                "num_gpus": gpus,
                "_temp_dir": scratch,
            },
            # A little under an even share, which rounding could make one actor too few.
            "client_resources": {"num_cpus": threads, "num_gpus": gpus * 0.99 / actors},
        }
        run_simulation(server, client, nodes, backend_config=settings)
