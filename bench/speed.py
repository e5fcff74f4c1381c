"""Times Covey and its rivals on the same clients and the same device, and writes the table and the chart."""

import argparse
import importlib.metadata
import sys
import tempfile
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch

import floor
from contest import hold_contest
from covey_run import DEFAULT_EXECUTABLE
from inputs import MNIST_FILES, Inputs, made_up_clients, real_writers, write_inputs
from report import write_report
from results import Machine, Results
from rivals import RIVALS, Rival
from rivals.task import cores
from workloads import WORKLOADS

DOCS = Path(__file__).resolve().parents[1] / "docs/bench"


def describe_machine(device: str, rivals: list[Rival]) -> Machine:
    """Covey names the device once it has run."""
    versions = {}
    for package in dict.fromkeys(["torch", *(package for rival in rivals for package in rival.packages)]):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return Machine(device, device, cores(), *floor.measure_rates(device), versions)


def run_benchmark(
    executable: Path, all_inputs: list[Inputs], rivals: list[Rival], turns: int, out: Path
) -> Results:
    device = all_inputs[0].task.device
    results = Results(describe_machine(device, rivals), [])
    out.parent.mkdir(parents=True, exist_ok=True)
    for inputs in all_inputs:
        entrants = [rival for rival in rivals if rival.evaluates == inputs.workload.evaluates]
        contest, run = hold_contest(executable, inputs, entrants, turns)
        results.contests.append(contest)
        if run:
            results.machine.name = run.device["name"]
        # After each workload, so that a run that is cut short keeps what it has.
        results.save(out)
        write_report(out)
    return results


def names_among(known: Collection[str], listed: str) -> list[str]:
    names = list(dict.fromkeys(filter(None, listed.split(","))))
    if unknown := [name for name in names if name not in known]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(known)}")
    return names


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--covey", type=Path, default=DEFAULT_EXECUTABLE, help="the executable")
    parser.add_argument(
        "--mnist", type=Path, help="a folder with MNIST and train-writers.npy, for the real writers"
    )
    for flag, known in (("--workloads", WORKLOADS), ("--rivals", RIVALS)):
        parser.add_argument(
            flag, type=partial(names_among, known), metavar="A,B", help=f"of {', '.join(known)}"
        )
    parser.add_argument(
        "--turns", type=int, default=3, help="processes of Covey and of the fastest rival (3)"
    )
    parser.add_argument(
        "--out", type=Path, help="the JSON file (docs/bench/DEVICE.json); the rest go beside it"
    )
    options = parser.parse_args()
    if not options.covey.is_file():
        parser.error(f"there is no {options.covey}: run make, or give --covey")
    if not options.workloads:
        options.workloads = [
            name for name, workload in WORKLOADS.items() if options.mnist or not workload.real
        ]
    if not options.mnist and any(WORKLOADS[name].real for name in options.workloads):
        parser.error("the real writers need --mnist")
    if options.mnist and (missing := [name for name in MNIST_FILES if not (options.mnist / name).is_file()]):
        parser.error(f"--mnist: {options.mnist} has no {missing[0]}; see 'MNIST by writer' in docs/data.md")
    if options.turns < 1:
        parser.error("--turns must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    out = (options.out or DOCS / options.device).with_suffix(".json")
    rivals = [RIVALS[name] for name in (RIVALS if options.rivals is None else options.rivals)]
    with tempfile.TemporaryDirectory() as folder:
        all_inputs = []
        for workload in map(WORKLOADS.__getitem__, options.workloads):
            train = real_writers(options.mnist) if workload.real else made_up_clients(workload)
            all_inputs.append(write_inputs(Path(folder, workload.name), workload, train, options.device))
        results = run_benchmark(options.covey.resolve(), all_inputs, rivals, options.turns, out)
    print(out.with_suffix(".md").read_text())
    sys.exit(any(entry.status == "failed" for contest in results.contests for entry in contest.entries))


if __name__ == "__main__":
    main()
