"""Measures the speed targets that need no rival, and prints a table. It needs only the standard library."""

import argparse
import json
import math
import random
import statistics
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from covey_run import DEFAULT_EXECUTABLE, CoveyError, Run, run_covey
from gpu_memory import leaving_free
from table import markdown_table, rounded
from workloads import CIFAR_50, RESNET_10, WRITERS_2, WRITERS_100, Workload, rehearsal_of

TRAINING = (WRITERS_2, WRITERS_100, CIFAR_50, RESNET_10)
SMALL_GPU_BYTES = 2 * 2**30

# What was measured, its result, the target, and whether that was met.
Row = tuple[str, str, str, bool]


@dataclass(frozen=True)
class Bench:
    executable: Path
    device: str
    folder: Path
    rehearsal: bool

    @property
    def on_gpu(self) -> bool:
        return self.device == "cuda"

    def write_noise(self, workload: Workload, count: int) -> dict[str, str]:
        """IDX files. With synthetic data, start-up would read nothing, and seeds could not share a cohort."""
        files = {key: f"{workload.name}-{count}-{key}.idx" for key in "xy"}
        if not (self.folder / files["y"]).exists():
            draws = random.Random(0)
            images = draws.randbytes(count * math.prod(workload.shape))
            labels = bytes(draws.choices(range(workload.classes), k=count))
            for key, sizes, content in (("x", (count, *workload.shape), images), ("y", (count,), labels)):
                header = struct.pack(f">HBB{len(sizes)}I", 0, 8, len(sizes), *sizes)
                (self.folder / files[key]).write_bytes(header + content)
        return files

    def run(self, workload: Workload, rounds: int, *flags: str, ranks: int = 1) -> Run:
        if self.rehearsal:
            # A sweep's many runs leave the stand-in time for only the smallest model.
            workload, rounds = replace(rehearsal_of(workload), model="logistic"), 2
        data: dict[str, Any] = {
            "train": self.write_noise(workload, workload.clients * workload.examples),
            "partition": {"kind": "iid", "clients": workload.clients},
            "classes": workload.classes,
        }
        if workload.test_examples:
            data["test"] = self.write_noise(workload, workload.test_examples)
        local = {"batch": workload.batch, "lr": workload.lr}
        job = {
            "rounds": rounds,
            "cohort": workload.cohort,
            "model": workload.model,
            "data": data,
            "local": local,
        }
        (self.folder / "job.yaml").write_text(json.dumps(job))
        return run_covey(
            self.executable, self.folder / "job.yaml", "--device", self.device, *flags, ranks=ranks
        )

    def in_turns(self, first: Callable[[], Run], second: Callable[[], Run]) -> list[tuple[Run, Run]]:
        return [(first(), second()) for _ in range(3 if self.on_gpu and not self.rehearsal else 1)]


def compared(name: str, pairs: list[tuple[Run, Run]], seconds_of: Callable[[Run], float], most: float) -> Row:
    first, second = (statistics.median(map(seconds_of, runs)) for runs in zip(*pairs, strict=True))
    result = f"{rounded(first * 1e3)} against {rounded(second * 1e3)} ms: {rounded(first / second)}x"
    return name, result, f"{most}x or less", first <= most * second


def seconds_per_round(run: Run) -> float:
    return float(run.summary["seconds_per_round"])


def pfl_benchmark(bench: Bench) -> Iterator[Row]:
    workload = replace(CIFAR_50, test_examples=10000)
    times = sorted(bench.run(workload, 1500, "--set", "evaluate.every=10").process_seconds for _ in range(3))
    name = "cifar-50, 1,500 rounds with 10,000 test images every 10, whole process"
    yield name, f"{times[1]:.2f} s ({times[0]:.2f} to {times[2]:.2f})", "10 s or less", times[1] <= 10


def sweep(bench: Bench) -> Iterator[Row]:
    rounds = 1000 if bench.on_gpu else 3
    flags = ("--sweep", "local.lr=0.005,0.01,0.02,0.05", "--sweep", "seed=0,1,2,3")
    pairs = bench.in_turns(
        lambda: bench.run(WRITERS_2, rounds, *flags), lambda: bench.run(replace(WRITERS_2, cohort=32), rounds)
    )
    name = "16 runs of writers-2 against one of 32 clients"
    yield compared(f"{name}, a round", pairs, seconds_per_round, 1.5)
    yield compared(
        f"The same, whole process of {rounds:,} rounds", pairs, lambda run: run.process_seconds, 1.5
    )


def busy_share(bench: Bench) -> Iterator[Row]:
    lengths = (3000, 300, 500, 300) if bench.on_gpu else (10, 1, 1, 1)
    for workload, rounds in zip(TRAINING, lengths, strict=True):
        busy = bench.run(workload, rounds).device["busy"]
        yield f"{workload.name}, busy share", f"{busy:.1%}", "90% or more", busy >= 0.9


def scaling(bench: Bench) -> Iterator[Row]:
    rounds = 20 if bench.on_gpu else 1
    hundred = replace(WRITERS_100, clients=1000)
    pairs = bench.in_turns(
        lambda: bench.run(replace(hundred, cohort=1000), rounds), lambda: bench.run(hundred, rounds)
    )
    yield compared("A round of 1,000 writers against one of 100", pairs, seconds_per_round, 11)


def two_ranks(bench: Bench) -> Iterator[Row]:
    for workload in (WRITERS_100, CIFAR_50):
        speed_ups = []
        for _ in range(3):
            one, two = (seconds_per_round(bench.run(workload, 3, "-t", "1", ranks=count)) for count in (1, 2))
            speed_ups.append((one / two, one, two))
        least, (ratio, one, two), most = sorted(speed_ups)
        result = f"{rounded(two * 1e3)} against {rounded(one * 1e3)} ms: "
        result += f"{ratio:.2f}x ({least[0]:.2f} to {most[0]:.2f})"
        yield (
            f"A round of {workload.name}, on 2 single-threaded ranks against 1",
            result,
            "1.7x or more",
            ratio >= 1.7,
        )


def small_memory(bench: Bench) -> Iterator[Row]:
    thousand = replace(WRITERS_100, name="writers-1000", clients=1000, cohort=1000)
    with leaving_free(SMALL_GPU_BYTES) as free:
        for workload in (*TRAINING, thousand):
            name = f"{workload.name} with {free / 2**20:,.0f} MiB free"
            try:
                run = bench.run(replace(workload, test_examples=10000), 10)
            except CoveyError as error:
                yield name, f"failed: {error}", "It runs", False
                continue
            result = (
                f"{rounded(seconds_per_round(run) * 1e3)} ms a round, in waves of {run.summary['parallel']}"
            )
            yield name, f"{result}, in {run.device['peak_memory_bytes'] / 2**20:,.0f} MiB", "It runs", True


TARGETS = {
    "pfl": pfl_benchmark,
    "sweep": sweep,
    "busy": busy_share,
    "scaling": scaling,
    "ranks": two_ranks,
    "memory": small_memory,
}
ONLY_ON = {"pfl": "cuda", "memory": "cuda", "ranks": "cpu"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    parser.add_argument("--covey", type=Path, default=DEFAULT_EXECUTABLE, help="the executable")
    parser.add_argument("--only", choices=TARGETS, action="append", help="repeatable")
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, whose figures mean nothing")
    options = parser.parse_args()

    failed = False
    if options.rehearse:
        print("A REHEARSAL: these are not the sizes that the rows name.\n")
    print(markdown_table(["Measure", "Result", "Target", "Met"], []))
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.covey, options.device, Path(folder), options.rehearse)
        for name in options.only or TARGETS:
            if ONLY_ON.get(name, bench.device) != bench.device:
                print(f"| {name} | skipped: needs --device {ONLY_ON[name]} | | |")
                continue
            try:
                for measure, result, target, met in TARGETS[name](bench):
                    print(f"| {measure} | {result} | {target} | {'yes' if met else '**no**'} |", flush=True)
                    failed |= result.startswith("failed")
            except (CoveyError, OSError) as error:
                print(f"| {name} | failed: {error} | | |", flush=True)
                failed = True
    # A missed target is a result. Only a run that fails is an error.
    sys.exit(failed)


if __name__ == "__main__":
    main()
