"""A rival's own process: `tune RIVAL TASK...`, or `time RIVAL TASK [--variant NAME]`.

The answer to TASK.json is written to TASK.answer, since the frameworks print what they like.
"""

import argparse
import importlib
import json
import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np

from rivals import RIVALS
from rivals.task import Task, Variants, cores

TRIAL_ROUNDS = 3


def tune(variants: Variants, task: Task) -> dict[str, float | None]:
    """Each variant's best seconds on a short trial, or None if it failed."""
    if len(variants) == 1:
        return {}
    # On a CPU, a client for each core costs in proportion what a whole cohort does.
    cohort = task.cohorts[0][: max(2, cores())] if task.device == "cpu" else task.cohorts[0]
    trial = replace(task, cohorts=[cohort] * TRIAL_ROUNDS)
    seconds: dict[str, float | None] = {}
    for name, run in variants.items():
        try:
            seconds[name] = min(run(trial).seconds)
        except Exception:
            traceback.print_exc()
            seconds[name] = None
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["tune", "time"])
    parser.add_argument("rival", choices=RIVALS)
    parser.add_argument("tasks", type=Path, nargs="+")
    parser.add_argument("--variant", help="by default, the first")
    options = parser.parse_args()
    module = importlib.import_module(f"rivals.{RIVALS[options.rival].module}")

    for path in options.tasks:
        task = Task.load(path)
        variants: Variants = module.variants(task)
        if options.action == "tune":
            path.with_suffix(".answer").write_text(json.dumps(tune(variants, task)))
            continue
        variant = options.variant or next(iter(variants))
        outcome = variants[variant](task)
        if not all(np.isfinite(tensor).all() for tensor in outcome.tensors.values()):
            raise SystemExit("it diverged, so its time means nothing")
        answer = {"variant": variant, "seconds": outcome.seconds, "peak_bytes": outcome.peak_bytes}
        path.with_suffix(".answer").write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
