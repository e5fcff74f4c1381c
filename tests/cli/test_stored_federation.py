"""What earlier releases stored for a federation goes on working."""

import json
import shutil

import pytest

from harness import ROOT, covey, metrics, model_bytes, summary, wait_until, weights
from swarms import Etcd

TINY = ["--set", "allow.min_examples=1"]


@pytest.mark.parametrize(
    "stored", sorted((ROOT / "tests/stored-federations").iterdir()), ids=lambda path: path.name
)
def test_the_authority_identities_token_and_run_all_serve(federation, stored):
    folder = federation.folder
    shutil.rmtree(federation.ca)
    shutil.copytree(stored, folder, dirs_exist_ok=True)
    # Git does not keep this.
    for key in folder.glob("*/*key.pem"):
        key.chmod(0o600)
    earlier = weights(folder / "site-out")
    more = ["--set", "rounds=3", "--set", "clients=[north, east]", "--resume", "--out", "run"]
    server = federation.start(
        "server", "job.yaml", "--ca", "ca", "--listen", f"127.0.0.1:{federation.port}", *more
    )

    def site(*flags):
        return federation.start(
            "site", "site.yaml", *TINY, "--server", federation.address, "--identity", *flags
        )

    assert "was revoked" in site("south").ends(2)
    for member in (
        site("north", "--out", "site-out"),
        site("east", "--join", (folder / "east.token").read_text()),
        server,
    ):
        member.ends()
    assert [line["clients"] for line in metrics(federation.run)] == [["north"], ["north"], ["north", "east"]]
    assert summary(federation.run)["resumed_from"] == 2
    assert any((weights(folder / "site-out")[name] != earlier[name]).any() for name in earlier)
    assert "revoked" in covey("ca", "list", federation.ca).stdout


@pytest.mark.parametrize(
    "stored", sorted((ROOT / "tests/stored-swarms").iterdir()), ids=lambda path: path.name
)
def test_a_swarm_goes_on_from_its_ledger_and_one_peers_folder(swarm, stored):
    shutil.rmtree(swarm.ca)
    shutil.copytree(stored, swarm.folder, dirs_exist_ok=True)
    for key in swarm.folder.glob("*/*key.pem"):
        key.chmod(0o600)
    swarm.etcd = Etcd(swarm)
    for key, value in json.loads((stored / "ledger.json").read_text()).items():
        swarm.etcd.put(key, json.dumps(value))

    def peer(name, *more):
        flags = ["--etcd", swarm.etcd.urls[0], "--listen", "127.0.0.1:0", "--identity", name, *more]
        return swarm.start("swarm", "job.yaml", "site.yaml", *TINY, *flags, "--out", f"peer-{name}")

    assert "finished 2 rounds" in peer("north").ends()
    north = peer("north", "--set", "rounds=4", "--change-job")
    wait_until(lambda: not north.is_running or "live/members/north" in swarm.etcd.values())
    for member in (peer("east", "--set", "rounds=4"), north):
        member.ends()
    names = ["north", "east"]
    for name in names:
        log = metrics(swarm.folder / f"peer-{name}")
        assert log[:2] == metrics(stored / "peer-north")
        assert [line["clients"] for line in log] == [names] * 4
    assert model_bytes(swarm.folder / "peer-north") == model_bytes(swarm.folder / "peer-east")
