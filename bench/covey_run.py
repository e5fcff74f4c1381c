"""Runs Covey once, and reads back what it measured."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DEFAULT_EXECUTABLE = Path(__file__).resolve().parents[1] / "build/covey"
BAD_USAGE = 2


class CoveyError(RuntimeError):
    def __init__(self, status: int, stderr: str) -> None:
        errors = [line.removeprefix("error: ") for line in stderr.splitlines() if line.startswith("error: ")]
        super().__init__(errors[0] if errors else f"exit status {status}")
        self.refused = status == BAD_USAGE


@dataclass(frozen=True)
class Run:
    summary: dict[str, Any]
    rounds: list[dict[str, Any]]
    process_seconds: float

    @property
    def device(self) -> dict[str, Any]:
        return dict(self.summary["devices"][0])

    @property
    def seconds_per_evaluation(self) -> float:
        """The mean of all the time between rounds, so logs and checkpoints count against Covey too."""
        between = len(self.rounds) / self.summary["rounds_per_second"] - sum(
            line["seconds"] for line in self.rounds
        )
        return float(between / sum("test" in line for line in self.rounds))


def covey_output(command: Sequence[str | Path], settings: Mapping[str, str] | None = None) -> str:
    process = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **(settings or {})})
    if process.returncode != 0:
        raise CoveyError(process.returncode, process.stderr)
    return process.stdout


def run_covey(
    executable: Path, job: Path, *flags: str, ranks: int = 1, settings: Mapping[str, str] | None = None
) -> Run:
    """Of a sweep, gives the first run: the rounds' seconds are shared."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(executable), "run", str(job), "--out", folder, "--quiet", *flags]
        if ranks > 1:
            command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", str(ranks), *command]
        began = time.perf_counter()
        covey_output(command, settings)
        seconds = time.perf_counter() - began
        log = min(Path(folder).rglob("metrics.jsonl"))
        rounds = [json.loads(line) for line in log.read_text().splitlines()]
        return Run(json.loads(log.with_name("summary.json").read_text()), rounds, seconds)
