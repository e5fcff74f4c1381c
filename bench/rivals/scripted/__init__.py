"""Runs one Flower or NVFlare client script under its own framework, and writes Covey's job for the same."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rivals.task import Array

_HERE = Path(__file__).resolve().parent
_SERVERS = {"flower": "flower_simulation", "nvflare": "nvflare_simulator"}
_DEPLOYMENTS = {"flower": "flower_deployment"}


@dataclass(frozen=True)
class Federation:
    """FedAvg, with every client in every round."""

    api: str
    script: str  # a file's absolute path
    folder: str  # which holds start.npz, and takes the results
    clients: int
    rounds: int
    app: str | None = None  # the script's ClientApp or Executor class
    format: str = "auto"
    config: dict[str, Any] = field(default_factory=dict)
    is_masked: bool = False  # by Flower's SecAgg+

    @staticmethod
    def load(path: str) -> "Federation":
        return Federation(**json.loads(Path(path).read_text()))

    @property
    def module(self) -> str:
        return Path(self.script).stem

    @property
    def start(self) -> Path:
        return Path(self.folder, "start.npz")

    def covey_job(self) -> Path:
        trainer = {
            "api": self.api,
            "command": [sys.executable] if self.app else [sys.executable, self.script],
            **({"app": f"{self.module}:{self.app}"} if self.app else {}),
            **({"format": self.format} if self.api == "nvflare" else {}),
            "config": self.config,
            "workdir": str(Path(self.script).parent),
            "gpus_per_client": 0,
        }
        job = {"rounds": self.rounds, "clients": self.clients, "init": self.start.name, "trainer": trainer}
        path = Path(self.folder, "job.yaml")
        path.write_text(json.dumps({**job, "evaluate": {"every": 0}}))
        return path


def end_round(folder: str, tensors: Mapping[str, Array]) -> None:
    """For the framework's server to call with each round's model."""
    with Path(folder, "round-ends").open("a") as file:
        print(time.perf_counter(), file=file)
    with Path(folder, "end.npz").open("wb") as file:
        np.savez(file, allow_pickle=False, **tensors)


def run_in_own_framework(
    federation: Federation, timeout: float, *, deployed: bool = False
) -> tuple[list[float], dict[str, Array]]:
    """The seconds of each round after the first, which includes start-up, and the final weights.

    With `deployed`, the framework's real server and sites run on the loopback address, not its simulator.
    """
    if deployed and federation.api not in _DEPLOYMENTS:
        raise ValueError(f"{federation.api} can only be simulated; deployed=True is for {list(_DEPLOYMENTS)}")
    server = (_DEPLOYMENTS if deployed else _SERVERS)[federation.api]
    folder = Path(federation.folder)
    settings, log, ends = folder / "federation.json", folder / "framework.log", folder / "round-ends"
    settings.write_text(json.dumps(asdict(federation)))
    ends.write_text("")
    paths = [_HERE / "loopback", _HERE.parents[1], Path(federation.script).parent]
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", f"{__name__}.{server}", settings],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        process.wait(timeout)
    finally:
        # Both frameworks fork, and what they forked would outlive a timeout.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    times = [float(line) for line in ends.read_text().split()]
    if process.returncode != 0 or len(times) != federation.rounds:
        raise RuntimeError(
            f"{federation.api} ended with status {process.returncode} after {len(times)} of "
            f"{federation.rounds} rounds:\n{log.read_text()[-4000:]}"
        )
    return [end - began for began, end in itertools.pairwise(times)], dict(np.load(folder / "end.npz"))
