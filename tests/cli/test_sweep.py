"""A sweep's runs train as one cohort, and each comes out as it would alone."""

import itertools
import shutil
import signal

import numpy as np
import pytest

from harness import (
    covey,
    metrics,
    model_bytes,
    refusal,
    relative_error,
    stand_in,
    start,
    summary,
    wait_until,
    weights,
    write_job,
)
from model_trial import STORED, Trial


@pytest.fixture
def job(tmp_path):
    """Ragged clients, dealt by the seed, of a model whose large layers are factored."""
    random = np.random.RandomState(0)
    np.savez(tmp_path / "data.npz", x=random.randn(40, 50), y=np.arange(40) % 3)
    data = {"train": "data.npz", "test": "data.npz", "partition": {"kind": "dirichlet", "clients": 5}}
    local = {"batch": 4, "lr": 0.01, "weight_decay": 0.1}
    return write_job(tmp_path, model="mlp", data=data, cohort=3, rounds=2, precision="fp32", local=local)


def sweep_flags(swept):
    return [f"--sweep={key}={','.join(values)}" for key, values in swept.items()]


def check_against_lone_runs(job, swept, *flags, env=None):
    folder = job.parent
    result = covey("run", job, "--out", folder / "sweep", *sweep_flags(swept), *flags, env=env)
    for values in itertools.product(*swept.values()):
        settings = [f"{key}={value}" for key, value in zip(swept, values, strict=True)]
        label = ",".join(sorted(settings))
        together, alone = folder / "sweep" / label, folder / label
        covey("run", job, "--out", alone, *(f"--set={setting}" for setting in settings))
        assert (together / "job.yaml").read_text() == (alone / "job.yaml").read_text()
        for name, tensor in weights(alone).items():
            assert relative_error(weights(together)[name], tensor) < 1e-5, (label, name)
        for ours, theirs in zip(metrics(together), metrics(alone), strict=True):
            assert ours["clients"] == theirs["clients"]
            assert ours["train"] == pytest.approx(theirs["train"], rel=1e-5)
        assert summary(together)["test"] == pytest.approx(summary(alone)["test"], rel=1e-5)
        assert f"{label} " in result.stdout
    return result


@pytest.mark.parametrize(("device", "parallel"), [("cpu", 1), ("cpu", 2), ("cuda", 12), ("cuda", 5)])
def test_rates_and_seeds_train_together(job, device, parallel):
    swept = {"local.lr": ["0.01", "0.1"], "seed": ["0", "1"]}
    env = stand_in() if device == "cuda" else None
    assert (
        "12 a round, of 4 runs together"
        in check_against_lone_runs(job, swept, "--device", device, "-t", parallel, env=env).stderr
    )


@pytest.mark.parametrize(
    "swept",
    [
        {"local.momentum": ["0", "0.9"], "rounds": ["1", "3"]},
        {"server.aggregate": ["mean", "median"], "cohort": ["1", "all"]},
        {"local.clip": ["0.1", "100"], "data.partition.clients": ["3", "9"]},
        {"server.optimizer": ["sgd", "adagrad"], "server.lr": ["0.01"]},
    ],
)
def test_runs_of_one_cohort_may_differ_widely(job, swept):
    assert "groups" not in check_against_lone_runs(job, swept).stderr


def test_runs_that_cannot_share_a_cohort_take_turns(job):
    assert (
        "in 2 groups" in check_against_lone_runs(job, {"local.batch": ["2", "5"], "seed": ["0", "1"]}).stderr
    )


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_run_has_its_own_statistics_and_frozen_weights(tmp_path, device):
    trial = Trial.load(STORED / "shared-and-frozen.npz")
    job = trial.write(tmp_path, STORED / "shared-and-frozen.pt2")
    np.savez(tmp_path / "a.npz", **trial.start)
    np.savez(tmp_path / "b.npz", **{**trial.start, "frozen.bias": trial.start["frozen.bias"] + 1})
    covey(
        "run",
        job,
        "--out",
        tmp_path / "sweep",
        "--sweep=init=b.npz,a.npz",
        "--device",
        device,
        env=stand_in() if device == "cuda" else None,
    )
    trial.check(tmp_path / "sweep/init=a.npz", 1e-4)
    assert summary(tmp_path / "sweep/init=b.npz")["test"] != summary(tmp_path / "sweep/init=a.npz")["test"]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_run_that_diverges_leaves_the_others_whole(job, device):
    env = stand_in() if device == "cuda" else None
    result = covey(
        "run", job, "--sweep", "local.lr=1e30,0.01", "--device", device, status=1, cwd=job.parent, env=env
    )
    assert "failed: training diverged" in result.stdout
    (sweep,) = (job.parent / "runs").iterdir()
    assert summary(sweep / "local.lr=1e30")["status"] == "failed"
    covey("run", job, "--out", job.parent / "alone")
    assert summary(sweep / "local.lr=0.01")["test"] == pytest.approx(
        summary(job.parent / "alone")["test"], rel=1e-5
    )


def test_a_stopped_sweep_resumes_to_the_same_bytes(job):
    sweep, labels = job.parent / "sweep", ["seed=0", "seed=1"]
    process = start("run", job, "--out", sweep, "--sweep", "seed=0,1", "--set", "rounds=1000000")
    log = sweep / "seed=1/metrics.jsonl"
    wait_until(lambda: log.exists() and log.stat().st_size > 0)
    process.send_signal(signal.SIGTERM)
    assert "run the same sweep with --resume" in process.communicate()[1]
    assert process.returncode == 143
    (done,) = {summary(sweep / label)["rounds"] for label in labels}

    for folder, flags in ((sweep, ["--resume"]), (job.parent / "whole", [])):
        covey("run", job, "--out", folder, "--sweep", "seed=0,1", "--set", f"rounds={done + 2}", *flags)
    for label in labels:
        assert model_bytes(sweep / label) == model_bytes(job.parent / "whole" / label)


def test_a_run_and_a_sweep_do_not_share_a_folder(job):
    run, sweep = job.parent / "run", job.parent / "sweep"
    covey("run", job, "--out", run)
    covey("run", job, "--out", sweep, "--sweep", "seed=0,1")
    before = sorted(job.parent.rglob("*"))
    assert "holds a sweep" in refusal("run", job, "--out", sweep)
    assert "holds one run" in refusal("run", job, "--out", run, "--sweep", "seed=0,1")
    assert sorted(job.parent.rglob("*")) == before


def test_resuming_tells_a_sweep_from_a_run(job):
    covey("run", job, cwd=job.parent)
    covey("run", job, "--sweep", "seed=0,1", cwd=job.parent)
    run, sweep = sorted((job.parent / "runs").iterdir())
    covey("run", job, "--resume", "--set", "rounds=3", cwd=job.parent)
    covey("run", job, "--resume", "--set", "rounds=4", "--sweep", "seed=1,0", cwd=job.parent)
    assert (summary(run)["rounds"], summary(sweep / "seed=1")["rounds"]) == (3, 4)
    assert "holds a sweep" in refusal("run", job, "--resume", "--out", sweep)
    assert "none of this sweep's runs" in refusal(
        "run", job, "--resume", "--out", sweep, "--sweep", "seed=5,6"
    )


def test_one_run_of_a_sweep_resumes_alone(job):
    covey("run", job, "--out", job.parent / "sweep", "--sweep", "seed=0,1")
    run = job.parent / "sweep/seed=1"
    covey("run", run / "job.yaml", "--out", run, "--resume", "--set", "rounds=3")
    assert summary(run)["resumed_from"] == 2


def test_a_private_run_that_shared_a_cohort_resumes_under_a_new_key(job):
    private = ["--set", "privacy={clip: 1}", "--set", "data.classes=3"]
    covey("run", job, "--out", job.parent / "first", "--sweep", "seed=0,1", *private)
    shutil.copytree(job.parent / "first", job.parent / "second")
    copies = [job.parent / name / "seed=0" for name in ("first", "second")]
    for copy in copies:
        covey("run", job, "--out", copy, "--resume", "--set", "rounds=3", *private)
    assert model_bytes(copies[0]) != model_bytes(copies[1])


@pytest.mark.parametrize(
    ("sweeps", "message"),
    [
        (["local.lr"], "expected KEY.PATH=A,B"),
        (["local.lr=0.1,"], "no empty value"),
        (["local.lr=0.1,fast"], "--sweep: local.lr: expected"),
        (["local.rl=1,2"], "did you mean"),
        (["seed=1,1"], "would be that of two runs"),
        (["local.lr=0." + "1" * 300], "too long a name"),
        (["seed=1", "seed=2"], "swept twice"),
        (["cohort=2,6"], "more than the number of clients"),
        ([f"{key}={','.join(map(str, range(1, 30)))}" for key in ("seed", "rounds")], "more than 256 runs"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_written(job, sweeps, message):
    assert message in refusal("run", job, *(f"--sweep={sweep}" for sweep in sweeps), cwd=job.parent)
    assert not (job.parent / "runs").exists()
