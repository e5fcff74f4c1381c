"""A rival's own process: `tune RIVAL TASK [--seconds MOST]`, or `time RIVAL TASK [--variant NAME]`.

The answer to TASK.json is written to TASK.answer, since the frameworks print what they like.
"""

import argparse
import importlib
import json
import math
import time
import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np

from rivals import OTHER_RIVALS, RIVALS
from rivals.task import Task, Variants

TRIAL_ROUNDS = 3
# A shared CPU's speed drifts by more than most settings differ, so there they take several turns.
TRIAL_TURNS = {"cpu": 4, "cuda": 1}
HOPELESS = 1.5  # A setting this many times as slow as the best takes no more turns.


def tune(variants: Variants, task: Task, answer: Path, most_seconds: float) -> None:
    """Adds the best seconds of each variant that the answer lacks, as it goes, since it may be cut short."""
    earlier = json.loads(answer.read_text())
    seconds: dict[str, float | None] = {name: earlier.get(name) for name in variants if len(variants) > 1}
    answer.write_text(json.dumps(seconds))
    trial, began = replace(task, cohorts=task.cohorts * TRIAL_ROUNDS), time.monotonic()
    names = [name for name in seconds if seconds[name] is None]
    for _ in range(TRIAL_TURNS[task.device]):
        for name in names:
            try:
                seconds[name] = min(seconds[name] or math.inf, *variants[name](trial).seconds)
            except Exception:
                traceback.print_exc()
            answer.write_text(json.dumps(seconds))
            if any(seconds.values()) and time.monotonic() - began > most_seconds:
                return
        best = min(filter(None, seconds.values()), default=0)
        names = [name for name in names if (seconds[name] or math.inf) < HOPELESS * best]
        if len(names) < 2:
            return


def main() -> None:
    rivals = RIVALS | OTHER_RIVALS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["tune", "time"])
    parser.add_argument("rival", choices=rivals)
    parser.add_argument("task", type=Path)
    parser.add_argument("--variant", help="by default, the first")
    parser.add_argument("--seconds", type=float, default=math.inf, help="after which no more are tried")
    options = parser.parse_args()
    task, answer = Task.load(options.task), options.task.with_suffix(".answer")
    variants: Variants = importlib.import_module(f"rivals.{rivals[options.rival].module}").variants(task)
    if options.action == "tune":
        tune(variants, task, answer, options.seconds)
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
