"""Times Covey and a PyTorch loop on the same clients and the same device, and prints a table."""

import argparse
import statistics
import tempfile
from pathlib import Path

import torch

import rivals
import workloads
from covey_run import DEFAULT_EXECUTABLE, run_covey

# The rounds timed, by device and cohort. One more comes first, as a warm-up, and is left out.
# On a GPU, Covey runs longer than PyTorch does, so that its busy share is that of a steady run.
ROUNDS = {("cpu", 2): 40, ("cpu", 100): 3, ("cuda", 2): 100, ("cuda", 100): 8}
LONGER_ON_GPU = 30


def spread(seconds: list[float]) -> str:
    low, middle, high = (1e3 * value for value in statistics.quantiles(seconds, n=4, method="inclusive"))
    digits = 0 if middle >= 100 else 2
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def compare(workload: workloads.Workload, executable: Path, device: str) -> tuple[str, str]:
    """Returns a row of the table, and a description of Covey's device."""
    rounds = 1 + ROUNDS[device, workload.cohort]
    job = workload.write_job(rounds * (LONGER_ON_GPU if device == "cuda" else 1))
    run = run_covey(executable, job, "--device", device)
    cohorts = [line["clients"] for line in run.rounds[:rounds]]
    ours = [line["seconds"] for line in run.rounds[1:rounds]]
    cells = [workload.name, spread(ours), f"{run.device['busy']:.0%}"]
    for channels_last in (False, True):
        theirs = rivals.pytorch_loop(workload, cohorts, device, channels_last)[1:]
        cells += [spread(theirs), f"{statistics.median(theirs) / statistics.median(ours):.2f}x"]
    return "| " + " | ".join(cells) + " |", f"{run.device['name']}, {run.summary['precision']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--covey", type=Path, default=DEFAULT_EXECUTABLE, help="the executable")
    parser.add_argument(
        "--mnist", type=Path, help="a folder with MNIST and train-writers.npy, for the real writers"
    )
    options = parser.parse_args()

    print("Milliseconds a round: median (quartiles)\n")
    print("| Workload | Covey | Busy | PyTorch loop | Speed-up | Channels-last loop | Speed-up |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for workload in workloads.prepare(Path(folder), options.mnist):
            row, device = compare(workload, options.covey, options.device)
            print(row, flush=True)
    print(f"\n{device}; PyTorch {torch.__version__} with {torch.get_num_threads()} threads")


if __name__ == "__main__":
    main()
