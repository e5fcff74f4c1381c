"""What bounds a round: the operations that Covey really does, at the device's peak rate."""

import json
from dataclasses import dataclass
from pathlib import Path

from covey_run import covey_output


@dataclass(frozen=True)
class Floor:
    """Of one moment, since a shared machine's speed drifts."""

    operations: float
    operations_per_second: float

    @property
    def seconds(self) -> float:
        # Bytes are left out: a cache can serve a launch's, and those that must move take far less time.
        return self.operations / self.operations_per_second


def measure_floor(executable: Path, job: Path, device: str, evaluates: bool, examples: float) -> Floor:
    """The profile is of the first round, so it is scaled to the `examples` of a typical one."""
    profile = json.loads(covey_output([executable, "run", job, "--device", device, "--profile", "--json"]))
    work = profile["evaluation" if evaluates else "round"]
    return Floor(work["operations"] * examples / work["examples"], profile["operations_per_second"])
