"""Measures training on 10 GiB of images from 340,000 clients under a memory limit of 1 GiB.

It needs root, for a control group, 12 GiB of memory, and 22 GiB of disk under TMPDIR.
"""

import contextlib
import json
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from table import rounded
from workers import Bench, Row, run_targets

CLIENTS, EXAMPLES, IMAGE = 340_000, 3_500_000, (32, 32, 3)
LIMIT = 1 << 30


def write_data(folder: Path) -> None:
    random = np.random.default_rng(0)
    block = random.integers(0, 256, (EXAMPLES // 100, *IMAGE), np.uint8)
    with open(folder / "x.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|u1", "fortran_order": False, "shape": (EXAMPLES, *IMAGE)}
        )
        for _ in range(100):
            file.write(block.data)
    np.save(folder / "y.npy", random.integers(0, 10, EXAMPLES))
    np.save(folder / "client.npy", np.arange(EXAMPLES) * CLIENTS // EXAMPLES)


@contextlib.contextmanager
def limited_group() -> Iterator[Path]:
    """The limit covers the page cache too."""
    is_first_version = Path("/sys/fs/cgroup/memory").exists()
    group = Path("/sys/fs/cgroup", "memory" if is_first_version else "", f"covey-bench-{os.getpid()}")
    group.mkdir()
    try:
        (group / ("memory.limit_in_bytes" if is_first_version else "memory.max")).write_text(str(LIMIT))
        yield group
    finally:
        group.rmdir()


def forget_pages(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def train(bench: Bench, model: str, rounds: int, group: Path | None) -> tuple[float, float]:
    """The seconds of the whole process, and of a round."""
    data = {"train": {"x": "x.npy", "y": "y.npy", "client": "client.npy"}}
    job = {"rounds": rounds, "cohort": 100, "model": model, "data": data, "local": {"batch": 10, "lr": 0.001}}
    (bench.folder / "job.yaml").write_text(json.dumps(job))
    out = bench.folder / f"run-{time.time_ns()}"
    command = [str(bench.executable), "run", "job.yaml", "--quiet", "--device", "cpu", "--out", str(out)]
    env = os.environ | {"XDG_CACHE_HOME": str(bench.folder / ("cache" if group else "no-cache"))}
    if group:
        forget_pages(bench.folder)
        command = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs"), *command]
    else:
        env["COVEY_DATA_MEMORY"] = "12GiB"
    start = time.perf_counter()
    subprocess.run(command, cwd=bench.folder, env=env, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    return seconds, statistics.median(
        json.loads(line)["seconds"] for line in (out / "metrics.jsonl").read_text().splitlines()
    )


def mapped(bench: Bench) -> Iterator[Row]:
    write_data(bench.folder)
    with limited_group() as group:
        yield (
            "The first start, which prepares the copy",
            f"{rounded(train(bench, 'mlp', 1, group)[0])} s",
            "",
            True,
        )
        seconds = train(bench, "mlp", 1, group)[0]
        yield "A later start, to the end of round 1", f"{rounded(seconds)} s", "10 s or less", seconds <= 10
        for model, rounds in (("dropout-cnn", 20), ("mlp", 100), ("logistic", 500)):
            limited, whole = (train(bench, model, rounds, each)[1] for each in (group, None))
            result = f"{rounded(1000 * limited)} ms against {rounded(1000 * whole)}: {whole / limited:.0%}"
            yield (
                f"A round of `{model}`, against the same in memory",
                result,
                "80% or more",
                whole / limited >= 0.8,
            )


if __name__ == "__main__":
    run_targets(__doc__, {"mapped": mapped})
