"""Times Covey and its rivals on the same clients and the same device, and writes the table and the chart."""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from contest import Field, Referee, hold_contest
from covey_run import DEFAULT_EXECUTABLE, CoveyError
from inputs import Inputs
from machine import describe_machine
from options import add_names, add_workload_options, chosen_workloads
from report import write_report
from results import COVEY, COVEY_BF16, COVEY_UNTUNED, Contest, Entry, Machine, Results
from rivals import RIVALS
from workloads import Workload

DOCS = Path(__file__).resolve().parents[1] / "docs/bench"


def run_benchmark(
    executable: Path, all_inputs: list[Inputs], field: Field, results: Results, out: Path
) -> list[Entry]:
    """Adds to `results`, and returns the new entries."""

    def save() -> None:
        results.save(out)
        write_report(out)

    out.parent.mkdir(parents=True, exist_ok=True)
    entries = []
    for inputs in all_inputs:
        workload = inputs.workload
        contest = results.admit(
            Contest(workload.name, workload.evaluates, workload.lengths[inputs.device].rounds)
        )
        entries += hold_contest(Referee(executable, results.machine, inputs, contest), field, save)
    return entries


def earlier_results(path: Path, machine: Machine) -> Results:
    try:
        results = Results.load(path)
    except (KeyError, TypeError, ValueError):
        sys.exit(f"error: {path} is not of this version of the benchmark; leave out --merge")
    if (results.machine.title, results.machine.device) != (machine.title, machine.device):
        sys.exit(
            f"error: {path} is of {results.machine.title}, and this is {machine.title}; give another --out"
        )
    results.machine.versions |= machine.versions
    return results


def inputs_in(folder: Path, workload: Workload, options: argparse.Namespace) -> Inputs:
    inputs = Inputs(workload, folder.resolve() / workload.name, options.device)
    if not options.inputs:
        from write_inputs import write_workload  # It imports PyTorch, which takes seconds.

        write_workload(folder, workload, options)
    elif not inputs.task_file.exists():
        sys.exit(f"error: {folder} has no inputs for {workload.name}; bench/write_inputs.py makes them")
    return inputs


def default_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="by default, a GPU if PyTorch sees one")
    parser.add_argument("--covey", type=Path, default=DEFAULT_EXECUTABLE, help="the executable")
    add_workload_options(parser)
    parser.add_argument(
        "--inputs", type=Path, help="a folder that write_inputs.py has filled, with the same flags"
    )
    add_names(parser, "--rivals", RIVALS, "; '' for Covey alone")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--untuned", action="store_true", help="time Covey without what `covey tune` chose")
    which.add_argument(
        "--no-covey", action="store_true", help="time the rivals alone, to --merge with Covey's times"
    )
    parser.add_argument(
        "--turns", type=int, default=3, help="processes of Covey and of the fastest rival (3)"
    )
    parser.add_argument("--trial-seconds", type=float, help="after this long, a rival tries no more settings")
    parser.add_argument(
        "--out", type=Path, help="the JSON file (docs/bench/DEVICE.json); the rest go beside it"
    )
    parser.add_argument(
        "--merge", action="store_true", help="keep what that file has of other workloads and contestants"
    )
    parser.add_argument("--strict", action="store_true", help="exit with 1 for what was skipped, too")
    options = parser.parse_args()
    if not options.covey.is_file():
        parser.error(f"there is no {options.covey}: run make, or give --covey")
    options.workloads = chosen_workloads(parser, options, needs_data=not options.inputs)
    if options.turns < 1:
        parser.error("--turns must be at least 1")
    if options.no_covey and not options.merge:
        parser.error("--no-covey needs --merge, since the rivals train the cohorts that Covey drew")
    if options.rehearse and not options.out:
        parser.error("--rehearse needs --out, since its figures do not belong in the docs")
    options.device = options.device or default_device()
    return options


def main() -> None:
    options = parse_options()
    # So that a rival's processes, which are in a group of their own, are ended too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    executable, out = options.covey.resolve(), (options.out or DOCS / options.device).with_suffix(".json")
    try:
        machine = describe_machine(executable, options.device, options.rehearse)
    except CoveyError as error:
        sys.exit(f"error: {error}")
    results = earlier_results(out, machine) if options.merge and out.exists() else Results(machine, [])
    coveys = () if options.no_covey else (COVEY_UNTUNED,) if options.untuned else (COVEY, COVEY_BF16)
    rivals = [RIVALS[name] for name in (RIVALS if options.rivals is None else options.rivals)]
    field = Field(coveys, rivals, options.turns, options.trial_seconds)
    with tempfile.TemporaryDirectory() as scratch:
        all_inputs = [inputs_in(options.inputs or Path(scratch), each, options) for each in options.workloads]
        entries = run_benchmark(executable, all_inputs, field, results, out)
    if entries:
        print(out.with_suffix(".md").read_text(), flush=True)

    failures = [f"{entry.contestant}: {entry.note}" for entry in entries if entry.status == "failed"]
    skips = [f"{entry.contestant}: {entry.note}" for entry in entries if entry.status == "skipped"]
    skips += [f"{entry.contestant}: {gap}" for entry in entries for gap in entry.gaps]
    if problems := failures + (skips if options.strict else []):
        sys.exit("\n".join(f"error: {problem}" for problem in problems))


if __name__ == "__main__":
    main()
