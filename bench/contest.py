"""Times Covey and its rivals on one workload, in turns."""

import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from covey_run import CoveyError, Run, run_covey
from floor import count_work
from inputs import Inputs
from results import COVEY, COVEY_BF16, Contest, Entry
from rival_run import RivalError, run_rival, tune_rival
from rivals import Rival


@dataclass(frozen=True)
class Referee:
    executable: Path
    inputs: Inputs

    def record(self, entry: Entry, seconds: list[float], process_seconds: float, peak_bytes: int) -> None:
        workload = self.inputs.workload
        entry.seconds += seconds[workload.lengths[self.inputs.task.device].warm_up :]
        entry.process_seconds.append(process_seconds)
        entry.peak_bytes = max(entry.peak_bytes, peak_bytes)
        progress = f"{entry.median * 1e3:,.2f} ms ({entry.note}), {process_seconds:.1f} s in all"
        print(f"{workload.name}: {entry.contestant}: {progress}", file=sys.stderr)

    def time_covey(self, entry: Entry) -> Run | None:
        flags = ("--set", "precision=bf16") if entry.contestant == COVEY_BF16 else ()
        try:
            run = run_covey(self.executable, self.inputs.job, "--device", self.inputs.task.device, *flags)
        except CoveyError as error:
            entry.status, entry.note = "skipped" if flags and error.refused else "failed", str(error)
            return None
        if any(line["dropped"] for line in run.rounds):
            entry.status, entry.note = "failed", "a client diverged, so the time means nothing"
            return None
        entry.note = f"{run.summary['precision']}, {run.device['busy']:.0%} busy"
        evaluates = self.inputs.workload.evaluates
        seconds = [run.seconds_per_evaluation] if evaluates else [line["seconds"] for line in run.rounds]
        self.record(entry, seconds, run.process_seconds, run.device["peak_memory_bytes"])
        return run

    def enter(self, rival: Rival) -> Entry:
        """Tries each of its settings."""
        if obstacle := rival.obstacle(self.inputs.task.device):
            return Entry(rival.title, "skipped", obstacle)
        try:
            entry = Entry(rival.title, trials=tune_rival(rival, self.inputs))
        except RivalError as error:
            return Entry(rival.title, "failed", str(error))
        if entry.trials and entry.best_variant is None:
            entry.status, entry.note = "failed", "none of its settings finished a trial"
        return entry

    def time_rival(self, entry: Entry, rival: Rival, cohorts: list[list[int]]) -> None:
        if entry.status != "measured":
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


def hold_contest(
    executable: Path, inputs: Inputs, rivals: list[Rival], turns: int
) -> tuple[Contest, Run | None]:
    """All take the first turn. Covey and the fastest rival then alternate, since a machine's speed drifts."""
    workload, referee = inputs.workload, Referee(executable, inputs)
    entered = [referee.enter(rival) for rival in rivals]
    covey, bf16 = Entry(COVEY), Entry(COVEY_BF16)
    contest = Contest(workload.name, workload.evaluates, workload.lengths[inputs.task.device].rounds, [covey])
    run = referee.time_covey(covey)
    if run is None:
        return contest, None  # There are no cohorts for the others to train.

    cohorts = [[int(client) for client in line["clients"]] for line in run.rounds]
    examples = workload.test_examples or statistics.mean(line["examples"] for line in run.rounds)
    contest.operations, contest.compulsory_bytes = count_work(workload, examples)
    contest.entries += [bf16, *entered]
    referee.time_covey(bf16)
    for entry, rival in zip(entered, rivals, strict=True):
        referee.time_rival(entry, rival, cohorts)

    for _ in range(1, turns):
        referee.time_covey(covey)
        if fastest := contest.fastest_rival:
            referee.time_rival(fastest, rivals[entered.index(fastest)], cohorts)
    return contest, run
