"""Clients' state across resumes, kills, sweeps, ranks, sites and a swarm."""

import shutil
import signal

import numpy as np
import pytest

from federations import NAMES, NATIVE_JOB, SCRIPT_JOB, SYNTHETIC
from harness import (
    assert_same_model,
    covey,
    metrics,
    model_bytes,
    refusal,
    stand_in,
    start,
    summary,
    untimed_metrics,
    wait_until,
    weights,
    write_job,
)
from ranks import launched

JOB = {
    "rounds": 6,
    "cohort": 4,
    "model": "mlp",
    "precision": "fp32",
    "data": {"synthetic": {"shape": [12], "classes": 3, "clients": 9, "examples": 10, "test": 20}},
    "local": {"batch": 4},
    "evaluate": {"every": 2, "holdout": 0.2},
}
KINDS = {
    "scaffold": {"algorithm": "scaffold", "personal": ["fc3.*"]},
    "feddyn": {"algorithm": "feddyn"},
    "ditto": {"algorithm": "ditto"},
    "alone": {"algorithm": "alone"},
}


def run(folder, name, *flags, env=None, **keys):
    covey("run", write_job(folder, JOB, **keys), "--out", folder / name, *flags, env=env)
    return folder / name


def assert_same_run(found, expected):
    assert model_bytes(found) == model_bytes(expected)
    assert untimed_metrics(found) == untimed_metrics(expected)
    assert (found / "clients.csv").read_text() == (expected / "clients.csv").read_text()


def assert_like_run(found, expected):
    assert_same_model(found, expected)
    assert summary(found)["validation"]["loss"] == pytest.approx(
        summary(expected)["validation"]["loss"], rel=1e-5
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_resumed_run_whose_state_is_on_the_disk_has_the_same_bytes(tmp_path, kind):
    whole = run(tmp_path, "whole", **KINDS[kind])
    for rounds in (2, 4, 6):
        resumed = run(
            tmp_path,
            "run",
            *["--resume"] * (rounds > 2),
            env={"COVEY_STATE_MEMORY": "1KiB"},
            rounds=rounds,
            **KINDS[kind],
        )
    assert_same_run(resumed, whole)


@pytest.mark.parametrize("kind", ["scaffold", "ditto"])
def test_a_gpu_a_sweep_and_ranks_train_the_same(tmp_path, kind):
    data = {"train": "train.npz", "partition": {"clients": 9}}
    random = np.random.RandomState(0)
    np.savez(tmp_path / "train.npz", x=random.randn(95, 12).astype(np.float32), y=random.randint(0, 3, 95))
    keys = {**KINDS[kind], "data": data, "seed": 1}
    alone = run(tmp_path, "alone", **keys)
    assert_like_run(
        run(tmp_path, "sweep", "--sweep", "seed=0,1", "--sweep", "local.lr=0.1,0.02", **keys)
        / "local.lr=0.1,seed=1",
        alone,
    )
    covey("run", tmp_path / "job.yaml", "--out", tmp_path / "ranks", **launched(3))
    assert_like_run(tmp_path / "ranks", alone)
    assert_like_run(
        run(tmp_path, "gpu", "--parallel", "3", env={**stand_in(), "COVEY_STATE_MEMORY": "1KiB"}, **keys),
        alone,
    )


def test_a_killed_run_goes_on_to_the_same_bytes_from_either_checkpoint(tmp_path):
    keys = {
        **KINDS["scaffold"],
        "model": "logistic",
        "personal": ["fc.bias"],
        "local": {"batch": 4, "lr": 0.001},
    }
    job, folder = write_job(tmp_path, JOB, **keys, rounds=10**8), tmp_path / "run"
    run_of = lambda rounds: covey("run", job, "--out", folder, "--resume", "--set", f"rounds={rounds}")  # noqa: E731
    for rounds in (4, 8):
        run_of(rounds)
    process = start("run", job, "--out", folder, "--resume", env={"COVEY_STATE_MEMORY": "1KiB"})
    wait_until(lambda: (folder / "metrics.jsonl").read_text().count("\n") > 40)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    rounds = 2 * (folder / "metrics.jsonl").read_text().count("\n")
    shutil.copytree(folder, tmp_path / "copy")
    run_of(rounds)
    (tmp_path / "copy/checkpoint/latest.ckpt").write_bytes(b"")
    covey("run", job, "--out", tmp_path / "copy", "--resume", "--set", f"rounds={rounds}")
    whole = run(tmp_path, "whole", **keys, rounds=rounds)
    assert_same_run(folder, whole)
    assert_same_run(tmp_path / "copy", whole)


def test_lost_or_damaged_state_is_never_taken_for_zeros(tmp_path):
    states = run(tmp_path, "run", algorithm="scaffold") / "checkpoint/clients.states"
    resume = ("run", tmp_path / "job.yaml", "--out", tmp_path / "run", "--resume", "--set", "rounds=9")
    states.write_bytes(bytes(states.stat().st_size))
    assert "does not match its checksum" in refusal(*resume)
    states.unlink()
    assert "clients.states is missing" in refusal(*resume)


def test_a_dropped_update_leaves_its_clients_state_as_it_was(tmp_path):
    x = np.ones((8, 2), np.float32)
    x[4:] = 3e38
    np.savez(tmp_path / "train.npz", x=x, y=np.arange(8) % 2, client=np.arange(8) // 4)
    folder = run(
        tmp_path,
        "run",
        data={"train": "train.npz"},
        cohort=2,
        evaluate={"every": 0},
        personal=["fc3.*"],
        algorithm="scaffold",
    )
    assert all(list(line["dropped"]) == ["1"] for line in metrics(folder))
    assert (
        "had not yet trained"
        in covey("export", folder, "--client", 1, "--out", tmp_path / "own.safetensors").stderr
    )


def test_a_hundred_thousand_clients_keep_state_in_bounded_memory(tmp_path):
    data = {"synthetic": {"shape": [100], "classes": 10, "clients": 100000, "examples": 1, "test": 10}}
    keys = {"model": "logistic", "data": data, "cohort": 4000, "evaluate": {"every": 0}, "rounds": 10}
    plain = run(tmp_path, "plain", **keys)
    folder = run(tmp_path, "run", env={"COVEY_STATE_MEMORY": "4MiB"}, algorithm="scaffold", **keys)
    grown = (
        summary(folder)["devices"][0]["peak_memory_bytes"] - summary(plain)["devices"][0]["peak_memory_bytes"]
    )
    assert grown < 0.5 * (folder / "checkpoint/clients.states").stat().st_size


AT_SITES = {
    **NATIVE_JOB,
    "rounds": 4,
    "cohort": 2,
    "model": "mlp",
    "evaluate": {"every": 2, "holdout": 0.5, "metrics": ["auc", "f1"]},
}


def assert_own_models(federation, simulated, folders):
    for name, folder in zip(NAMES, folders, strict=True):
        for place, file in (("site", folder / "personal.safetensors"), ("export", None)):
            (federation.folder / place).mkdir(exist_ok=True)
            out = federation.folder / place / "model.safetensors"
            shutil.copy(file, out) if file else covey("export", simulated, "--client", name, "--out", out)
        assert_same_model(federation.folder / "site", federation.folder / "export")


@pytest.mark.parametrize("kind", ["scaffold", "ditto"])
def test_sites_keep_their_state_over_a_restart_and_never_send_it(federation, kind):
    job, folders = {**AT_SITES, **KINDS[kind]}, [federation.folder / f"at-{name}" for name in NAMES]
    for rounds in (2, 4):
        members = [federation.server(job, *["--resume"] * (rounds > 2), rounds=rounds)]
        members += [
            federation.site(name, {"data": SYNTHETIC}, "--out", out)
            for name, out in zip(NAMES, folders, strict=True)
        ]
        for member in members:
            member.ends()
    simulated = federation.simulate(job)
    assert_like_run(federation.run, simulated)
    for metric in ("auc", "f1"):
        assert summary(federation.run)["validation"][metric] == pytest.approx(
            summary(simulated)["validation"][metric], abs=0.01
        )
    assert_own_models(federation, simulated, folders)
    assert not (federation.run / "checkpoint/clients.states").exists()
    if kind == "scaffold":
        assert np.array_equal(
            weights(federation.run)["fc3.weight"],
            weights(
                federation.simulate(
                    job, "--set", "local.lr=0.3", "--out", federation.folder / "other"
                ).with_name("other")
            )["fc3.weight"],
        )

    if kind == "scaffold":
        other = federation.server(job, "--resume", waits=False, rounds=9, clients=NAMES[:2])
        assert "clients was" in other.ends(2)

    shutil.rmtree(folders[0] / "state")
    federation.server(job, "--resume", rounds=9, cohort=3)
    assert "is missing, and holds this site's state" in federation.site(
        NAMES[0], {"data": SYNTHETIC}, "--out", folders[0]
    ).ends(2)


def test_a_site_keeps_its_state_from_a_job_that_has_other_terms(federation):
    job = {**NATIVE_JOB, "clients": NAMES[:1], "algorithm": "ditto"}
    out = ("--out", federation.folder / "site")
    for member in (federation.server(job), federation.site(NAMES[0], None, *out)):
        member.ends()
    for file in (federation.folder / "site/state").iterdir():
        file.write_bytes(file.read_bytes().replace(b"ditto", b"other"))
    federation.server(job, "--resume", rounds=5)
    assert "has changed since this site made its state" in federation.site(NAMES[0], None, *out).ends(2)


def test_scores_that_lack_a_site_do_not_choose_the_best_model(federation):
    script = federation.script("""
        if task.kind == "evaluate":
            if task.index == 0 and task.round == 2:
                os._exit(1)
            task.reply(examples=1, metrics={"loss": 100 - task.round if task.index == 0 else 0})
            continue
    """)
    keys = {"evaluate": {"every": 1, "best": "loss"}, "round": {"quorum": 2, "grace": "2s"}, "rounds": 2}
    server = federation.server(SCRIPT_JOB, **keys)
    for name in NAMES:
        federation.site(name, script)
    assert "do not count for evaluate.best" in server.ends()
    assert summary(federation.run)["best"]["round"] == 1


def test_krum_takes_the_median_of_a_round_that_has_too_few_updates(tmp_path):
    x = np.random.RandomState(0).randn(20, 2).astype(np.float32)
    x[16:] = 3e38
    np.savez(tmp_path / "train.npz", x=x, y=np.arange(20) % 2, client=np.arange(20) // 4)
    keys = {"data": {"train": "train.npz"}, "cohort": 5, "evaluate": {"every": 0}}
    assert_same_model(
        *(run(tmp_path, rule, server={"aggregate": rule}, **keys) for rule in ("krum", "median"))
    )


def test_a_swarms_peers_keep_their_own_state(swarm):
    job = {**AT_SITES, **KINDS["scaffold"], "cohort": 3, "round": {"quorum": "all"}}
    for peer in [swarm.peer(name, job) for name in NAMES]:
        peer.ends()
    simulated = swarm.simulate(job)
    assert_like_run(swarm.out(NAMES[0]), simulated)
    assert_own_models(swarm, simulated, [swarm.out(name) for name in NAMES])


def test_sites_train_privately_and_send_no_training_loss(federation):
    job = {**NATIVE_JOB, "privacy": {"unit": "example", "noise_multiplier": 2}}
    members = [federation.server(job), *(federation.site(name) for name in NAMES)]
    for member in members:
        member.ends()
    assert summary(federation.run)["epsilon"] == summary(federation.simulate(job))["epsilon"] > 0
    assert all(
        line["train"] is None and line["tasks"]["north"]["loss"] is None for line in metrics(federation.run)
    )
    assert model_bytes(federation.run) != model_bytes(federation.folder / "simulated")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"personal": ["fc"]}, "'fc' matches none of the model's weights"),
        ({"personal": ["norms"]}, "no norm layer"),
        ({"algorithm": "FedBN"}, "personal: [norms]"),
        ({"algorithm": "scaffold", "local": {"optimizer": "adam"}}, "scaffold has no measure"),
        ({"algorithm": "ditto", "personal": ["fc1.*"]}, "already has a whole model"),
        ({"algorithm": "scaffold", "privacy": {}, "evaluate": {}}, "would void the privacy guarantee"),
        ({"personal": ["fc1.*"], "privacy": {}, "evaluate": {}}, "trained with no noise"),
        ({"server": {"aggregate": "krum"}}, "faulty"),
        ({"algorithm": "mine.py"}, "FILE.py:CLASS"),
        ({"algorithm": "absent.py:Mine"}, "absent.py"),
    ],
)
def test_what_cannot_be_had_is_refused_before_anything_is_written(tmp_path, keys, cause):
    assert cause in refusal("run", write_job(tmp_path, JOB, **keys), "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()
