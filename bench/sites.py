"""Measures a server and real sites on loopback, and prints a table.

The comparison needs Flower, as `tools/conda-env frameworks` has it. `large` needs 20 GiB of memory.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Iterator
from importlib.metadata import version

import numpy as np
from idle_sites import joined_sites

from deployment import Deployment, memory_of
from rivals.scripted import run_in_own_framework
from table import rounded
from workers import Bench, Row, in_milliseconds, run_targets

# So that the server is still there to be measured.
ENDLESS = 10**6

ECHO = """\
import numpy as np
import covey

for task in covey.tasks({f"w{part}": np.zeros(2**26, np.float32) for part in range(8)}):
    task.weights["w0"][0] += 1
    task.reply(task.weights)
"""


def native(inputs: int) -> dict[str, object]:
    """Under `logistic` with 100 classes, each input takes 400 bytes of the model."""
    return {"data": {"synthetic": {"shape": [inputs], "classes": 100, "examples": 1, "test": 0}}}


def memory_row(what: str, peak: int, model: int) -> Row:
    """One update waits in a memory file, which is not part of the resident peak."""
    peak += model
    limit = 4 * model + 300e6
    return (
        f"The server's peak memory with {what}",
        f"{peak / 1e6:,.0f} MB",
        f"{limit / 1e6:,.0f} MB or less",
        peak <= limit,
    )


def crowd(bench: Bench) -> Iterator[Row]:
    with Deployment(bench.executable, bench.folder) as deployment:
        deployment.start_server(
            {"rounds": ENDLESS, "clients": 1000, "secure": False, "model": "logistic", **native(2500)}
        )
        deployment.start_sites(1000, native(2500))
        deployment.watch(lambda: len(deployment.rounds()) >= 6, 1)
        rounds = deployment.rounds()[1:]
        fewest = min(len(line["clients"]) for line in rounds)
        result = f"{fewest:,} counted, in {rounded(statistics.median(line['seconds'] for line in rounds))} s"
        yield (
            "A round of 1,000 sites, each a process, with a 1 MB model",
            result,
            "1,000 connected",
            fewest == 1000,
        )
        yield memory_row("those 1,000 sites", memory_of(deployment.server, "VmHWM"), 10**6)


def connections(bench: Bench) -> Iterator[Row]:
    count = 10000
    with Deployment(bench.executable, bench.folder) as deployment:
        deployment.start_server(
            {"rounds": 1, "clients": count, "model": "logistic", **native(100)}, "--heartbeat", "1h"
        )
        with joined_sites(deployment, count):
            connected = deployment.counters()["covey_sites_connected"]
            peak, threads = (
                memory_of(deployment.server, "VmHWM"),
                len(os.listdir(f"/proc/{deployment.server.pid}/task")),
            )
    result = f"{peak / 1e6:,.0f} MB and {threads} threads, with {connected:,.0f} connected"
    yield (
        "The server's peak memory with 10,000 sites that have joined and wait",
        result,
        "2,000 MB or less",
        peak <= 2e9 and connected == count,
    )


def large(bench: Bench) -> Iterator[Row]:
    size = 2**31
    (bench.folder / "echo.py").write_text(ECHO)
    seen: list[tuple[float, dict[str, float]]] = []
    with Deployment(bench.executable, bench.folder) as deployment:

        def has_three_rounds() -> bool:
            seen.append((time.perf_counter(), deployment.counters()))
            return seen[-1][1]["covey_round"] >= 3

        deployment.start_server({"rounds": ENDLESS, "clients": 1})
        deployment.start_sites(1, {"trainer": {"command": [sys.executable, "echo.py"]}})
        deployment.watch(has_three_rounds)
        peak = memory_of(deployment.server, "VmHWM")
    for counter, way in (("sent", "to a site"), ("received", "from a site")):
        counts = [(when, counters[f"covey_{counter}_bytes_total"]) for when, counters in seen]
        # From the last look before each transfer to the first after it, which can only understate the rate.
        rates = [
            size
            / 1e6
            / (
                min(when for when, count in counts if count >= start + size)
                - max(when for when, count in counts if count <= start)
            )
            for start in range(0, 3 * size, size)
        ]
        middle = statistics.median(rates)
        yield (
            f"A 2 GiB model {way}",
            f"{middle:.0f} MB/s ({min(rates):.0f} to {max(rates):.0f})",
            "300 MB/s or more",
            middle >= 300,
        )
    yield memory_row("that model", peak, size)


def steady(bench: Bench) -> Iterator[Row]:
    with Deployment(bench.executable, bench.folder) as deployment:
        deployment.start_server({"rounds": ENDLESS, "clients": 3, "model": "logistic", **native(2500)})
        deployment.start_sites(3, native(2500))
        seen: list[tuple[float, int]] = []

        def has_ended() -> bool:
            seen.append((deployment.counters()["covey_round"], memory_of(deployment.server, "VmRSS")))
            return seen[-1][0] >= 5000

        deployment.watch(has_ended)
    first, last = (
        max(size for done, size in seen if start <= done < start + 1000) / 1e6 for start in (0, 4000)
    )
    name = "The server's memory in rounds 1 to 1,000, and 4,001 to 5,000, with 3 sites and a 1 MB model"
    yield name, f"{first:.0f} MB and {last:.0f} MB", "flat, to 15%", last <= 1.15 * first


def idle(bench: Bench) -> Iterator[Row]:
    with Deployment(bench.executable, bench.folder) as deployment:
        deployment.start_server({"rounds": ENDLESS, "clients": 2, "model": "logistic", **native(100)})
        (site,) = deployment.start_sites(1, native(100))
        deployment.watch(lambda: deployment.counters()['covey_site_last_round{site="site-1"}'] == 1)
        time.sleep(15)
        size = memory_of(site, "VmRSS")
    yield "A site that waits for its next task", f"{size / 1e6:.0f} MB", "under 40 MB", size < 40e6


def flower(bench: Bench) -> Iterator[Row]:
    federation = bench.federation("flower", clients=3, rounds=6, megabytes=6.5)
    job = json.loads(federation.covey_job().read_text())
    with Deployment(bench.executable, bench.folder) as deployment:
        deployment.start_server(job)
        deployment.start_sites(3, {"trainer": job["trainer"]})
        deployment.watch(lambda: deployment.server.poll() == 0)
        ours = [line["seconds"] for line in deployment.rounds()[1:]]
    theirs, _ = run_in_own_framework(federation, timeout=900, deployed=True)
    ratio = float(np.median(theirs) / np.median(ours))
    name = f"A round of 3 light sites with a 6.5 MB model, against Flower {version('flwr')} deployed"
    yield (
        name,
        f"{in_milliseconds(ours)} against {in_milliseconds(theirs)}: {rounded(ratio)}x",
        "3x or more",
        ratio >= 3,
    )


if __name__ == "__main__":
    run_targets(
        __doc__, {target.__name__: target for target in (crowd, connections, large, steady, idle, flower)}
    )
