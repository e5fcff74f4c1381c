"""Private runs. Their draws are secret, so each statistical bound here is at least 6 deviations wide."""

import shutil

import numpy as np
import pytest

from harness import (
    SMALL_JOB,
    covey,
    metrics,
    model_bytes,
    refusal,
    summary,
    untimed_metrics,
    weights,
    write_job,
)

JOB = {**SMALL_JOB, "cohort": 2, "privacy": {"clip": 0.5, "noise_multiplier": 2}}


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


def flat_weights(run):
    return np.concatenate([tensor.ravel() for tensor in weights(run).values()]).astype(np.float64)


def test_a_run_reports_epsilon_and_names_nobody(tmp_path, run):
    data = {"synthetic": {"shape": [2], "classes": 2, "clients": 100, "examples": 1, "test": 4}}
    job = write_job(tmp_path, JOB, rounds=1000, cohort=1, data=data, privacy={}, evaluate={"every": 500})
    result = covey("run", job, "--out", run)
    lines = metrics(run)
    epsilons = [line["epsilon"] for line in lines]
    assert np.all(np.diff(epsilons) > 0)
    assert 1.8282 <= epsilons[-1] < 1.8282 * 1.01
    assert summary(run)["epsilon"] == epsilons[-1]
    assert summary(run)["privacy"] == {"delta": 1e-5, "noise_multiplier": 1, "clip": 1, "sampling_rate": 0.01}
    assert f"epsilon {epsilons[-1]} at delta 1e-05" in result.stdout
    assert {key for line in lines for key in line} == {"round", "seconds", "train", "test", "epsilon"}
    assert all(line["train"] is None for line in lines)
    assert "examples" not in result.stderr
    assert "train accuracy" not in result.stderr
    assert all(file.stat().st_mode & 0o077 == 0 for file in (run / "checkpoint").iterdir())


def test_the_noise_has_the_stated_variance_whoever_is_drawn_or_dropped(tmp_path, run):
    # A third of the rounds draw nobody. No model fits a client's two labels, so every update overflows.
    rows = np.arange(40)
    np.savez(tmp_path / "train.npz", x=np.full((40, 2000), 1e30, np.float32), y=rows % 10, client=rows // 2)
    np.savez(tmp_path / "zeros.npz", **{"fc.weight": np.zeros((10, 2000)), "fc.bias": np.zeros(10)})
    data = {"train": "train.npz", "classes": 10}
    job = write_job(
        tmp_path, JOB, rounds=25, cohort=1, data=data, init="zeros.npz", local={"lr": 1e30, "epochs": 2}
    )
    result = covey("run", job, "--out", run)
    assert "neither names nor counts" in result.stderr
    noise = flat_weights(run) / (np.sqrt(25) * 2 * 0.5)
    assert abs(noise.mean()) < 6 / np.sqrt(noise.size)
    assert abs(noise.var() - 1) < 6 * np.sqrt(2 / noise.size)


def test_a_target_epsilon_sets_the_noise_and_the_rounds(tmp_path, run):
    job = write_job(tmp_path, JOB, rounds=40, privacy={"epsilon": 3})
    covey("run", job, "--out", run)
    assert 0.997 * 3 < summary(run)["epsilon"] <= 3
    message = refusal("run", run / "job.yaml", "--out", run, "--resume", "--set", "rounds=41")
    assert "privacy.epsilon sized the noise" in message


def test_the_key_is_not_the_seed_and_lasts_while_rounds_would_repeat(tmp_path, run):
    job = write_job(tmp_path, JOB, local={"lr": 1e-9})
    unbroken = tmp_path / "unbroken"
    covey("run", job, "--out", run)
    covey("run", job, "--out", unbroken, "--set", "rounds=6")

    def fork(name, *settings):
        shutil.copytree(run, tmp_path / name)
        covey("run", job, "--out", tmp_path / name, "--resume", "--set", "rounds=6", *settings)
        return tmp_path / name

    first, second, changed = fork("first"), fork("second"), fork("changed", "--set", "local.lr=2e-9")
    assert model_bytes(first) == model_bytes(second)
    assert untimed_metrics(first) == untimed_metrics(second)
    # The updates are tiny, so only other noise can part two models.
    for other in (unbroken, changed):
        assert np.abs(flat_weights(other) - flat_weights(first)).max() > 0.1
        assert [line["epsilon"] for line in metrics(other)] == [line["epsilon"] for line in metrics(first)]


def test_resuming_refuses_what_would_void_the_accounting(tmp_path, run):
    job = write_job(tmp_path, JOB)
    covey("run", job, "--out", run)
    for change in ("cohort=3", "privacy.noise_multiplier=1", "privacy.clip=2"):
        assert "void the privacy accounting" in refusal("run", job, "--out", run, "--resume", "--set", change)
    assert "it is a private run" in refusal("run", job, "--out", run, "--resume", "--set", "privacy=")

    plain = tmp_path / "plain"
    covey("run", job, "--out", plain, "--set", "privacy=")
    assert "it is not a private run" in refusal("run", job, "--out", plain, "--resume")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("server.aggregate=median", "'median' would void the privacy guarantee"),
        ("server.weighting=examples", "'examples' would void the privacy guarantee"),
        ("privacy.epsilon=2", "together with 'noise_multiplier'"),
        ("privacy.noise_multiplier=0", "privacy.noise_multiplier: expected a finite number of at least 0.01"),
        ("privacy.delta=0", "privacy.delta: expected a finite number of at least 1e-12"),
        ("privacy={epsilon: 1e-9, delta: 1e-9}", "needs a noise multiplier above 10000"),
    ],
)
def test_a_setting_with_no_guarantee_is_refused(tmp_path, change, message):
    assert message in refusal("run", write_job(tmp_path, JOB), "--set", change, cwd=tmp_path)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("rows", "stated", "wanted"),
    [
        (["0.5,0", "1.5,1"], {}, "data.classes must be stated:"),
        (["0.5,ill", "1.5,well"], {"classes": 2}, "data.classes must be stated as a list of names"),
        (["icu,0", "day,1"], {"classes": 2}, "data.categories.x must be stated"),
    ],
)
def test_a_new_run_learns_nothing_of_its_model_from_the_data(tmp_path, run, rows, stated, wanted):
    (tmp_path / "a.csv").write_text("\n".join(["x,label", *rows * 2]))
    job = write_job(tmp_path, JOB, data={"train": "a.csv", "partition": {"clients": 2}, **stated})
    assert wanted in refusal("run", job, "--out", run)
    assert wanted in refusal("run", job, "--out", run, "--resume")


def test_a_stored_run_resumes_with_the_classes_that_it_has(tmp_path, run):
    np.savez(tmp_path / "a.npz", x=np.eye(4), y=[0, 1, 2, 0], client=[0, 0, 1, 1])
    job = write_job(tmp_path, JOB, data={"train": "a.npz"})
    covey("run", job, "--out", run, "--set", "data.classes=3")
    covey("run", job, "--out", run, "--resume", "--set", "rounds=4")
    assert summary(run)["rounds"] == 4


def test_a_delta_too_large_for_the_population_is_warned_of(tmp_path, run):
    result = covey("run", write_job(tmp_path, JOB), "--out", run, "--set", "privacy.delta=0.2")
    assert "is not below 1 / 6 clients" in result.stderr
