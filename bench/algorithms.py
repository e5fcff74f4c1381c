"""Times a round of SCAFFOLD, built in and as hooks, and of DP-SGD, beside FedAvg and the rivals' own."""

import argparse
import importlib
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from covey_run import DEFAULT_EXECUTABLE, run_covey
from inputs import Inputs
from rival_run import run_rival
from rivals import OTHER_RIVALS
from workloads import ALL_WORKLOADS
from write_inputs import made_up_clients, write_inputs

HOOKS = Path(__file__).resolve().parents[1] / "examples/algorithms/scaffold.py"
SETTINGS = {
    "FedAvg": [],
    "SCAFFOLD": ["algorithm=scaffold"],
    "SCAFFOLD as hooks": [f"algorithm={HOOKS}:Scaffold", "engine=native"],
    "DP-SGD": ["privacy={unit: example, clip: 1, noise_multiplier: 1}"],
}
OPACUS_CLIENTS = (
    10  # It is slow, and its clients share nothing, so a part of the cohort gives the time of all.
)


def time_covey(
    options: argparse.Namespace, inputs: Inputs, settings: list[str], cohorts: list[list[int]]
) -> float:
    """With the time between rounds, so that writing the clients' state to checkpoints counts."""
    flags = [part for setting in (*settings, f"rounds={options.rounds}") for part in ("--set", setting)]
    run = run_covey(
        options.covey,
        inputs.job,
        "--device",
        options.device,
        *flags,
        settings={"COVEY_PYTHON": sys.executable},
    )
    cohorts[:] = [list(map(int, line["clients"])) for line in run.rounds]
    return float(1 / run.summary["rounds_per_second"])


def time_rival(name: str, variant: str, inputs: Inputs, cohorts: list[list[int]]) -> float:
    if name == "opacus-loop":
        seconds = run_rival(OTHER_RIVALS[name], inputs, [cohorts[0][:OPACUS_CLIENTS]] * 2, variant).seconds
        return min(seconds) * len(cohorts[0]) / min(OPACUS_CLIENTS, len(cohorts[0]))
    return statistics.mean(run_rival(OTHER_RIVALS[name], inputs, cohorts, variant).seconds)


def contestants(options: argparse.Namespace, inputs: Inputs) -> dict[str, Callable[[], float]]:
    cohorts: list[list[int]] = []
    found: dict[str, Callable[[], float]] = {
        f"Covey, {name}": partial(time_covey, options, inputs, settings, cohorts)
        for name, settings in SETTINGS.items()
    }
    for name, rival in ({} if options.alone else OTHER_RIVALS).items():
        if obstacle := rival.obstacle(options.device):
            print(f"{rival.title}: {obstacle}", file=sys.stderr)
            continue
        for variant in importlib.import_module(f"rivals.{rival.module}").variants(inputs.task):
            found[f"{rival.title}, {variant}"] = partial(time_rival, name, variant, inputs, cohorts)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--covey", type=Path, default=DEFAULT_EXECUTABLE)
    parser.add_argument("--workloads", default="cifar-50,writers-100")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--turns", type=int, default=3, help="each contestant's, taken in rotation (3)")
    parser.add_argument("--alone", action="store_true", help="leave out the rivals")
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    print("| Workload | Contestant | Seconds a round | Range |\n|---|---|---|---|")
    for name in options.workloads.split(","):
        with tempfile.TemporaryDirectory() as folder:
            workload = ALL_WORKLOADS[name]
            field = contestants(
                options, write_inputs(Path(folder), workload, made_up_clients(workload), options.device)
            )
            turns = [
                {title: contestant() for title, contestant in field.items()} for _ in range(options.turns)
            ]
        for title in field:
            seconds = [turn[title] for turn in turns]
            spread = f"{min(seconds):.3g} to {max(seconds):.3g}"
            print(f"| {name} | {title} | {statistics.median(seconds):.3g} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
