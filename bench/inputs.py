"""The files of a workload that Covey and its rivals both read. write_inputs.py makes them."""

from dataclasses import dataclass, replace
from pathlib import Path

from rivals.task import Task, cores
from workloads import Workload


@dataclass(frozen=True)
class Inputs:
    workload: Workload
    folder: Path
    device: str  # Covey's

    @property
    def job(self) -> Path:
        return self.folder / "job.yaml"

    @property
    def task_file(self) -> Path:
        """It is written last, so it shows that the rest are there."""
        return self.folder / "task.json"

    @property
    def task(self) -> Task:
        """For a rival, with one cohort to tune on."""
        return Task.load(self.task_file)

    @property
    def tuning_data(self) -> Path:
        """A CPU's evaluators tune on a few examples, in place of the task's."""
        return self.folder / "few.npz"

    @property
    def trial(self) -> Task:
        task = self.task
        if task.device != "cpu":
            return task
        # On a CPU, a client for each core costs in proportion what a whole cohort does.
        cohort = task.cohorts[0][: max(2, cores())]
        return replace(
            task, cohorts=[cohort], data=str(self.tuning_data) if self.workload.evaluates else task.data
        )
