"""Measures what a run costs beside its training: start-up, memory over many rounds, and a huge population."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from covey_run import DEFAULT_EXECUTABLE, run_covey


def write_job(folder: Path, model: str, shape: list[int], clients: int, rounds: int, cohort: int) -> Path:
    synthetic = {"shape": shape, "clients": clients, "examples": 5, "test": 0}
    job = {"rounds": rounds, "cohort": cohort, "model": model, "data": {"synthetic": synthetic}}
    (folder / "job.yaml").write_text(json.dumps(job))
    return folder / "job.yaml"


def seconds_to_first_round(executable: Path, job: Path, device: str) -> float:
    """From starting the process until its first round has ended."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        command = [str(executable), "run", str(job), "--out", folder, "--device", device]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            times = [time.perf_counter() for line in process.stderr or () if line.startswith("round 1/")]
        return times[0] - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--covey", type=Path, default=DEFAULT_EXECUTABLE, help="the executable")
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, whose figures mean nothing")
    options = parser.parse_args()
    flags = ("--device", options.device)
    repeats, side, cohort, divisor = (1, 4, 2, 10000) if options.rehearse else (7, 28, 100, 1)
    if options.rehearse:
        print("A REHEARSAL: these are not the sizes that the lines name.")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job = write_job(folder, "fedavg-cnn", [1, side, side], 1000, 1, 2)
        start = statistics.median(
            seconds_to_first_round(options.covey, job, options.device) for _ in range(repeats)
        )
        print(f"fedavg-cnn, from launch to the end of round 1: {start * 1e3:.0f} ms")

        for rounds in (1000, 10000, 100000):
            run = run_covey(
                options.covey, write_job(folder, "logistic", [64], 1000, rounds // divisor or 1, 10), *flags
            )
            peak = run.device["peak_memory_bytes"] / 2**20
            print(f"logistic, peak memory after {rounds:,} rounds: {peak:.1f} MiB")

        for model, rounds in (("logistic", 3000), ("mlp", 300)):
            job = write_job(folder, model, [64], 1000, rounds // divisor or 1, cohort)
            times: dict[int, list[float]] = {1000: [], 1000000: []}
            # In turns, so that a change in the machine's speed falls on both.
            for clients in list(times) * repeats:
                run = run_covey(options.covey, job, "--clients", str(clients), *flags)
                times[clients].append(run.summary["seconds_per_round"] * 1e3)
            for clients, found in times.items():
                spread = f"{statistics.median(found):.3f} ({min(found):.3f} to {max(found):.3f})"
                print(f"{model}, 100 of {clients:,} clients: {spread} ms a round")


if __name__ == "__main__":
    main()
