"""Times Covey and its rivals on one workload, in turns."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from covey_run import CoveyError, run_covey
from floor import measure_floor
from inputs import Inputs
from results import COVEY, COVEY_BF16, COVEY_UNTUNED, Contest, Entry, Machine
from rival_run import RivalError, run_rival
from rivals import Rival
from trials import tune_rival


@dataclass(frozen=True)
class Field:
    """Who takes part."""

    coveys: tuple[str, ...]  # of the titles in results.py
    rivals: list[Rival]
    turns: int
    trial_seconds: float | None = None


@dataclass(frozen=True)
class Referee:
    executable: Path
    machine: Machine
    inputs: Inputs
    contest: Contest

    def record(self, entry: Entry, seconds: list[float], process_seconds: float, peak_bytes: int) -> None:
        workload = self.inputs.workload
        entry.seconds += seconds[workload.lengths[self.inputs.device].warm_up :]
        entry.process_seconds.append(process_seconds)
        entry.peak_bytes = max(entry.peak_bytes, peak_bytes)
        progress = f"{entry.median * 1e3:,.2f} ms ({entry.note}), {process_seconds:.1f} s in all"
        print(f"{workload.name}: {entry.contestant}: {progress}", file=sys.stderr)

    def time_covey(self, entry: Entry) -> None:
        if entry.status != "measured":
            return
        workload, job, device = self.inputs.workload, self.inputs.job, self.inputs.device
        flags = ("--set", "precision=bf16") if entry.contestant == COVEY_BF16 else ()
        settings = {"COVEY_TUNING": "none"} if entry.contestant == COVEY_UNTUNED else {}
        try:
            run = run_covey(self.executable, job, "--device", device, *flags, settings=settings)
        except CoveyError as error:
            entry.status, entry.note = "skipped" if flags and error.refused else "failed", str(error)
            return
        if any(line["dropped"] for line in run.rounds):
            entry.status, entry.note = "failed", "a client diverged, so the time means nothing"
            return
        entry.note = f"{run.summary['precision']}, {run.device['busy']:.0%} busy"
        seconds = (
            [run.seconds_per_evaluation] if workload.evaluates else [line["seconds"] for line in run.rounds]
        )
        self.record(entry, seconds, run.process_seconds, run.device["peak_memory_bytes"])
        self.contest.cohorts = [" ".join(map(str, line["clients"])) for line in run.rounds]
        if entry.contestant == COVEY:
            timed = run.rounds[workload.lengths[device].warm_up :]
            self.add_floor(
                entry, workload.test_examples or statistics.mean(line["examples"] for line in timed)
            )

    def add_floor(self, entry: Entry, examples: float) -> None:
        inputs = self.inputs
        try:
            entry.floors.append(
                measure_floor(self.executable, inputs.job, inputs.device, inputs.workload.evaluates, examples)
            )
        except CoveyError as error:
            entry.gaps.append(f"no floor: {error}")

    def enter(self, rival: Rival, trial_seconds: float | None) -> Entry:
        """Tries each of its settings."""
        if obstacle := rival.obstacle(self.inputs.task.device):
            return Entry(rival.title, "skipped", obstacle)
        if self.inputs.workload.by_position and not rival.takes_positions:
            return Entry(rival.title, "skipped", "written only for one label to an example")
        if self.inputs.workload.model.endswith("lstm") and not rival.takes_lstm:
            return Entry(rival.title, "skipped", "it does not take PyTorch's fused LSTM")
        try:
            entry = Entry(rival.title, trials=tune_rival(rival, self.inputs, self.machine, trial_seconds))
        except RivalError as error:
            return Entry(rival.title, "failed", str(error))
        entry.gaps = [
            f"no trial of {variant}" for variant, seconds in entry.trials.items() if seconds is None
        ]
        if entry.trials and entry.best_variant is None:
            entry.status, entry.note = "failed", "none of its settings finished a trial"
        return entry

    def time_rival(self, entry: Entry, rival: Rival) -> None:
        if entry.status != "measured":
            return
        cohorts = [list(map(int, cohort.split())) for cohort in self.contest.cohorts]
        if not cohorts:
            entry.status, entry.note = "skipped", "it trains Covey's cohorts, and Covey has not run"
            return
        try:
            run = run_rival(rival, self.inputs, cohorts, entry.best_variant)
        except RivalError as error:
            entry.status, entry.note = "failed", str(error)
            return
        entry.note = run.variant
        # Covey gives only the mean of a process's evaluations. A rival's first may hold its warm-up.
        seconds = [statistics.median(run.seconds)] if self.inputs.workload.evaluates else run.seconds
        self.record(entry, seconds, run.process_seconds, run.peak_bytes)


def hold_contest(referee: Referee, field: Field, save: Callable[[], None]) -> list[Entry]:
    """All take the first turn. Covey and the fastest rival then alternate, since a machine's speed drifts.

    Returns the new entries. Each replaces its namesake in the contest, and is saved, as soon as it has run.
    """

    def publish(entry: Entry) -> None:
        referee.contest.put(entry)
        save()

    coveys = [Entry(title) for title in field.coveys]
    rivals = [rival for rival in field.rivals if rival.evaluates == referee.contest.evaluates]
    entered = [referee.enter(rival, field.trial_seconds) for rival in rivals]
    for entry in coveys:
        referee.time_covey(entry)
        publish(entry)
    for entry, rival in zip(entered, rivals, strict=True):
        referee.time_rival(entry, rival)
        publish(entry)

    for _ in range(1, field.turns):
        for entry in coveys[:1]:
            referee.time_covey(entry)
        if (fastest := referee.contest.fastest_rival) and fastest in entered:
            referee.time_rival(fastest, rivals[entered.index(fastest)])
        save()
    return coveys + entered
