"""Runs a stage's steps within their limits, and goes on whatever becomes of one."""

import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gpu_check import processes
from gpu_check.archive import Archive
from gpu_check.outcomes import Outcome, Status
from gpu_check.rig import Rig
from gpu_check.step import Failed, OutOfTime, Shell, Skipped, Step

# After this many, the rest of a group would most likely only use up the stage's time.
MOST_HANGS = 2
SHOWN_LINES = 6


@dataclass(frozen=True)
class Runner:
    rig: Rig
    patience: float  # multiplies every limit
    is_left_out: Callable[[Step], bool]

    def _mark(self, step: Step) -> Path:
        """If the step passed when it last ran, this names the build."""
        return self.rig.work / "passed" / step.name

    def has_passed(self, step: Step) -> bool:
        mark = self._mark(step)
        return mark.exists() and (step.once or mark.read_text() == self.rig.build)

    def with_needs(self, steps: list[Step]) -> list[Step]:
        def unfolded(step: Step) -> Iterator[Step]:
            for need in step.needs:
                if not self.is_left_out(need):
                    yield from (each for each in unfolded(need) if not self.has_passed(each))
            yield step

        return list({each.name: each for step in steps for each in unfolded(step)}.values())

    def run_stage(self, steps: list[Step], seconds: float, archive: Archive) -> None:
        """The archive is written before each step, so that a kill loses only that one."""
        deadline = time.monotonic() + seconds * self.patience
        steps = self.with_needs(steps)
        outcomes = [Outcome(step.name, "skipped", "the call was stopped before it") for step in steps]
        archive.outcomes += outcomes
        try:
            for step, outcome in zip(steps, outcomes, strict=True):
                hangs = sum(each.status == "hung" and each.group == step.group for each in outcomes)
                if time.monotonic() >= deadline:
                    outcome.detail = "the stage's time ran out"
                elif hangs >= MOST_HANGS:
                    outcome.detail = f"{hangs} like it hung"
                else:
                    outcome.status, outcome.detail = "failed", "the call was stopped during it"
                    archive.write()
                    self._run_step(step, deadline, outcome, archive.log_of(step.name))
        finally:
            archive.write()

    def _run_step(self, step: Step, stage_deadline: float, outcome: Outcome, log_path: Path) -> None:
        began, mark = time.monotonic(), self._mark(step)
        deadline = min(began + step.seconds * self.patience, stage_deadline)
        mark.unlink(missing_ok=True)
        with (
            log_path.open("ab", buffering=0) as log,
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        ):
            shell = Shell(self.rig, deadline, log, Path(scratch))
            shell.note(self.rig.title)
            try:
                outcome.status, outcome.detail = attempt(step, shell, deadline == stage_deadline)
            finally:
                processes.end_all(shell.started)
                outcome.seconds = time.monotonic() - began
        print(f"{step.name}: {outcome.status} in {outcome.seconds:.1f} s", flush=True)
        if outcome.status == "passed":
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.write_text(self.rig.build)
        elif outcome.status != "skipped":
            print(
                *(f"    {line[:300]}" for line in shell.printed().splitlines()[-SHOWN_LINES:]),
                sep="\n",
                flush=True,
            )


def attempt(step: Step, shell: Shell, is_last_chance: bool) -> tuple[Status, str]:
    try:
        return "passed", step.action(shell) or ""
    except Skipped as reason:
        return "skipped", str(reason)
    except Failed as reason:
        return "failed", str(reason)
    except OutOfTime:
        return (
            ("skipped", "the stage's time ran out during it")
            if is_last_chance
            else ("hung", "killed at its limit")
        )
    except Exception as error:  # Such as output in another form than was expected.
        shell.note(traceback.format_exc())
        return "failed", repr(error)
