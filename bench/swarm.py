"""Measures a swarm beside a server on loopback, and prints a table. It needs etcd."""

import statistics
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from deployment import Deployment
from sites import ENDLESS, native
from table import rounded
from workers import Bench, Row, in_milliseconds, run_targets

PEERS = 16


def seconds_per_round(deployment: Deployment, rounds: int) -> list[float]:
    """From the outside, so that it covers storing and committing, in five stretches after a first."""
    times = []
    for stretch in range(1, 7):
        deployment.watch(lambda: deployment.rounds_done() >= stretch * rounds, 0.005)  # noqa: B023
        times.append(time.perf_counter())
    return [(end - start) / rounds for start, end in pairwise(times)]


def fresh(bench: Bench, name: str) -> Deployment:
    (bench.folder / name).mkdir()
    return Deployment(bench.executable, bench.folder / name)


def overhead(bench: Bench) -> Iterator[Row]:
    for inputs, rounds in ((16250, 8), (2500, 32)):
        job = {"rounds": ENDLESS, "clients": PEERS, "model": "logistic", **native(inputs)}
        with fresh(bench, f"server-{inputs}") as deployment:
            deployment.start_server(job)
            deployment.start_sites(PEERS, native(inputs))
            served = seconds_per_round(deployment, rounds)
        with fresh(bench, f"swarm-{inputs}") as deployment:
            deployment.start_swarm(job, native(inputs))
            swarmed = seconds_per_round(deployment, rounds)
            fewest = min(len(line["clients"]) for line in deployment.rounds())
        ratio = statistics.median(swarmed) / statistics.median(served)
        yield (
            f"A round of {PEERS} peers with a {inputs * 400 / 1e6:g} MB model, against a server's",
            f"{in_milliseconds(swarmed)} against {in_milliseconds(served)}: {rounded(ratio)}x",
            "2x or less",
            ratio <= 2 and fewest == PEERS,
        )


def is_paused(pid: int) -> bool:
    return Path(f"/proc/{pid}/stat").read_text().rsplit(") ")[-1].startswith("T")


def failover_seconds(bench: Bench, stage: str) -> float:
    with fresh(bench, stage) as deployment:
        job = {"rounds": ENDLESS, "clients": 3, "model": "logistic", **native(2500)}
        peers = deployment.start_swarm(job, native(2500), {"COVEY_SWARM_PAUSE": f"{stage} 5"})
        deployment.watch(lambda: any(is_paused(peer.pid) for peer in peers), 0.005)
        leader = next(peer for peer in peers if is_paused(peer.pid))
        deployment.run = deployment.folder / f"run-site-{(peers.index(leader) + 1) % 3 + 1}"
        deployment.processes.remove(leader)
        leader.kill()
        start = time.perf_counter()
        leader.wait()
        # By round 8 each of the three would have led.
        deployment.watch(lambda: deployment.rounds_done() >= 8, 0.005)
        return time.perf_counter() - start


def failover(bench: Bench) -> Iterator[Row]:
    times = [failover_seconds(bench, stage) for stage in ("elected", "merged", "stored", "committed")]
    yield (
        "From killing the leader, at each of a round's four stages, to three rounds later",
        ", ".join(f"{seconds:.1f}" for seconds in times) + " s",
        "15 s or less",
        max(times) <= 15,
    )


if __name__ == "__main__":
    run_targets(__doc__, {target.__name__: target for target in (overhead, failover)})
