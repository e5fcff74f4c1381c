"""A rival's own process: `tune RIVAL TASK`, or `time RIVAL TASK [--variant NAME]`.

The answer to TASK.json is written to TASK.answer, since the frameworks print what they like.
"""

import argparse
import importlib
import json
import math
import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np

from rivals import RIVALS
from rivals.task import Task, Variants, cores

TRIAL_ROUNDS = 3
# A shared CPU's speed drifts by more than most settings differ, so there they take several turns.
TRIAL_TURNS = {"cpu": 4, "cuda": 1}


def tune(variants: Variants, task: Task, answer: Path) -> None:
    """Writes each variant's best seconds on a short trial, as it goes, since it may run out of time."""
    seconds: dict[str, float | None] = dict.fromkeys(variants) if len(variants) > 1 else {}
    answer.write_text(json.dumps(seconds))
    # On a CPU, a client for each core costs in proportion what a whole cohort does.
    cohort = task.cohorts[0][: max(2, cores())] if task.device == "cpu" else task.cohorts[0]
    trial = replace(task, cohorts=[cohort] * TRIAL_ROUNDS)
    for name in list(seconds) * TRIAL_TURNS[task.device]:
        try:
            seconds[name] = min(seconds[name] or math.inf, *variants[name](trial).seconds)
        except Exception:
            traceback.print_exc()
        answer.write_text(json.dumps(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["tune", "time"])
    parser.add_argument("rival", choices=RIVALS)
    parser.add_argument("task", type=Path)
    parser.add_argument("--variant", help="by default, the first")
    options = parser.parse_args()
    task, answer = Task.load(options.task), options.task.with_suffix(".answer")
    variants: Variants = importlib.import_module(f"rivals.{RIVALS[options.rival].module}").variants(task)
    if options.action == "tune":
        tune(variants, task, answer)
        return
    variant = options.variant or next(iter(variants))
    outcome = variants[variant](task)
    if not all(np.isfinite(tensor).all() for tensor in outcome.tensors.values()):
        raise SystemExit("it diverged, so its time means nothing")
    answer.write_text(
        json.dumps({"variant": variant, "seconds": outcome.seconds, "peak_bytes": outcome.peak_bytes})
    )


if __name__ == "__main__":
    main()
