"""What one run of the benchmark measured, and its JSON file."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from floor import Floor
from rivals import RIVALS
from workloads import ALL_WORKLOADS

COVEY = "Covey"
COVEY_BF16 = "Covey, bf16"
COVEY_UNTUNED = "Covey, untuned"
COVEYS = (COVEY, COVEY_BF16, COVEY_UNTUNED)


def place(name: str, order: list[str]) -> int:
    return order.index(name) if name in order else len(order)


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
    floors: list[Floor] = field(default_factory=list)  # measured beside each of Covey's turns
    gaps: list[str] = field(default_factory=list)  # what else should have been measured

    @property
    def is_rival(self) -> bool:
        return self.contestant not in COVEYS

    @property
    def best_variant(self) -> str | None:
        tried = {variant: seconds for variant, seconds in self.trials.items() if seconds is not None}
        return min(tried, key=tried.__getitem__, default=None)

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
    entries: list[Entry] = field(default_factory=list)
    cohorts: list[str] = field(default_factory=list)  # the clients that Covey drew for each round

    def put(self, entry: Entry) -> None:
        order = [*COVEYS, *(rival.title for rival in RIVALS.values())]
        others = [other for other in self.entries if other.contestant != entry.contestant]
        self.entries = sorted([*others, entry], key=lambda each: place(each.contestant, order))

    @property
    def floors(self) -> list[Floor]:
        return self.covey.floors if self.covey else []

    @property
    def floor_seconds(self) -> float | None:
        return statistics.median(floor.seconds for floor in self.floors) if self.floors else None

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
    versions: dict[str, str]
    rehearsal: bool = False

    @property
    def title(self) -> str:
        title = self.name if self.device == "cuda" else f"{self.cores} cores of {self.name}"
        return f"{title}: A REHEARSAL, whose figures mean nothing" if self.rehearsal else title


@dataclass
class Results:
    machine: Machine
    contests: list[Contest]

    def admit(self, contest: Contest) -> Contest:
        """Gives the earlier contest of that workload if it was as long, and otherwise adds this one."""
        for earlier in self.contests:
            if (earlier.workload, earlier.rounds) == (contest.workload, contest.rounds):
                return earlier
        others = [other for other in self.contests if other.workload != contest.workload]
        self.contests = sorted([*others, contest], key=lambda each: place(each.workload, list(ALL_WORKLOADS)))
        return contest

    def save(self, path: Path) -> None:
        """A kill leaves the old file or the new one."""
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n")
        draft.replace(path)

    @staticmethod
    def load(path: Path) -> "Results":
        def entry_of(fields: dict[str, Any]) -> Entry:
            return Entry(**{**fields, "floors": [Floor(**floor) for floor in fields["floors"]]})

        fields = json.loads(path.read_text())
        contests = [
            Contest(**{**contest, "entries": list(map(entry_of, contest["entries"]))})
            for contest in fields["contests"]
        ]
        return Results(Machine(**fields["machine"]), contests)
