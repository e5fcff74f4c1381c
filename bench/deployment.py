"""A Covey server and its sites, or a swarm, on loopback, for a benchmark to measure."""

import http.client
import json
import os
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from link import NEAR, Link

from covey_run import CoveyError

Process = subprocess.Popen[bytes]


def memory_of(process: Process, field: str) -> int:
    """A field of /proc/PID/status, such as VmRSS, in bytes."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return int(trial.getsockname()[1])


def as_site_file(file: dict[str, Any]) -> dict[str, Any]:
    """A light site has one example."""
    return {**file, "device": "cpu", **({"allow": {"min_examples": 1}} if "data" in file else {})}


class Deployment:
    def __init__(self, executable: Path, folder: Path, link: Link | None = None) -> None:
        """With a link, the sites are at its far end."""
        folder.mkdir(exist_ok=True)
        self.executable, self.folder, self.link = executable, folder, link
        self.address, self.metrics_address = (
            f"{NEAR if link else '127.0.0.1'}:{free_port()}",
            f"127.0.0.1:{free_port()}",
        )
        self.processes: list[Process] = []
        self.log, self.run = folder / "log.txt", folder / "run"
        self._start("ca", "init", "ca").wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()
        for process in self.processes:
            process.wait()

    def _start(
        self, *arguments: str, program: str | None = None, env: dict[str, str] | None = None
    ) -> Process:
        with self.log.open("a") as log:
            self.processes.append(
                subprocess.Popen(
                    [program or self.executable, *arguments],
                    cwd=self.folder,
                    stdout=log,
                    stderr=log,
                    env={**os.environ, "no_proxy": "*", **(env or {})},
                )
            )
        return self.processes[-1]

    def start_server(self, job: dict[str, Any], *flags: str) -> None:
        (self.folder / "server.yaml").write_text(json.dumps({"evaluate": {"every": 0}, **job}))
        places = ["--ca", "ca", "--listen", self.address, "--metrics", self.metrics_address, "--out", "run"]
        self.server = self._start("server", "server.yaml", *places, *flags)
        self.watch(lambda: "metrics at" in self.log.read_text())

    def start_site(self, index: int, file: dict[str, Any]) -> Process:
        name = f"site-{index + 1}"
        (self.folder / f"{name}.yaml").write_text(json.dumps(as_site_file(file)))
        self._start("ca", "issue", "ca", name, "--out", name).wait()
        program, *before = [*(self.link.prefix if self.link else []), str(self.executable)]
        return self._start(
            *before, "site", f"{name}.yaml", "--identity", name, "--server", self.address, program=program
        )

    def start_sites(self, count: int, file: dict[str, Any]) -> list[Process]:
        return [self.start_site(index, file) for index in range(count)]

    def start_swarm(
        self, job: dict[str, Any], file: dict[str, Any], env: dict[str, str] | None = None
    ) -> list[Process]:
        (self.folder / "job.yaml").write_text(json.dumps({"evaluate": {"every": 0}, **job}))
        (self.folder / "site.yaml").write_text(json.dumps(as_site_file(file)))
        etcd, members = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        urls = ["--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", members]
        self._start(*urls, program="etcd")
        peers = []
        for name in (f"site-{index + 1}" for index in range(job["clients"])):
            self._start("ca", "issue", "ca", name, "--out", name).wait()
            places = ["--identity", name, "--etcd", etcd, "--listen", "127.0.0.1:0", "--out", f"run-{name}"]
            peers.append(self._start("swarm", "job.yaml", "site.yaml", *places, env=env))
        self.run = self.folder / "run-site-1"
        return peers

    def counters(self) -> dict[str, float]:
        # Not urllib, whose openers load every root certificate: 5 ms a call, taken from what is timed.
        with closing(http.client.HTTPConnection(self.metrics_address)) as connection:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        return {line.split()[0]: float(line.split()[-1]) for line in lines if not line.startswith("#")}

    def _logged(self) -> str:
        path = self.run / "metrics.jsonl"
        return path.read_text() if path.exists() else ""

    def rounds_done(self) -> int:
        return self._logged().count("\n")

    def rounds(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._logged().split("\n")[:-1]]

    def watch(self, is_over: Callable[[], bool], interval: float = 0.05) -> None:
        while not is_over():
            for process in self.processes:
                if process.poll():
                    raise CoveyError(process.returncode, self.log.read_text()[-2000:])
            time.sleep(interval)
