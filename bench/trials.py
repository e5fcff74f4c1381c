"""Chooses a rival's settings on short trials, which are kept, since they take longer than the timing."""

import hashlib
import json
import sys
from dataclasses import asdict
from pathlib import Path

from inputs import Inputs
from results import Machine
from rival_run import RivalError, cache_folder, launch
from rivals import Rival

Trials = dict[str, float | None]


def kept_at(rival: Rival, inputs: Inputs, machine: Machine) -> Path:
    """Named after all that a trial depends on. On a CPU, workloads that differ only in cohort share one."""
    workload, trial, bench = inputs.workload, inputs.trial, Path(__file__).parent
    sizes = [trial.model, trial.shape, trial.classes, trial.batch, trial.cohort_size, workload.examples]
    # A GPU's trial is a whole round, and uneven clients favour smaller chunks.
    uneven = workload.real and trial.device != "cpu"
    digest = hashlib.sha256(json.dumps([asdict(machine), sizes, uneven]).encode())
    for source in (bench / "torch_models.py", *sorted(bench.glob("rivals/*.py"))):
        digest.update(source.read_bytes())
    return cache_folder() / "trials" / f"{rival.name}-{digest.hexdigest()[:16]}.json"


def tune_rival(rival: Rival, inputs: Inputs, machine: Machine, most_seconds: float | None) -> Trials:
    """Each variant's seconds, or None if it failed or was not reached. A later call tries those again."""
    kept = kept_at(rival, inputs, machine)
    trials: Trials = json.loads(kept.read_text()) if kept.exists() else {}
    if kept.exists() and None not in trials.values():
        return trials

    task = inputs.trial.save(inputs.folder / f"tune-{rival.name}.json")
    answer = task.with_suffix(".answer")
    answer.write_text(json.dumps(trials))
    limit = () if most_seconds is None else ("--seconds", str(most_seconds))
    try:
        printed = launch(inputs, "tune", rival.name, task, *limit)
        if "Traceback" in printed:
            print(printed[-3000:], file=sys.stderr)
    except RivalError as error:
        if not json.loads(answer.read_text()):
            raise
        print(f"{rival.title} did not finish its trials: {error}", file=sys.stderr)
    kept.parent.mkdir(parents=True, exist_ok=True)
    kept.write_text(answer.read_text())
    return dict(json.loads(kept.read_text()))
