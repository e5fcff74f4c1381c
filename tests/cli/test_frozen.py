"""Frozen weights are stored and sent once, and every result is as if they had been sent each time."""

import re
import urllib.request

from federations import NAMES, NATIVE_JOB, free_port
from harness import assert_same_model, covey, model_bytes, refusal, wait_until, write_job

FROZEN = {"model": "mlp", "frozen": ["fc1.*", "fc2.*"]}


def checkpoint_share(run):
    return (run / "checkpoint/latest.ckpt").stat().st_size / (run / "model.safetensors").stat().st_size


def test_a_checkpoint_leaves_them_out_and_still_resumes(tmp_path):
    job = write_job(tmp_path, **FROZEN, rounds=4, server={"momentum": 0.5})
    covey("run", job, "--out", tmp_path / "whole")
    assert checkpoint_share(tmp_path / "whole") < 0.1
    covey("run", job, "--out", tmp_path / "broken", "--set", "rounds=2")
    for change in ("seed=99", "frozen=fc1.*", "initializer=glorot"):
        assert "cannot resume" in refusal(
            "run", job, "--out", tmp_path / "broken", "--resume", "--set", change
        )
    covey("run", job, "--out", tmp_path / "broken", "--resume")
    assert model_bytes(tmp_path / "broken") == model_bytes(tmp_path / "whole")


def test_a_site_fetches_them_once_and_never_sends_them(federation):
    port = free_port()
    federation.server(
        {**NATIVE_JOB, **FROZEN, "rounds": 10**6}, "--metrics", f"127.0.0.1:{port}", clients=NAMES[:1]
    )
    federation.site(NAMES[0])

    def read_counts():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as page:
            return {
                name: float(value)
                for name, value in re.findall(r"^covey_(\w+) (\S+)$", page.read().decode(), re.M)
            }

    wait_until(lambda: read_counts()["round"] >= 10)
    counts = read_counts()
    frozen_bytes = 4 * 200 * 200
    assert (
        frozen_bytes < counts["sent_bytes_total"] < 1.2 * frozen_bytes + 1.5 * counts["received_bytes_total"]
    )
    assert counts["received_bytes_total"] < 0.05 * frozen_bytes * (counts["round"] + 2)


def test_a_server_and_a_swarm_agree_with_the_simulation(swarm):
    job = {
        **NATIVE_JOB,
        **FROZEN,
        "name": "trial",
        "rounds": 4,
        "evaluate": {"every": 2},
        "round": {"quorum": 3},
    }
    for member in (
        swarm.server(job),
        *(swarm.site(name, None, "--out", swarm.folder / f"site-{name}") for name in NAMES),
    ):
        member.ends()
    for peer in [swarm.peer(name, job) for name in NAMES]:
        assert "finished 4 rounds" in peer.ends() and "warning" not in peer.log
    swarm.agreed_log(NAMES)
    assert (
        model_bytes(swarm.out("north")) == model_bytes(swarm.run) == model_bytes(swarm.folder / "site-east")
    )
    assert max(checkpoint_share(swarm.run), checkpoint_share(swarm.out("east"))) < 0.1
    assert_same_model(swarm.run, swarm.simulate(job))
