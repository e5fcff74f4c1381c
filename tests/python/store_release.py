"""Stores what a release writes, for every later one to open: COVEY_BUILD=ITS_BUILD store_release.py LABEL"""

import base64
import json
import shutil
import sys
import tempfile
from pathlib import Path

from federations import Federation
from harness import ROOT, SMALL_JOB, covey, write_job
from model_trial import STORED, Trial
from swarms import Etcd, Swarm

TEN_YEARS = "3650d"
FEDERATED = {
    "rounds": 2,
    "model": "logistic",
    "data": {"shape": [2], "classes": 2},
    "server": {"momentum": 0.5},
}


def keep(folder, kind, name, leaving=()):
    """Its jobs' paths become relative, and nothing else changes."""
    target = ROOT / "tests" / f"stored-{kind}" / name
    shutil.copytree(folder, target, ignore=shutil.ignore_patterns("*.log", "lock", ".lock", *leaving))
    for job in target.rglob("job.yaml"):
        job.write_text(job.read_text().replace(f"{folder}/", ""))


def store_runs(folder, label):
    for name in ("imported", "private"):
        (folder / name).mkdir(parents=True)
    run = folder / "imported"
    shutil.copy(STORED / "counter-ties.pt2", run / "net.pt2")
    server = {"optimizer": "adam", "lr": 0.001, "aggregate": "median"}
    job = Trial.load(STORED / "counter-ties.npz").write(run, "net.pt2", rounds=3, server=server)
    covey("run", job, "--out", folder / "out", "--set", "local.prox=0.1")
    shutil.copytree(folder / "out", run, dirs_exist_ok=True)
    keep(run, "runs", f"{label}-imported")

    job = write_job(folder, SMALL_JOB, cohort=3, privacy={"clip": 0.5})
    covey("run", job, "--out", folder / "private")
    keep(folder / "private", "runs", f"{label}-private")


def write_inputs(members, clients):
    members.write("job.yaml", {**FEDERATED, "clients": clients})
    members.write("site.yaml", {"data": {"train": "table.csv"}})
    (members.folder / "table.csv").write_text("age,dose,label\n" + "1,2,0\n3,1,1\n2,2,1\n" * 4)


def store_federation(federation, label):
    write_inputs(federation, ["north"])
    north = federation.identity("north", "--valid", TEN_YEARS)
    federation.identity("south", "--valid", TEN_YEARS)
    covey("ca", "revoke", federation.ca, "south")
    (federation.folder / "east.token").write_text(federation.invite("east", "--expires", TEN_YEARS))
    listen = f"127.0.0.1:{federation.port}"
    server = federation.start("server", "job.yaml", "--ca", "ca", "--listen", listen, "--out", "run")
    flags = ["--identity", north, "--server", federation.address, "--out", "site-out"]
    for member in (federation.start("site", "site.yaml", *flags), server):
        member.ends()
    keep(federation.folder, "federations", label)


def store_swarm(swarm, label):
    names = ["north", "east"]
    write_inputs(swarm, names)
    etcd = Etcd(swarm)
    common = ["swarm", "job.yaml", "site.yaml", "--etcd", etcd.urls[0], "--listen", "127.0.0.1:0"]
    peers = [
        swarm.start(
            *common, "--identity", swarm.identity(name, "--valid", TEN_YEARS), "--out", f"peer-{name}"
        )
        for name in names
    ]
    for peer in peers:
        peer.ends()
    entries = [entry for entry in etcd.call("range", key="\0", range_end="\0")["kvs"] if "lease" not in entry]
    ledger = {
        base64.b64decode(each["key"]).decode(): json.loads(base64.b64decode(each["value"]))
        for each in entries
    }
    (swarm.folder / "ledger.json").write_text(json.dumps(ledger, indent=1))
    keep(swarm.folder, "swarms", label, leaving=("ca", "etcd-*", "peer-east"))


def main(label):
    with tempfile.TemporaryDirectory(prefix="covey-") as scratch:
        store_runs(Path(scratch, "runs"), label)
        for kind, store in ((Federation, store_federation), (Swarm, store_swarm)):
            folder = Path(scratch, kind.__name__.lower())
            folder.mkdir()
            members = kind(folder)
            try:
                store(members, label)
            finally:
                members.close()


if __name__ == "__main__":
    main(sys.argv[1])
