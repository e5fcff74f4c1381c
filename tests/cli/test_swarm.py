"""Peers with no server: the server's result, the ledger, and who is refused."""

import json
import shutil
import signal

import numpy as np
import pytest

from federations import NAMES, NATIVE_JOB, SCRIPT_JOB, SYNTHETIC, free_port
from harness import covey, metrics, model_bytes, refusal, stand_in, summary, wait_until, weights
from relays import Proxy
from swarms import Etcd

HELD = "if task.round == 2: wait_for('go')"


def without_times(line):
    return {key: value for key, value in line.items() if key not in ("seconds", "tasks", "leader")}


@pytest.mark.parametrize("kind", ["fedavg", "yogi on a sample", "geometric median", "fednova", "scripts"])
def test_three_peers_give_the_servers_bytes(swarm, kind):
    job = {**NATIVE_JOB, "name": "trial", "model": "mlp", "rounds": 7, "evaluate": {"every": 2}}
    site = None
    if kind == "yogi on a sample":
        job |= {"cohort": 2, "server": {"optimizer": "yogi", "lr": 0.05, "bias_correction": True}}
    elif kind == "geometric median":
        job |= {"server": {"aggregate": "geometric_median"}, "local": {"steps": 5, "batch": 4}}
        job["data"] = {"shape": [12], "classes": 3}
    elif kind == "fednova":
        job |= {"algorithm": "fednova", "local": {"batch": 8, "prox": 2}}
    elif kind == "scripts":
        site = swarm.script('update["w"] = np.sin(update["w"]) + task.seed % 7')
        job = {**SCRIPT_JOB, "rounds": 7, "evaluate": {"every": 2}, "server": {"momentum": 0.5}}
    # A swarm's usual quorum, two of three, allows no mask.
    swarm.train(job, lambda name: site, secure=False)
    for peer in [swarm.peer(name, job, site) for name in NAMES]:
        assert "finished 7 rounds" in peer.ends() and "warning" not in peer.log
    log = swarm.agreed_log(NAMES)
    assert model_bytes(swarm.out("north")) == model_bytes(swarm.run)
    assert list(map(without_times, log)) == list(map(without_times, metrics(swarm.run)))
    assert {line["leader"] for line in log} == set(NAMES)
    assert summary(swarm.out("east"))["test"] == summary(swarm.run)["test"]
    assert sorted(path.name for path in (swarm.out("east") / "checkpoint").iterdir()) == [
        "latest.ckpt",
        "previous.ckpt",
    ]


def test_a_native_peer_uses_its_gpu(swarm):
    job = {**NATIVE_JOB, "clients": NAMES[:2], "rounds": 2}
    peers = [swarm.peer("north", job, env=stand_in()), swarm.peer("east", job)]
    for peer in peers:
        peer.ends()
    tasks = swarm.agreed_log(NAMES[:2])[-1]["tasks"]
    assert (tasks["north"]["used_gpu"], tasks["east"]["used_gpu"]) == (True, False)
    assert summary(swarm.out("north"))["devices"][0]["kind"] == "cuda"


@pytest.mark.parametrize(
    ("aggregate", "step"), [("mean", (5 + 2 + 3) / 7), ("median", 1), ("geometric_median", 1)]
)
def test_a_peer_counts_by_its_weight(swarm, aggregate, step):
    job, site = {**SCRIPT_JOB, "server": {"aggregate": aggregate}}, swarm.script()
    peers = [swarm.peer("north", job, {**site, "weight": 5})]
    peers += [swarm.peer(name, job, site) for name in NAMES[1:]]
    for peer in peers:
        peer.ends()
    assert weights(swarm.out("south"))["w"] == pytest.approx(np.full(4, 3 * step), rel=1e-4)


def test_the_lead_rotates_among_those_that_want_it(swarm):
    job = {**NATIVE_JOB, "rounds": 6, "round": {"quorum": "all"}}
    for peer in [swarm.peer(name, job, None, *(["--no-lead"] if name == "east" else [])) for name in NAMES]:
        peer.ends()
    leaders = [line["leader"] for line in swarm.agreed_log(NAMES)]
    assert leaders in (["north", "south"] * 3, ["south", "north"] * 3)


def test_a_swarm_in_which_none_may_lead_says_so(swarm):
    job = {**NATIVE_JOB, "clients": ["north"]}
    swarm.peer("north", job, env={"SL_MAKE_ME_ADMIN": "False"}).says("waiting for a peer that may lead")


def test_a_peer_whose_job_differs_is_refused_by_the_key(swarm):
    job = {**NATIVE_JOB, "local": {"batch": 8, "lr": 0.0625}}
    swarm.peer("north", job).says("waiting for more peers: 1 of the 2")
    for flag, key in [
        ("local.lr=0.5", "local.lr (here 0.5)"),
        ("round.quorum=3", "round.quorum"),
        ("rounds=9", "rounds"),
    ]:
        assert f"which 'north' began, in {key}" in swarm.peer("east", job, None, "--set", flag).ends(2)
    assert "first stop north" in swarm.peer("east", job, None, "--set", "rounds=9", "--change-job").ends(2)
    assert not swarm.out("east").exists()
    assert "0.0625" not in json.dumps(swarm.etcd.values())


def test_a_peer_whose_columns_differ_is_refused(swarm):
    job = {**NATIVE_JOB, "data": {"shape": [2], "classes": 2}}
    for name, header in [("north", "age,dose"), ("east", "dose,age")]:
        (swarm.folder / f"{name}.csv").write_text(
            f"{header},label\n1.5,2.5,0\n3.5,4.5,1\n" + "0.5,1.5,0\n" * 8
        )
    swarm.peer("north", job, {"data": {"train": "north.csv"}}).says("in the swarm as")
    assert "the data's columns (here dose, age)" in swarm.peer(
        "east", job, {"data": {"train": "north.csv"}}, "--set", "data.train=east.csv"
    ).ends(2)


def test_a_name_has_one_peer(swarm):
    swarm.peer("north", NATIVE_JOB).says("in the swarm as")
    assert "in use by another run" in swarm.peer("north", NATIVE_JOB).ends(2)
    twin = swarm.peer("north", NATIVE_JOB, None, "--lease", "2s", out="elsewhere")
    assert "'north' is already in the swarm" in twin.ends(2)
    assert "does not list the peer 'west'" in swarm.peer("west", NATIVE_JOB).ends(2)


def test_a_peer_is_trusted_by_its_name_and_not_by_its_address(swarm):
    job = {**SCRIPT_JOB, "round": {"grace": "1s"}}
    site, port = swarm.script(HELD), free_port()
    north = swarm.peer("north", job, site, port=port)
    south = swarm.peer("south", job, site, "--no-lead", "--advertise", f"localhost:{port}")
    south.says("in the swarm as")
    east = swarm.peer("east", job, site)
    (swarm.folder / "go").touch()
    for peer in (north, east, south):
        peer.ends()
    assert [line["clients"] for line in swarm.agreed_log(NAMES)] == [NAMES[:2]] * 3


def test_a_revoked_peer_is_shut_out(swarm):
    job = {**NATIVE_JOB, "clients": NAMES[:2]}
    swarm.identity("east")
    covey("ca", "revoke", swarm.ca, "east")
    shutil.copytree(swarm.ca / "revoked", swarm.identity("north") / "revoked")
    north, east = (swarm.peer(name, job, None, "--lease", "2s") for name in NAMES[:2])
    for peer in (north, east):
        wait_until(lambda: "was revoked" in peer.log)  # noqa: B023
    assert len(swarm.etcd.ledger()) <= 1


def test_status_shows_the_leader_and_who_is_absent(swarm):
    job, site = {**SCRIPT_JOB, "round": {"grace": "0.2s"}}, swarm.script(HELD)
    swarm.peer("north", job, site, port=swarm.port)
    swarm.peer("east", job, site, "--no-lead")
    wait_until(lambda: "north train 2" in swarm.tasks())
    status = swarm.status()
    assert (status["state"], status["round"], status["rounds"]) == ("training", 1, 3)
    assert [site["state"] for site in status["sites"]] == ["leading", "ready", "absent"]


def test_divergence_halts_every_peer_and_the_job_can_then_be_changed(swarm):
    site = swarm.script("if task.round == 2 and task.config['wild']: update['w'] = update['w'] * np.nan")
    job = {**SCRIPT_JOB, "trainer": {"config": {"wild": True}}}
    for peer in [swarm.peer(name, job, site) for name in NAMES]:
        assert "every update was dropped" in peer.ends(1)
    tame = {**job, "rounds": 4, "trainer": {"config": {"wild": False}}}
    assert "trainer.config.wild" in swarm.peer("east", tame, site).ends(2)
    assert "seed was 0 and is now 1" in swarm.peer("east", {**tame, "seed": 1}, site, "--change-job").ends(2)
    east = swarm.peer("east", tame, site, "--change-job").says("in the swarm as")
    for peer in (east, swarm.peer("north", tame, site), swarm.peer("south", tame, site)):
        peer.ends()
    assert len(swarm.agreed_log(NAMES)) == 4
    assert weights(swarm.out("north"))["w"].tolist() == [8] * 4


def test_a_folder_is_never_mixed_with_another_run(swarm):
    job = {**NATIVE_JOB, "clients": ["north"]}
    swarm.peer("north", job).ends()
    before = model_bytes(swarm.out("north"))
    assert "has already finished" in swarm.peer("north", job).ends()
    assert "etcd has nothing" in swarm.peer("north", {**job, "name": "other"}).ends(2)
    swarm.peer("north", {**job, "name": "other"}, out="second").ends()
    assert "is another run's" in swarm.peer("north", {**job, "name": "other"}).ends(2)
    assert "not a swarm's" in swarm.peer("north", job, out=swarm.simulate(job)).ends(2)
    empty = swarm.peer("north", job, out="third").says("give the job another `name`")
    empty.kill(signal.SIGINT)
    empty.ends(130)
    assert model_bytes(swarm.out("north")) == before


def test_etcd_is_reached_over_mutual_tls(swarm):
    own = swarm.identity("etcd-1", "--host", "127.0.0.1", "--host", "etcd.example")
    files = {
        "cert-file": own / "cert.pem",
        "key-file": own / "key.pem",
        "trusted-ca-file": swarm.ca / "ca.pem",
    }
    swarm.etcd = Etcd(swarm, flags=lambda _: {**files, "client-cert-auth": "true"})
    job, north = {**NATIVE_JOB, "clients": ["north"]}, swarm.identity("north")
    swarm.peer("north", job).ends()
    with Proxy(swarm.etcd.ports[0]) as proxy:
        env = {"https_proxy": f"http://a%40b:c@localhost:{proxy.port}", "no_proxy": "127.0.0.0/8"}
        swarm.peer("north", job, etcd="https://etcd.example", env=env).ends()
    assert {request.split()[1] for request in proxy.requests} == {"etcd.example:2379"}
    trusted = ["--lease", "2s", "--etcd-ca", swarm.ca / "ca.pem"]
    shown = ["--etcd-cert", north / "cert.pem", "--etcd-key", north / "key.pem"]
    swarm.peer("north", job, None, *trusted, *shown).ends()
    assert swarm.etcd.urls[0] in swarm.peer("north", job, None, *trusted).ends(1)
    covey("ca", "init", swarm.folder / "other")
    distrusted = ["--lease", "2s", "--etcd-ca", swarm.folder / "other/ca.pem", *shown]
    assert "TLS handshake failed" in swarm.peer("north", job, None, *distrusted).ends(1)


def test_an_unreachable_etcd_is_named(swarm):
    gone = [f"http://127.0.0.1:{free_port()}" for _ in range(2)]
    log = swarm.peer("north", NATIVE_JOB, None, "--lease", "2s", etcd=",".join(gone)).ends(1)
    assert all(f"{url} (connection refused)" in log for url in gone)
    assert not swarm.out("north").exists()
    job = {**NATIVE_JOB, "clients": ["north"]}
    assert gone[0] in swarm.peer("north", job, etcd=f"{gone[0]},{swarm.etcd.urls[0]}").ends()
    apart = f"{swarm.etcd.urls[0]},{Etcd(swarm).urls[0]}"
    assert "in different clusters" in swarm.peer("north", job, etcd=apart).ends(2)


@pytest.mark.parametrize(
    ("keys", "flags", "words"),
    [
        ({"privacy": {"clip": 1}}, [], "privacy: cannot be had in a swarm"),
        ({"round": {"quorum": 4}}, [], "a quorum of 4"),
        ({}, ["--set", "weight=0"], "weight"),
        ({}, ["--etcd", "localhost:2379"], "expected a URL"),
        ({}, ["--lease", "1s"], "--lease"),
        ({}, ["--etcd-ca", "ca.pem"], "http://"),
        ({"trainer": {"api": "swarm"}}, [], "only one of"),
    ],
)
def test_bad_input_is_refused_before_etcd_is_asked(federation, keys, flags, words):
    files = (
        federation.write("job.yaml", {**NATIVE_JOB, **keys}),
        federation.write("site.yaml", {"data": SYNTHETIC}),
    )
    places = [
        "--identity",
        federation.identity("north"),
        "--etcd",
        f"http://{federation.address}",
        "--listen",
        "127.0.0.1:0",
    ]
    assert words in refusal("swarm", *files, *places, *flags, cwd=federation.folder)


@pytest.mark.parametrize(("flags", "env"), [(["--loopback"], {}), ([], {"SWARM_LOOPBACK": "True"})])
def test_loopback_needs_no_etcd_and_no_identity(federation, flags, env):
    files = (
        federation.write("job.yaml", NATIVE_JOB),
        federation.write("site.yaml", {"data": SYNTHETIC, "weight": 2}),
    )
    assert "GPU used: yes" in covey("swarm", *files, *flags, env={**stand_in(), **env}).stdout
    assert "--identity is required" in refusal("swarm", *files)
    assert "is for a swarm's peer" in refusal("site", files[1], "--identity", "none")
