"""Leaders that die or sleep, peers that are cut off, and etcd's own faults."""

import os
import random
import shutil
import signal
import socket
import time
import urllib.error

import pytest

from federations import NAMES, NATIVE_JOB, SCRIPT_JOB, free_port
from harness import covey, metrics, model_bytes, summary, wait_until, weights
from manual import block, run_in_bash
from relays import Relay
from swarms import Etcd, first_paused

QUICK = ("--lease", "2s")
HELD = "if task.round == 2: wait_for('go')"


def expected_sum(log):
    """What SCRIPT gives, from who was counted in each round."""
    return sum(sum(NAMES.index(name) + 1 for name in line["clients"]) / len(line["clients"]) for line in log)


def assert_whole(swarm, names, rounds):
    log = swarm.agreed_log(names)
    found = weights(swarm.out(names[0]))
    assert found["count"] == len(log) == rounds
    assert found["w"] == pytest.approx([expected_sum(log)] * 4)
    return log


def start_pausing(swarm, job, site, stage, lease="2s"):
    """Returns the leader of round 2, once it has stopped itself there, and all the peers."""
    env = {"COVEY_SWARM_PAUSE": f"{stage} 2"}
    peers = {name: swarm.peer(name, job, site, "--lease", lease, env=env) for name in NAMES}
    return first_paused(peers), peers


@pytest.mark.parametrize("stage", ["elected", "merged", "stored", "committed"])
def test_the_others_go_on_when_the_leader_is_killed(swarm, stage):
    job, site = {**SCRIPT_JOB, "rounds": 6}, swarm.script()
    victim, peers = start_pausing(swarm, job, site, stage)
    before = swarm.etcd.ledger()
    peers.pop(victim).kill()
    for peer in peers.values():
        peer.ends()
    log = assert_whole(swarm, list(peers), 6)
    assert swarm.etcd.ledger()[: len(before)] == before
    assert (log[len(before) - (2 if stage == "committed" else 1)]["leader"] == victim) == (
        stage == "committed"
    )
    trained = [task for task in swarm.tasks() if not task.startswith(victim)]
    assert len(trained) == len(set(trained))


def test_a_leader_that_wakes_cannot_commit_and_goes_on_as_a_peer(swarm):
    job, site = {**SCRIPT_JOB, "rounds": 6}, swarm.script("if task.round == 6: wait_for('go')")
    victim, peers = start_pausing(swarm, job, site, "stored")
    paused_round = len(swarm.etcd.ledger())
    swarm.await_round(next(name for name in NAMES if name != victim), 5)
    peers[victim].kill(signal.SIGCONT)
    peers[victim].says("etcd refused its commit")
    wait_until(lambda: f"{victim} train 6" in swarm.tasks())
    (swarm.folder / "go").touch()
    for peer in peers.values():
        peer.ends()
    log = assert_whole(swarm, NAMES, 6)
    assert log[paused_round - 1]["leader"] != victim and log[-1]["clients"] == NAMES


def test_a_round_is_not_committed_until_another_peer_has_stored_it(swarm):
    job, site = {**SCRIPT_JOB, "rounds": 6}, swarm.script()
    victim, peers = start_pausing(swarm, job, site, "merged", lease="8s")
    before = swarm.etcd.ledger()
    for name in set(NAMES) - {victim}:
        peers[name].kill()
    peers[victim].kill(signal.SIGCONT)
    peers[victim].says("did not commit it: it reaches 1 of the 2 peers needed")
    assert swarm.etcd.ledger() == before


def test_a_peer_cut_off_from_etcd_waits_and_then_catches_up(swarm):
    job = {**SCRIPT_JOB, "rounds": 6}
    site = swarm.script(HELD + "\nif task.round == 6: wait_for('end')")
    swarm.etcd, allowance = Etcd(swarm), [float("inf")]
    with Relay(swarm.etcd.ports[0], lambda: allowance[0]) as relay:
        url = f"http://127.0.0.1:{relay.port}"
        peers = [swarm.peer(name, job, site, *QUICK, etcd=url if name == "south" else None) for name in NAMES]
        wait_until(lambda: "south train 2" in swarm.tasks())
        allowance[0] = 0
        relay.freeze()
        peers[2].says(f"cannot use etcd at {url}").says("so this peer waits")
        (swarm.folder / "go").touch()
        swarm.await_round("north", 5)
        assert swarm.rounds_at("south") < 5
        allowance[0] = float("inf")
        wait_until(lambda: "south train 6" in swarm.tasks())
        (swarm.folder / "end").touch()
        for peer in peers:
            peer.ends()
    assert assert_whole(swarm, NAMES, 6)[-1]["clients"] == NAMES


def test_a_leader_that_cannot_reach_the_others_gives_way(swarm):
    job, site = {**SCRIPT_JOB, "rounds": 5}, swarm.script(HELD)
    ports, allowance = [free_port(), free_port()], [float("inf")]
    with Relay(ports[0], lambda: allowance[0]) as first, Relay(ports[1], lambda: allowance[0]) as second:
        peers = [
            swarm.peer(name, job, site, *QUICK, "--advertise", f"127.0.0.1:{relay.port}", port=port)
            for name, relay, port in zip(NAMES[1:], (first, second), ports, strict=True)
        ]
        peers.append(swarm.peer("north", job, site, *QUICK))
        wait_until(lambda: sum(task.endswith("train 2") for task in swarm.tasks()) == 3)
        allowance[0] = 0
        first.freeze()
        second.freeze()
        (swarm.folder / "go").touch()
        peers[2].says("it reaches 1 of the 2 peers needed")
        allowance[0] = float("inf")
        for peer in peers:
            peer.ends()
    assert_whole(swarm, NAMES, 5)


def test_a_minority_waits_and_a_late_peer_catches_up(swarm):
    job = {**SCRIPT_JOB, "rounds": 6, "round": {"grace": "0.2s"}}
    site = swarm.script("if task.round == 4: wait_for('go')")
    north = swarm.peer("north", job, site, *QUICK).says("missing: east, south")
    assert swarm.etcd.ledger() == []
    east = swarm.peer("east", job, site, *QUICK)
    swarm.await_round("north", 3)
    east.kill()
    (swarm.folder / "go").touch()
    wait_until(lambda: north.log.count("waiting for more peers") == 2)
    assert len(swarm.etcd.ledger()) == 4
    for peer in (swarm.peer("south", job, site), north):
        peer.ends()
    log = assert_whole(swarm, ["north", "south"], 6)
    assert [line["clients"] for line in log] == [["north", "east"]] * 3 + [["north", "south"]] * 3
    east, record = swarm.peer("east", job, site).says("the run's final model"), summary(swarm.out("south"))
    for peer in (swarm.peer("south", job, site), east):
        peer.ends()
    swarm.agreed_log(NAMES)
    assert summary(swarm.out("south")) == record


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_losing_one_of_three_etcd_members_changes_nothing(swarm, fault):
    job, site = {**SCRIPT_JOB, "rounds": 5}, swarm.script(HELD)
    swarm.etcd = Etcd(swarm, 3)
    lost = next(index for index, member in enumerate(swarm.etcd.members) if "became leader" in member.log)
    urls = ",".join(swarm.etcd.urls[lost:] + swarm.etcd.urls[:lost])
    peers = [swarm.peer(name, job, site, etcd=urls) for name in NAMES]
    wait_until(lambda: sum(task.endswith("train 2") for task in swarm.tasks()) == 3)
    swarm.etcd.members[lost].kill(fault)
    (swarm.folder / "go").touch()
    for peer in peers:
        assert "joins again" not in peer.ends()
    swarm.etcd.members[lost].kill()
    assert [line["clients"] for line in assert_whole(swarm, NAMES, 5)] == [NAMES] * 5


def test_everything_stops_and_starts_and_damage_is_mended_from_the_others(swarm):
    job, site = {**SCRIPT_JOB, "rounds": 6}, swarm.script("if task.round == 4: wait_for('go')")
    peers = [swarm.peer(name, job, site) for name in NAMES]
    wait_until(lambda: sum(task.endswith("train 4") for task in swarm.tasks()) == 3)
    peers[0].kill(signal.SIGTERM)
    assert "after round 3" in peers[0].ends(143) and summary(swarm.out("north"))["status"] == "stopped"
    assert weights(swarm.out("north"))["count"] == 3
    for member in (*peers[1:], *swarm.etcd.members):
        member.kill()
    for path in (swarm.out("north") / "metrics.jsonl", swarm.out("east") / "checkpoint/latest.ckpt"):
        path.write_bytes(path.read_bytes().replace(b"round", b"ruond", 1))
    (swarm.folder / "go").touch()
    swarm.etcd.members = [swarm.etcd.start(0)]
    peers = [swarm.peer(name, job, site) for name in NAMES]
    for peer in peers:
        assert "going on from round 3" in peer.ends()
    assert "latest.ckpt is damaged: its checksum does not match, so another peer's" in peers[1].log
    assert [line["clients"] for line in assert_whole(swarm, NAMES, 6)] == [NAMES] * 6


def test_a_slow_peer_is_dropped_and_a_failed_task_is_tried_again(swarm):
    site = swarm.script("""
        if task.round == 1: wait_for('go')
        if task.round == 1 and task.index == 2: wait_for('never')
        if task.round == 2 and task.index != 2: wait_for('caught-up')
        if task.round == 2 and task.index == 2: open('caught-up', 'w')
        if task.round == 3 and task.index and not os.path.exists(task.client + '-failed'):
            open(task.client + '-failed', 'w')
            raise ValueError('once')""")
    peers = [swarm.peer(name, {**SCRIPT_JOB, "round": {"grace": "2s"}}, site) for name in NAMES]
    wait_until(lambda: "south train 1" in swarm.tasks())
    (swarm.folder / "go").touch()
    assert "gave up round 1" in peers[2].ends() and "trying again" in peers[1].ends()
    peers[0].ends()
    log = assert_whole(swarm, NAMES, 3)
    assert "round.grace" in log[0]["dropped"]["south"] and log[1]["clients"] == NAMES


@pytest.mark.parametrize("seed", map(int, os.environ.get("COVEY_FAULT_SEEDS", "1").split()))
def test_kills_at_random_moments_leave_the_undisturbed_model(swarm, seed):
    job = {
        **NATIVE_JOB,
        "rounds": 60,
        "model": "mlp",
        "server": {"momentum": 0.5},
        "round": {"quorum": "all"},
    }
    for member in (swarm.server(job), *(swarm.site(name) for name in NAMES)):
        member.ends()
    chance = random.Random(seed)
    peers = {name: swarm.peer(name, job) for name in NAMES}
    for moment in sorted(chance.sample(range(45), 12)):
        victim = chance.choice(NAMES)
        swarm.await_round(victim, moment)
        time.sleep(chance.uniform(0, 0.02))
        peers[victim].kill()
        peers[victim] = swarm.peer(victim, job)
    for peer in peers.values():
        peer.ends()
    assert len(swarm.agreed_log(NAMES)) == 60
    assert model_bytes(swarm.out("north")) == model_bytes(swarm.run)


def test_a_leader_that_the_others_cannot_dial_gives_way(swarm):
    job, site = {**SCRIPT_JOB, "round": {"grace": "1s"}}, swarm.script()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        north = swarm.peer("north", job, site, *QUICK, "--advertise", f"127.0.0.1:{silent.getsockname()[1]}")
        north.says("in the swarm as")
        for peer in (*[swarm.peer(name, job, site, *QUICK) for name in NAMES[1:]], north):
            peer.ends()
    assert "led round 0 and did not commit it" in north.log
    assert [line["clients"] for line in assert_whole(swarm, NAMES, 3)] == [NAMES[1:]] * 3


def test_the_first_listed_peer_gives_the_starting_weights_though_it_comes_last(swarm):
    site = swarm.script()
    others = [swarm.peer(name, SCRIPT_JOB, site).says("in the swarm as") for name in NAMES[1:]]
    wait_until(lambda: "live/leader" in swarm.etcd.values())
    script = swarm.folder / "train.py"
    script.write_text(script.read_text().replace("np.zeros(4)", "np.full(4, 100.0)"))
    for peer in (swarm.peer("north", SCRIPT_JOB, site), *others):
        peer.ends()
    assert weights(swarm.out("east"))["w"].tolist() == [106] * 4


def test_a_full_etcd_is_named_by_every_peer_and_the_run_goes_on_once_it_is_mended(swarm):
    swarm.etcd = Etcd(swarm, quota=1 << 20)
    job, site = {**SCRIPT_JOB, "clients": NAMES[:2]}, swarm.script(HELD)
    peers = [swarm.peer(name, job, site, *QUICK) for name in NAMES[:2]]
    wait_until(lambda: sum(task.endswith("train 2") for task in swarm.tasks()) == 2)
    with pytest.raises(urllib.error.HTTPError):
        for _ in range(10000):
            swarm.etcd.put("filler", "x" * 100000)
    (swarm.folder / "go").touch()
    for peer in peers:
        peer.says("etcd is full").says("alarm disarm")
    assert "etcd is full" in swarm.peer("north", {**job, "name": "other"}, site, out="other").ends(1)
    env = {"ETCDCTL_ENDPOINTS": swarm.etcd.urls[0]}
    run_in_bash("etcdctl del filler\n" + block("docs/swarm.md", "defrag"), swarm.folder, env)
    for peer in peers:
        peer.ends()
    assert len(swarm.agreed_log(NAMES[:2])) == 3


def test_a_peer_that_is_revoked_in_mid_run_is_not_waited_for(swarm):
    job, site = {**SCRIPT_JOB, "rounds": 5, "round": {"grace": "10m"}}, swarm.script(HELD)
    peers = [swarm.peer(name, job, site, *(["--no-lead"] if name == "south" else [])) for name in NAMES]
    wait_until(lambda: sum(task.endswith("train 2") for task in swarm.tasks()) == 3)
    covey("ca", "revoke", swarm.ca, "south")
    for name in NAMES[:2]:
        shutil.copytree(swarm.ca / "revoked", swarm.identity(name) / "revoked")
    (swarm.folder / "go").touch()
    swarm.await_round("north", 5)
    peers[2].kill(signal.SIGTERM)
    assert [line["clients"] for line in metrics(swarm.out("north"))[2:]] == [NAMES[:2]] * 3
