"""A swarm on loopback: real etcd, and a process of the built executable for each peer."""

import base64
import hashlib
import json
import shutil
import sys
from pathlib import Path

import pytest

from federations import NAMES, SYNTHETIC, Federation, free_port
from harness import DIRECT, ROOT, metrics, model_bytes, summary, wait_until


class Etcd:
    """`flags(index)` are for TLS. Only with none can `ledger` be read."""

    def __init__(self, federation, count=1, flags=None, quota=0):
        self.federation, self.flags, self.quota = federation, flags, quota
        self.ports = [free_port() for _ in range(count)]
        self.peer_urls = [f"http://127.0.0.1:{free_port()}" for _ in range(count)]
        self.urls = [f"{'https' if flags else 'http'}://127.0.0.1:{port}" for port in self.ports]
        self.members = [self.start(index) for index in range(count)]
        for member in self.members:
            member.says("ready to serve client requests")

    def start(self, index):
        settings = {
            "name": f"e{index}",
            "data-dir": f"etcd-{self.ports[index]}",
            "listen-client-urls": self.urls[index],
            "advertise-client-urls": self.urls[index],
            "listen-peer-urls": self.peer_urls[index],
            "initial-advertise-peer-urls": self.peer_urls[index],
            "initial-cluster": ",".join(f"e{other}={url}" for other, url in enumerate(self.peer_urls)),
            "quota-backend-bytes": self.quota,
            **(self.flags(index) if self.flags else {}),
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        return self.federation.start(*flags, program=("etcd",), label="etcd")

    def call(self, method, **fields):
        body = json.dumps({name: base64.b64encode(value.encode()).decode() for name, value in fields.items()})
        url = next(url for url, member in zip(self.urls, self.members, strict=True) if member.is_running)
        return json.load(DIRECT.open(f"{url}/v3/kv/{method}", body.encode()))

    def put(self, key, value):
        self.call("put", key=key, value=value)

    def values(self):
        """Every key, by what follows the swarm's prefix."""
        return {
            base64.b64decode(entry["key"]).decode().split("/", 4)[4]: {
                **json.loads(base64.b64decode(entry["value"])),
                "writes": int(entry["version"]),
            }
            for entry in self.call("range", key="\0", range_end="\0").get("kvs", [])
        }

    def ledger(self):
        return [value for key, value in self.values().items() if key.startswith("rounds/")]


class Swarm(Federation):
    etcd = None

    def peer(self, name, job, site=None, *flags, etcd=None, out=None, port=0, **options):
        self.etcd = self.etcd or Etcd(self)
        own = f"{name}-{len(self.members)}"
        return self.start(
            "swarm",
            self.write(f"{own}-job.yaml", {"name": "trial", **job}),
            self.write(f"{own}.yaml", site or {"data": SYNTHETIC}),
            *("--identity", self.identity(name), "--etcd", etcd or ",".join(self.etcd.urls)),
            *("--listen", f"127.0.0.1:{port}", "--out", out or self.out(name)),
            *flags,
            **options,
        )

    def out(self, name):
        return self.folder / "runs" / name

    def rounds_at(self, name):
        log = self.out(name) / "metrics.jsonl"
        return log.read_text().count("\n") if log.exists() else 0

    def await_round(self, name, number):
        wait_until(lambda: self.rounds_at(name) >= number)

    def agreed_log(self, names):
        """Checks that the peers ended with one model and one log, which are the ledger's."""
        first = self.out(names[0])
        for name in names:
            assert summary(self.out(name))["status"] == "finished"
            assert model_bytes(self.out(name)) == model_bytes(first)
            assert (self.out(name) / "metrics.jsonl").read_bytes() == (first / "metrics.jsonl").read_bytes()
        ledger, log = self.etcd.ledger(), metrics(first)
        assert [(entry["round"], entry["writes"]) for entry in ledger] == [
            (n, 1) for n in range(len(log) + 1)
        ]
        assert [(entry["round"], entry["leader"], entry["contributors"]) for entry in ledger[1:]] == [
            (line["round"], line["leader"], line["clients"]) for line in log
        ]
        assert (
            ledger[-1]["model_sha256"]
            == hashlib.sha256((first / "model.safetensors").read_bytes()).hexdigest()
        )
        return log


def run_example(swarm, script):
    """Runs examples/swarm-callback, where a peer alone could get only half right. Returns the log."""
    example = ROOT / "examples/swarm-callback"
    swarm.etcd = Etcd(swarm)
    files, command = (
        (example / "job.yaml", example / "site.yaml"),
        f"trainer.command=[{sys.executable}, -B, {script}]",
    )
    flags = ["--etcd", swarm.etcd.urls[0], "--listen", "127.0.0.1:0", "--set", command]
    peers = [
        swarm.start("swarm", *files, *flags, "--identity", swarm.identity(name), "--out", swarm.out(name))
        for name in NAMES
    ]
    for name, peer in zip(NAMES, peers, strict=True):
        peer.ends()
        assert float((swarm.out(name) / "clients" / name / "log.txt").read_text().split()[-1]) > 0.85
    log = swarm.agreed_log(NAMES)
    assert [line["clients"] for line in log] == [NAMES] * (60 // 4 + 1)
    return log


def first_paused(peers):
    """The name of the first to stop itself at its COVEY_SWARM_PAUSE."""
    found = []

    def look():
        for name, peer in peers.items():
            assert peer.is_running, peer.log
            if Path(f"/proc/{peer.process.pid}/stat").read_text().rsplit(") ")[-1].startswith("T"):
                found.append(name)
        return found

    wait_until(look)
    return found[0]


@pytest.fixture
def swarm(tmp_path):
    if shutil.which("etcd") is None:
        pytest.skip("etcd is not installed; Debian's package is etcd-server")
    made = Swarm(tmp_path)
    yield made
    made.close()
