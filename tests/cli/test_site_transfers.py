"""What crosses a real network: compressed updates, a buffer in place of rounds, and cut transfers."""

import re
import signal

import numpy as np
import pytest

from federations import NAMES, NATIVE_JOB, SCRIPT_JOB
from harness import covey, metrics, wait_until, weights, write_job
from relays import Relay

SIZE = 50000
CHANGE = (
    'update["w"] = task.weights["w"] + '
    'np.random.default_rng([task.index, task.round]).standard_t(3, update["w"].shape)'
)


def change_of(site, number):
    return np.random.default_rng([site, number]).standard_t(3, SIZE).astype(np.float32)


def test_eight_bits_round_each_block_to_its_own_scale(federation):
    site = federation.script(CHANGE, size=SIZE)
    run = federation.train(SCRIPT_JOB, lambda name: site, rounds=1, compress={"bits": 8})[0]
    blocks = np.pad([change_of(index, 1) for index in range(3)], [(0, 0), (0, -SIZE % 256)]).reshape(
        3, -1, 256
    )
    scales = np.abs(blocks).max(2, keepdims=True) / np.float32(127)
    assert weights(run)["w"] == pytest.approx(
        (np.rint(blocks / scales) * scales).mean(0).ravel()[:SIZE], abs=1e-5
    )
    assert weights(run)["count"] == 1 and metrics(run)[0]["bytes_up"] < 0.26 * 3 * 4 * SIZE


def test_the_top_changes_are_sent_and_the_rest_wait_even_across_restarts(federation):
    site = federation.script(CHANGE, size=SIZE)
    job = {**SCRIPT_JOB, "rounds": 2, "compress": {"top": 0.01}}
    federation.train(job, lambda name: site)
    for member in [
        federation.server(job, "--resume", rounds=4),
        *(federation.site(name, site) for name in NAMES),
    ]:
        member.ends()
    expected, left = np.zeros(SIZE), np.zeros((3, SIZE), np.float32)
    for number in range(1, 5):
        for index in range(3):
            left[index] += change_of(index, number)
            largest = np.argsort(-np.abs(left[index]))[: SIZE // 100]
            expected[largest] += left[index, largest] / 3
            left[index, largest] = 0
    assert weights(federation.run)["w"] == pytest.approx(expected, abs=1e-5)
    assert metrics(federation.run)[-1]["bytes_up"] < 0.021 * 3 * 4 * SIZE


@pytest.mark.parametrize("compress", [{"bits": 8}, {"top": 0.1}])
def test_a_swarm_compresses_as_a_server_does(swarm, compress):
    job = {**NATIVE_JOB, "name": "trial", "model": "mlp", "compress": compress}
    swarm.train(job)
    for peer in [swarm.peer(name, job) for name in NAMES]:
        peer.ends()
    assert (swarm.out("east") / "model.safetensors").read_bytes() == (
        swarm.run / "model.safetensors"
    ).read_bytes()


def test_a_buffer_waits_for_no_site_and_scales_a_stale_update(federation):
    site = federation.script("""
        if task.kind == "train" and task.index == 2 and task.round == 1: wait_for("slow")
        if task.kind == "train" and task.index == 1 and task.round >= 4: wait_for("never")""")
    server = federation.server(SCRIPT_JOB, rounds=4, round={"buffer": 2, "grace": "1s"})
    for name in NAMES:
        federation.site(name, site)
    wait_until(lambda: "east train 4" in federation.tasks() and "south train 1" in federation.tasks())
    (federation.folder / "slow").touch()
    server.ends()
    lines = metrics(federation.run)
    assert [line["clients"] for line in lines] == [NAMES[:2]] * 3 + [["north", "south"]]
    assert [task["staleness"] for task in lines[-1]["tasks"].values()] == [0, 3]
    assert weights(federation.run)["w"] == pytest.approx(3 * 1.5 + (1 + 3 / np.sqrt(1 + 3)) / 2)


def test_a_buffer_is_scored_by_all_the_sites_and_resumes(federation):
    job = {
        **NATIVE_JOB,
        "data": {"shape": [12], "classes": 3},
        "rounds": 12,
        "round": {"buffer": 2},
        "evaluate": {"every": 4},
    }
    server = federation.server(job, rounds=10**6)
    sites = [federation.site(name).says("leave this site") for name in NAMES]
    wait_until(lambda: all(site["last_round"] for site in federation.status()["sites"]))
    reached = federation.status()["round"] + 8
    wait_until(lambda: federation.status()["round"] >= reached)
    server.kill(signal.SIGTERM)
    server.ends(128 + signal.SIGTERM)
    assert metrics(federation.run)[reached // 4 * 4 - 1]["test"]["examples"] == 90
    federation.server(job, "--resume", rounds=len(metrics(federation.run)) + 3).ends()
    assert all("finished" in site.ends() for site in sites)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"compress": {}}, "expected either `bits` or `top`"),
        ({"compress": {"bits": 4}}, "compress.bits"),
        ({"compress": {"bits": 8}, "algorithm": "scaffold"}, "would drift"),
        ({"compress": {"top": 0.1}, "server": {"aggregate": "median"}}, "for outliers"),
        ({"round": {"buffer": 4}}, "4 is more than the 3 sites"),
        ({"round": {"buffer": 2, "quorum": 2}}, "has no meaning beside round.buffer"),
        ({"round": {"staleness": 1}}, "has no meaning without round.buffer"),
        ({"round": {"buffer": 2}, "privacy": {}}, "cannot be had with `privacy`"),
        ({"round": {"buffer": 2}, "algorithm": "feddyn"}, "cannot be had with `algorithm`"),
    ],
)
def test_what_cannot_be_combined_is_refused(federation, keys, words):
    assert words in federation.server(NATIVE_JOB | keys, waits=False).ends(2)


@pytest.mark.parametrize("keys", [{"compress": {"bits": 8}}, {"round": {"buffer": 2}}])
def test_a_simulation_says_that_it_has_no_network(tmp_path, keys):
    job = write_job(tmp_path, NATIVE_JOB | keys)
    refused = covey("run", job, "--out", tmp_path / "run", status=2).stderr
    assert "is for real sites" in refused
    covey("run", job, "--out", tmp_path / "run", "--set", re.search(r"--set ([\w.]+=null)", refused)[1])


@pytest.mark.parametrize("secure", [True, False])
def test_a_link_that_never_lasts_for_a_whole_model_still_carries_it(federation, secure):
    site = federation.script('update["w"] += np.arange(len(update["w"])) % 7', size=6 * 10**6)
    np.savez(federation.folder / "start.npz", w=np.zeros(6 * 10**6), count=np.array(0))
    server = federation.server(SCRIPT_JOB, rounds=1, secure=secure, init="start.npz")
    with Relay(federation.port, lambda: 20e6) as relay:
        for name in NAMES[:2]:
            federation.site(name, site)
        federation.address = f"localhost:{relay.port}"
        federation.site("south", site)
        server.ends()
    assert relay.cuts >= 4 and federation.tasks().count("south train 1") == 1
    assert np.array_equal(weights(federation.run)["w"], np.arange(6 * 10**6) % 7 + 2)
