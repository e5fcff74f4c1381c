"""What a rival's process is asked to do, and what it gives back."""

import json
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

Array = NDArray[Any]
Round = TypeVar("Round")

INFERENCE_BATCHES = {"cpu": (25, 100), "cuda": (2000, 10000)}


@dataclass(frozen=True)
class Task:
    """One epoch of plain SGD and a mean weighted by examples. An evaluator scores once for each cohort."""

    model: str
    shape: tuple[int, ...]
    classes: int
    batch: int
    lr: float
    random: bool  # whether to shuffle, and to apply dropout
    data: str  # an .npz with x, y and client
    start: str  # an .npz of weights, in PyTorch's names and layouts
    device: str
    cohorts: list[list[int]]

    @property
    def cohort_size(self) -> int:
        return len(self.cohorts[0])

    def save(self, path: Path) -> Path:
        path.write_text(json.dumps(asdict(self)))
        return path

    @staticmethod
    def load(path: Path) -> "Task":
        fields = json.loads(path.read_text())
        return Task(**{**fields, "shape": tuple(fields["shape"])})


@dataclass(frozen=True)
class Outcome:
    seconds: list[float]  # of each round
    peak_bytes: int
    tensors: dict[str, Array]  # the final weights as in `Task.start`, or an evaluation's loss and accuracy


# Each is called with a task. A rival that builds on another adds settings by keyword.
Variants = dict[str, Callable[..., Outcome]]


def cores() -> int:
    return len(os.sched_getaffinity(0))


def time_rounds(rounds: Iterable[Round], run_round: Callable[[Round], object]) -> list[float]:
    """`run_round` must wait for its device."""
    seconds = []
    for work in rounds:
        began = time.perf_counter()
        run_round(work)
        seconds.append(time.perf_counter() - began)
    return seconds


def peak_resident_bytes(process: str = "self") -> int:
    """Summed over the process and its descendants. getrusage would count the parent's memory too."""
    try:
        lines = Path("/proc", process, "status").read_text().splitlines()
        children = [
            child
            for path in Path("/proc", process).glob("task/*/children")
            for child in path.read_text().split()
        ]
    except (FileNotFoundError, ProcessLookupError):
        return 0  # It has just ended.
    own = sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))
    return own + sum(map(peak_resident_bytes, children))
