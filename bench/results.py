"""What one run of the benchmark measured, and its JSON file."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

COVEY = "Covey"
COVEY_BF16 = "Covey, bf16"


@dataclass
class Entry:
    """One contestant on one workload."""

    contestant: str
    status: Literal["measured", "skipped", "failed"] = "measured"
    note: str = ""  # the settings that were timed, or why none were
    seconds: list[float] = field(default_factory=list)  # of each timed round, over all turns
    process_seconds: list[float] = field(default_factory=list)  # of each turn
    peak_bytes: int = 0
    trials: dict[str, float | None] = field(default_factory=dict)  # each variant's seconds, if it finished

    @property
    def is_rival(self) -> bool:
        return self.contestant not in (COVEY, COVEY_BF16)

    @property
    def best_variant(self) -> str | None:
        tried = {variant: seconds for variant, seconds in self.trials.items() if seconds is not None}
        return min(tried, key=tried.__getitem__, default=None)

    @property
    def untried(self) -> list[str]:
        return [variant for variant, seconds in self.trials.items() if seconds is None]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def spread(self) -> tuple[float, float]:
        """The quartiles, or the range where the rounds are too few for those."""
        if len(self.seconds) < 5:
            return min(self.seconds), max(self.seconds)
        low, _, high = statistics.quantiles(self.seconds, n=4, method="inclusive")
        return low, high


@dataclass
class Contest:
    workload: str
    evaluates: bool
    rounds: int  # in each process
    entries: list[Entry]
    operations: float = 0  # of a round, counted densely
    compulsory_bytes: float = 0

    @property
    def measured(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.status == "measured" and entry.seconds]

    @property
    def covey(self) -> Entry | None:
        return next((entry for entry in self.measured if entry.contestant == COVEY), None)

    @property
    def fastest_rival(self) -> Entry | None:
        rivals = (entry for entry in self.measured if entry.is_rival)
        return min(rivals, key=lambda entry: entry.median, default=None)


@dataclass
class Machine:
    device: str
    name: str
    cores: int
    operations_per_second: float
    bytes_per_second: float
    versions: dict[str, str]

    @property
    def title(self) -> str:
        return self.name if self.device == "cuda" else f"{self.cores} cores of {self.name}"

    def floor_seconds(self, contest: Contest) -> float:
        return max(
            contest.operations / self.operations_per_second, contest.compulsory_bytes / self.bytes_per_second
        )


@dataclass
class Results:
    machine: Machine
    contests: list[Contest]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        fields = json.loads(path.read_text())
        contests = [
            Contest(**{**contest, "entries": [Entry(**entry) for entry in contest["entries"]]})
            for contest in fields["contests"]
        ]
        return Results(Machine(**fields["machine"]), contests)
