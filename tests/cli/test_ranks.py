"""One cohort split over MPI's ranks, and over several stand-in GPUs."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from devices import on_device
from fake_gpus import uuid
from harness import (
    COVEY,
    PATIENCE,
    assert_same_model,
    covey,
    environment,
    metrics,
    model_bytes,
    refusal,
    stand_in,
    start,
    summary,
    wait_until,
    weights,
    write_job,
)
from model_trial import STORED, Trial
from ranks import launched

SIZES = (40, 1, 9, 3, 17, 5, 2)


def uneven_job(folder, model="logistic", sizes=SIZES, **keys):
    random = np.random.RandomState(0)
    for name in ("train", "test"):
        owners = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
        images = random.rand(len(owners), 1, 8, 8).astype(np.float32)
        np.savez(folder / name, x=images, y=random.randint(0, 3, len(owners)), client=owners)
    data = {"train": "train.npz", "test": "test.npz", "classes": 3}
    usual = {"rounds": 4, "precision": "fp32", "local": {"batch": 4, "lr": 0.01}, "evaluate": {"every": 3}}
    return write_job(folder, usual, model=model, data=data, **keys)


def assert_same_run(found, expected):
    assert_same_model(found, expected)
    for line, other in zip(metrics(found), metrics(expected), strict=True):
        assert [line.get(key) for key in ("clients", "dropped", "examples")] == [
            other.get(key) for key in ("clients", "dropped", "examples")
        ]
        assert line["train"] == pytest.approx(other["train"], rel=1e-4)
        if "test" in other:
            assert line["test"].pop("spread", None) == pytest.approx(other["test"].pop("spread", None))
            assert line["test"] == pytest.approx(other["test"], rel=1e-4)


def split(way, count):
    """The flags and the harness's keywords."""
    if way == "ranks":
        return [], launched(count)
    return ["--gpus", ",".join(map(str, range(count)))], {"env": stand_in(gpus=count)}


JOBS = {
    "logistic": {},
    "more-ranks-than-clients": {"sizes": (6, 3)},
    "sampled-adam": {"cohort": 4, "server": {"optimizer": "adam", "lr": 0.01}},
    "median": {"server": {"aggregate": "median"}},
    "fednova": {"algorithm": "fednova", "local": {"batch": 4, "lr": 0.01, "prox": 0.5}},
    "cnn": {"model": "fedavg-cnn", "rounds": 1},
}


@pytest.mark.parametrize(("way", "count"), [("ranks", 2), ("ranks", 3), ("gpus", 3)])
@pytest.mark.parametrize("name", JOBS)
def test_a_split_run_gives_the_model_and_the_log_of_a_whole_one(tmp_path, name, way, count):
    job = uneven_job(tmp_path, **JOBS[name])
    flags, options = split(way, count)
    covey("run", job, "--out", tmp_path / "whole")
    result = covey("run", job, "--out", tmp_path / "split", *flags, **options)
    assert_same_run(tmp_path / "split", tmp_path / "whole")
    assert result.stdout.count("run folder") == 1
    assert len(summary(tmp_path / "split")["devices"]) == count


@pytest.mark.parametrize("way", ["ranks", "gpus"])
@pytest.mark.parametrize("name", ["norms", "counter-ties", "shared-and-frozen", "cosine"])
def test_a_split_run_matches_pytorch(tmp_path, name, way):
    trial = Trial.load(STORED / f"{name}.npz")
    flags, options = split(way, 2)
    covey("run", trial.write(tmp_path, STORED / f"{name}.pt2"), "--out", tmp_path / "run", *flags, **options)
    trial.check(tmp_path / "run", 1e-4)


@pytest.mark.parametrize("way", ["ranks", "gpus"])
def test_a_split_private_run_differs_from_a_whole_one_by_their_noise_alone(tmp_path, way):
    job = uneven_job(tmp_path, "mlp", rounds=1, privacy={"clip": 0.001, "noise_multiplier": 0.01})
    flags, options = split(way, 3)
    covey("run", job, "--out", tmp_path / "whole")
    covey("run", job, "--out", tmp_path / "split", *flags, **options)
    one, other = (np.concatenate([*weights(tmp_path / run).values()], None) for run in ("whole", "split"))
    # Over 53,000 weights, this is 6 standard errors.
    assert np.std(one - other) == pytest.approx(2**0.5 * 0.001 * 0.01 / len(SIZES), rel=0.02)
    assert not any("ranks" in line for line in metrics(tmp_path / "split"))


@pytest.mark.parametrize("way", ["ranks", "gpus"])
def test_a_sweep_splits_too(tmp_path, way):
    arguments = ["run", uneven_job(tmp_path), "--sweep", "local.lr=0.01,0.03", "--sweep", "local.batch=3,4"]
    flags, options = split(way, 2)
    covey(*arguments, "--out", tmp_path / "whole")
    covey(*arguments, "--out", tmp_path / "split", *flags, **options)
    runs = list((tmp_path / "whole").glob("local*"))
    assert len(runs) == 4
    for run in runs:
        assert_same_run(tmp_path / "split" / run.name, run)


def test_a_client_with_a_nan_is_dropped_at_any_rank(tmp_path):
    job = uneven_job(tmp_path, sizes=(4, 4, 4), loss="mse")
    arrays = dict(np.load(tmp_path / "train.npz"))
    arrays["x"][arrays["client"] == 1] = 1e30
    np.savez(tmp_path / "train.npz", **arrays)
    flags = ["--set", "data.classes="]
    covey("run", job, "--out", tmp_path / "whole", *flags)
    covey("run", job, "--out", tmp_path / "split", *flags, **launched(3))
    assert list(metrics(tmp_path / "split")[0]["dropped"]) == ["1"]
    assert_same_run(tmp_path / "split", tmp_path / "whole")


def test_resuming_repeats_the_bytes_with_as_many_ranks_and_rounds_with_others(tmp_path):
    job = uneven_job(tmp_path, server={"momentum": 0.9})
    covey("run", job, "--out", tmp_path / "unbroken", **launched(3))
    covey("run", job, "--out", tmp_path / "same", "--set", "rounds=3", **launched(3))
    for other in ("two", "alone"):
        shutil.copytree(tmp_path / "same", tmp_path / other)
    covey("run", job, "--out", tmp_path / "same", "--resume", **launched(3))
    assert model_bytes(tmp_path / "same") == model_bytes(tmp_path / "unbroken")
    assert "differ by rounding" in covey("run", job, "-w", tmp_path / "two", "--resume", **launched(2)).stderr
    covey("run", job, "--out", tmp_path / "alone", "--resume")
    for other in ("two", "alone"):
        assert_same_run(tmp_path / other, tmp_path / "unbroken")


def process_of(launcher, rank):
    for child in Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split():
        if f"OMPI_COMM_WORLD_RANK={rank}\0".encode() in Path(f"/proc/{child}/environ").read_bytes():
            return int(child)
    raise AssertionError(f"there is no rank {rank}")


@pytest.mark.parametrize(
    ("rank", "number"), [(0, signal.SIGKILL), (2, signal.SIGKILL), (1, signal.SIGTERM), (None, signal.SIGINT)]
)
def test_a_killed_rank_ends_the_run_which_then_resumes(tmp_path, rank, number):
    job, run = uneven_job(tmp_path, rounds=10**9), tmp_path / "run"
    with start("run", job, "--out", run, **launched(3)) as launcher:
        try:
            wait_until(lambda: (run / "model.safetensors").exists() and len(metrics_text(run)) > 1000)
            os.kill(launcher.pid if rank is None else process_of(launcher, rank), number)
            launcher.communicate(timeout=PATIENCE)
        finally:
            launcher.terminate()
    assert launcher.returncode != 0
    rounds = f"rounds={metrics_text(run).count(chr(10)) + 2}"
    covey("run", job, "--out", run, "--resume", "--set", rounds, **launched(2))
    covey("run", job, "--out", tmp_path / "whole", "--set", rounds)
    assert_same_model(run, tmp_path / "whole", 1e-4)
    assert [line["round"] for line in metrics(run)] == [line["round"] for line in metrics(tmp_path / "whole")]
    if number == signal.SIGTERM:
        assert summary(run)["resumed_from"] > 0


def test_a_stop_while_a_frozen_rank_owes_its_score_still_leaves_every_round(tmp_path):
    data = {"synthetic": {"shape": [1, 28, 28], "classes": 3, "clients": 2, "examples": 1, "test": 2000}}
    job = write_job(tmp_path, rounds=10**9, model="dropout-cnn", data=data, evaluate={"every": 1})
    run = tmp_path / "run"
    with start("run", job, "--out", run, **launched(2)) as launcher:
        try:
            wait_until(lambda: (run / "metrics.jsonl").exists() and metrics_text(run))
            time.sleep(0.1)
            os.kill(process_of(launcher, 1), signal.SIGSTOP)
            os.kill(process_of(launcher, 0), signal.SIGTERM)
            errors = launcher.communicate(timeout=PATIENCE)[1]
        finally:
            launcher.terminate()
    assert f"after round {len(metrics(run))}, with a checkpoint written" in errors


def metrics_text(run):
    return (run / "metrics.jsonl").read_text()


def test_a_signal_stops_a_run_on_several_gpus_with_a_checkpoint(tmp_path):
    job, run = uneven_job(tmp_path, rounds=10**9), tmp_path / "run"
    with start("run", job, "--out", run, "--gpus", "all", env=stand_in(gpus=2)) as process:
        wait_until(lambda: (run / "metrics.jsonl").exists() and metrics_text(run))
        process.terminate()
        assert "with a checkpoint written" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 143
    assert [device["uuid"] for device in summary(run)["devices"]] == [uuid(0), uuid(1)]


@pytest.mark.parametrize(("cards", "expected"), [(2, [0, 1, 0]), (1, [0, 0, 0])])
def test_each_rank_takes_a_local_gpu_and_they_share_when_there_are_too_few(tmp_path, cards, expected):
    job = uneven_job(tmp_path)
    covey("run", job, "--out", tmp_path / "whole")
    covey("run", job, "--out", tmp_path / "split", **launched(3, stand_in(gpus=cards)))
    devices = summary(tmp_path / "split")["devices"]
    assert [device["uuid"] for device in devices] == [uuid(index) for index in expected]
    assert all(device["busy"] > 0 for device in devices)
    assert_same_run(tmp_path / "split", tmp_path / "whole")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "local.lr=0.5"], "local.lr is 0.5, and at rank 0 it is 0.01"),
        (["--set", "data.train=test.npz"], "the data's checksum is"),
        (["--set", "data.train=absent.npz"], "absent.npz"),
        (["--sweep", "seed=1,2"], "--sweep"),
    ],
)
def test_a_rank_that_differs_is_named(tmp_path, flags, message):
    arguments = ["run", uneven_job(tmp_path), "--out", tmp_path / "run"]
    text = refusal(*arguments, ":", "-n", 1, COVEY, *arguments, *flags, **launched(1))
    assert "error: rank 1" in text
    assert message in text
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rounds": "many"}, "rounds"),
        ({"cohort": 99}, "cohort"),
        (
            {"model": None, "data": None, "clients": 2, "trainer": {"command": "true"}},
            "only the native engine",
        ),
    ],
)
def test_a_bad_job_is_refused_once(tmp_path, keys, message):
    text = refusal("run", write_job(tmp_path, **keys), cwd=tmp_path, **launched(3))
    assert text.count("error: ") == 1
    assert message in text


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_a_launcher_without_the_plug_in_stops_the_run(tmp_path, variable):
    alone = shutil.copy(COVEY, tmp_path)
    command = [alone, "run", write_job(tmp_path), "--out", tmp_path / "run"]
    result = subprocess.run(command, env=environment({variable: "4"}), capture_output=True, text=True)
    assert result.returncode == 2
    assert "a launcher started 4 ranks, and Covey's MPI plug-in cannot be loaded" in result.stderr
    assert not (tmp_path / "run").exists()
    subprocess.run(command, env=environment({variable: "4", "COVEY_MPI": "off"}), check=True)


def test_a_launcher_of_another_mpi_is_noticed(tmp_path):
    env = launched(1, {"SLURM_STEP_NUM_TASKS": "2", "OMPI_MCA_ess_singleton_isolated": "1"})["env"]
    assert "MPI has joined 1" in refusal("run", write_job(tmp_path), cwd=tmp_path, env=env)


@pytest.mark.parametrize("way", ["ranks", "gpus"])
@pytest.mark.parametrize("name", ["logistic", "cnn"])
def test_a_run_splits_on_a_real_gpu(tmp_path, name, way):
    flags, env = on_device("cuda")
    if way == "gpus" and len(json.loads(covey("gpus", "--json", env=env).stdout)["gpus"]) < 2:
        pytest.skip("there is only one GPU")
    more, options = ([], launched(2, env)) if way == "ranks" else (["--gpus", "0,1"], {"env": env})
    job = uneven_job(tmp_path, **JOBS[name])
    covey("run", job, "--out", tmp_path / "whole", *flags, env=env)
    covey("run", job, "--out", tmp_path / "split", *flags, *more, **options)
    assert [device["kind"] for device in summary(tmp_path / "split")["devices"]] == ["cuda"] * 2
    assert_same_run(tmp_path / "split", tmp_path / "whole")


def test_the_log_and_the_report_say_where_each_client_trained(tmp_path):
    covey("run", uneven_job(tmp_path), "--out", tmp_path / "run", **launched(3))
    # The largest client is alone, and the others make up 19 and 18 examples.
    assert metrics(tmp_path / "run")[0]["ranks"] == [0, 2, 2, 2, 1, 2, 1]
    assert "round 4: 4, 6<" in (tmp_path / "run/report.html").read_text()
    covey("run", tmp_path / "job.yaml", "--out", tmp_path / "run", "--resume", "--set", "rounds=5")
    assert "round 4: 4, 6<" in (tmp_path / "run/report.html").read_text()


def test_the_saved_job_repeats_a_run_on_all_the_gpus(tmp_path):
    covey("run", uneven_job(tmp_path), "--out", tmp_path / "first", "--gpus", "all", env=stand_in(gpus=3))
    covey("run", tmp_path / "first/job.yaml", "--out", tmp_path / "second", env=stand_in(gpus=3))
    assert len(summary(tmp_path / "second")["devices"]) == 3
    assert model_bytes(tmp_path / "second") == model_bytes(tmp_path / "first")
