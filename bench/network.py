"""Measures masking, compression and buffering, partly over an emulated link, and prints a table.

It needs root, for network namespaces, and Flower, as `tools/conda-env frameworks` has it.
`compress` and `buffer` need COVEY_MNIST to name a folder with MNIST and train-writers.npy.
"""

import contextlib
import dataclasses
import gzip
import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from link import Link, Shape
from safetensors.numpy import load_file

from deployment import Deployment
from rivals.scripted import run_in_own_framework
from sites import ENDLESS, native
from table import rounded
from workers import SCRIPTS, Bench, Row, in_milliseconds, run_targets

WIDE_AREA = Shape(round_trip=0.02, loss=1e-4)
LONG = Shape(round_trip=0.1)

_FOLDERS = itertools.count()


def deploy(bench: Bench, link: Link | None = None) -> Deployment:
    return Deployment(bench.executable, bench.folder / f"deployment-{next(_FOLDERS)}", link)


@dataclasses.dataclass
class Timed:
    seconds: list[float]  # of each round after the first
    bytes_carried: int
    weights: dict[str, Any]


def light_rounds(
    bench: Bench, shape: Shape | None, sites: int, megabytes: float, *, secure: bool, rounds: int = 6
) -> Timed:
    """Native sites with one example each, so that nearly all of a round is its overhead."""
    data = native(int(megabytes * 2500))
    with Link(shape) if shape else contextlib.nullcontext() as link, deploy(bench, link) as deployment:
        # At this rate, a site does not learn its one example in a step, and then send nothing but zeros.
        job = {
            "rounds": rounds,
            "clients": sites,
            "model": "logistic",
            "local": {"lr": 0.5 / megabytes / 2500},
        }
        deployment.start_server({**job, "secure": secure, **data})
        deployment.start_sites(sites, data)
        deployment.watch(lambda: deployment.server.poll() == 0)
        seconds = [line["seconds"] for line in deployment.rounds()[1:]]
        return Timed(
            seconds, link.bytes_carried() if link else 0, load_file(deployment.run / "model.safetensors")
        )


def masked(bench: Bench) -> Iterator[Row]:
    for shape in (None, WIDE_AREA):
        clear, hidden = (light_rounds(bench, shape, 10, 25, secure=secure) for secure in (False, True))
        ratio = statistics.median(hidden.seconds) / statistics.median(clear.seconds)
        result = f"{in_milliseconds(hidden.seconds)} against {in_milliseconds(clear.seconds)}: {ratio:.2f}x"
        yield (
            f"A masked round of 10 sites with a 25 MB model against a clear one, over {shape or 'loopback'}",
            result,
            "1.3x or less",
            ratio <= 1.3,
        )
    ratio = hidden.bytes_carried / clear.bytes_carried
    yield "The bytes on that link, masked against clear", f"{ratio:.4f}x", "1.1x or less", ratio <= 1.1


def exactness(bench: Bench) -> Iterator[Row]:
    for sites, megabytes in ((10, 25), (100, 1)):
        clear, hidden = (
            light_rounds(bench, None, sites, megabytes, secure=secure, rounds=1).weights
            for secure in (False, True)
        )
        later = light_rounds(bench, None, sites, megabytes, secure=True, rounds=2)
        error, update = (
            np.sqrt(sum(np.sum(np.square(other[name] - hidden[name], dtype=np.float64)) for name in hidden))
            for other in (clear, later.weights)
        )
        yield (
            "The masked model's distance from the clear one, over an update's length, "
            f"with {sites} sites and {megabytes} MB",
            f"{error / update:.1e}; a round takes {rounded(later.seconds[0])} s",
            "1e-5 or less",
            error <= 1e-5 * update,
        )


def secagg(bench: Bench) -> Iterator[Row]:
    federation = bench.federation("covey", clients=10, rounds=3, megabytes=25)
    with deploy(bench) as deployment:
        deployment.start_server({"rounds": 6, "clients": 10, "secure": True, "init": str(federation.start)})
        deployment.start_sites(
            10, {"trainer": {"command": [sys.executable, federation.script], "gpus_per_client": 0}}
        )
        deployment.watch(lambda: deployment.server.poll() == 0)
        ours = [line["seconds"] for line in deployment.rounds()[1:]]
    flower = dataclasses.replace(
        federation, api="flower", script=str(SCRIPTS / "light_secagg.py"), app="app", is_masked=True
    )
    for deployed, way in ((True, "deployed"), (False, "simulated, with no network or TLS")):
        theirs, _ = run_in_own_framework(flower, timeout=1500, deployed=deployed)
        ratio = statistics.median(theirs) / statistics.median(ours)
        yield (
            f"That masked round with scripts, against SecAgg+ in Flower {version('flwr')}, {way}",
            f"{in_milliseconds(ours)} against {in_milliseconds(theirs)}: {rounded(ratio)}x",
            "10x or more",
            ratio >= 10,
        )


def share_of_link(counts: list[tuple[float, float]], first: float, last: float) -> float:
    last = min(last, counts[-1][1])
    seconds = min(when for when, count in counts if count >= last) - max(
        when for when, count in counts if count <= first
    )
    return 8 * (last - first) / seconds / LONG.bits_a_second


def fill(bench: Bench) -> Iterator[Row]:
    sites, size = 64, 25e6
    seen: list[tuple[float, dict[str, float]]] = []
    with Link(LONG) as link, deploy(bench, link) as deployment:

        def has_two_rounds() -> bool:
            seen.append((time.perf_counter(), deployment.counters()))
            return seen[-1][1]["covey_round"] >= 2

        deployment.start_server(
            {"rounds": ENDLESS, "clients": sites, "model": "logistic", **native(int(size / 400))}
        )
        deployment.start_sites(sites, native(int(size / 400)))
        deployment.watch(has_two_rounds, 0.1)
    for counter, way in (("sent", "to the sites"), ("received", "from them")):
        key = f"covey_{counter}_bytes_total"
        counts = [(when, counters[key]) for when, counters in seen if counters["covey_round"] >= 1]
        whole, middle = (
            share_of_link(counts, counts[0][1] + start * sites * size, counts[0][1] + end * sites * size)
            for start, end in ((0, 1), (0.25, 0.75))
        )
        yield (
            f"The share of {LONG} that 64 sites with a 25 MB model fill, {way}",
            f"{whole:.0%}, and {middle:.0%} over the middle half of the bytes",
            "80% or more",
            whole >= 0.8,
        )


def mnist_sites(folder: Path) -> dict[str, Any]:
    """Deals the writers to ten sites. Returns the job's `data`."""
    if "COVEY_MNIST" not in os.environ:
        raise RuntimeError("COVEY_MNIST is not set; see 'MNIST by writer' in docs/data.md")
    source = Path(os.environ["COVEY_MNIST"]).resolve()
    images, labels = (
        np.frombuffer(
            gzip.decompress((source / f"train-{name}-ubyte.gz").read_bytes()), np.uint8, offset=offset
        )
        for name, offset in (("images-idx3", 16), ("labels-idx1", 8))
    )
    owners = np.unique(np.load(source / "train-writers.npy"), return_inverse=True)[1] % 10
    for site in range(10):
        np.savez(
            folder / f"own-{site}.npz", x=images.reshape(-1, 28, 28)[owners == site], y=labels[owners == site]
        )
    return {
        "test": {
            "x": str(source / "t10k-images-idx3-ubyte.gz"),
            "y": str(source / "t10k-labels-idx1-ubyte.gz"),
        }
    }


def compress(bench: Bench) -> Iterator[Row]:
    job = {"rounds": 60, "clients": 10, "model": "fedavg-cnn", "data": mnist_sites(bench.folder)}
    job |= {"local": {"steps": 10, "batch": 16}, "evaluate": {"every": 60}}
    found = []
    for form in (None, {"bits": 8}, {"top": 0.01}):
        with deploy(bench) as deployment:
            deployment.start_server(job | {"compress": form})
            for site in range(10):
                deployment.start_site(site, {"data": {"train": str(bench.folder / f"own-{site}.npz")}})
            deployment.watch(lambda: deployment.server.poll() == 0, 0.5)
            found.append(deployment.rounds()[-1])
    whole, *smaller = found
    for name, limit, line in zip(("8 bits", "`top: 0.01`"), (0.27, 0.03), smaller, strict=True):
        share, accuracy, best = (
            line["bytes_up"] / whole["bytes_up"],
            line["test"]["accuracy"],
            whole["test"]["accuracy"],
        )
        yield (
            f"{name}: the bytes up, and the accuracy on the MNIST writers",
            f"{share:.1%}; {accuracy:.2%} against {best:.2%}",
            f"{limit:.0%} or less; within half a point",
            share <= limit and accuracy >= best - 0.005,
        )


def buffer(bench: Bench) -> Iterator[Row]:
    job = {"clients": 10, "model": "logistic", "data": mnist_sites(bench.folder), "evaluate": {"every": 1}}
    logs = []
    for keys in ({"rounds": 15, "secure": False}, {"rounds": 120, "round": {"buffer": 5}}):
        with deploy(bench) as deployment:
            deployment.start_server(job | keys)
            for site in range(10):
                command = [
                    sys.executable,
                    str(SCRIPTS / "paced_logistic.py"),
                    str(bench.folder / f"own-{site}.npz"),
                    "2" if site == 0 else "0.2",
                ]
                deployment.start_site(site, {"trainer": {"command": command, "gpus_per_client": 0}})
            deployment.watch(lambda: deployment.server.poll() == 0, 0.5)
            logs.append(deployment.rounds())
    target = logs[0][-1]["test"]["accuracy"]
    # The first round has the sites' start in it, and is counted at its pace.
    times = [
        next(
            (
                0.2 * (10 if log is logs[0] else 1) + sum(line["seconds"] for line in log[1 : last + 1])
                for last in range(len(log))
                if log[last]["test"]["accuracy"] >= target
            ),
            np.inf,
        )
        for log in logs
    ]
    name = f"The time to {target:.1%} with one site in ten 10 times slower, with `buffer: 5` against without"
    yield (
        name,
        f"{rounded(times[1])} s against {rounded(times[0])} s",
        "half or less",
        times[1] <= times[0] / 2,
    )


if __name__ == "__main__":
    # In a namespace of its own, so that the link touches nothing else on the machine.
    if "COVEY_BENCH_NAMESPACE" not in os.environ:
        os.execvpe(
            "unshare",
            ["unshare", "--net", sys.executable, *sys.orig_argv[1:]],
            os.environ | {"COVEY_BENCH_NAMESPACE": "own"},
        )
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    run_targets(
        __doc__, {target.__name__: target for target in (masked, exactness, secagg, fill, compress, buffer)}
    )
