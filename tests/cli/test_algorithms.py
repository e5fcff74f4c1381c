"""The `algorithm` key: what it goes with, and where it is refused. tests/pytorch checks its numbers."""

import numpy as np
import pytest

from federations import NAMES, NATIVE_JOB, SCRIPT_JOB
from harness import assert_same_model, covey, model_bytes, refusal, relative_error, weights, write_job


def uneven_job(folder, **keys):
    random = np.random.RandomState(0)
    owners = np.repeat(np.arange(3), (30, 4, 9))
    x = random.randn(len(owners), 6).astype(np.float32)
    np.savez(folder / "train.npz", x=x, y=random.randint(0, 3, len(owners)), client=owners)
    usual = {"rounds": 4, "model": "logistic", "data": {"train": "train.npz"}, "local": {"batch": 4}}
    return write_job(folder, usual, **keys)


def test_with_equal_steps_fednova_is_fedavg(tmp_path):
    job = uneven_job(tmp_path, local={"steps": 3, "batch": 4, "momentum": 0.5})
    covey("run", job, "--out", tmp_path / "fedavg")
    covey("run", job, "--out", tmp_path / "fednova", "--set", "algorithm=fednova")
    assert_same_model(tmp_path / "fednova", tmp_path / "fedavg")


def test_algorithms_share_a_sweeps_cohort(tmp_path):
    job = uneven_job(tmp_path)
    swept = covey("run", job, "--out", tmp_path / "sweep", "--sweep", "algorithm=fedavg,fednova")
    assert "of 2 runs together" in swept.stderr
    for name in ("fedavg", "fednova"):
        covey("run", job, "--out", tmp_path / name, "--set", f"algorithm={name}")
        assert_same_model(tmp_path / "sweep" / f"algorithm={name}", tmp_path / name)
    found, other = (weights(tmp_path / name)["fc.weight"] for name in ("fedavg", "fednova"))
    assert relative_error(found, other) > 0.05


def test_fednova_resumes_to_the_same_bytes_and_as_nothing_else(tmp_path):
    job = uneven_job(tmp_path, algorithm={"name": "fednova"}, cohort=2)
    covey("run", job, "--out", tmp_path / "whole")
    covey("run", job, "--out", tmp_path / "run", "--set", "rounds=2")
    changed = refusal("run", job, "--out", tmp_path / "run", "--resume", "--set", "algorithm=fedavg")
    assert "algorithm.name was fednova and is now fedavg" in changed
    covey("run", tmp_path / "run/job.yaml", "--resume", "--set", "rounds=4")
    assert model_bytes(tmp_path / "run") == model_bytes(tmp_path / "whole")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"algorithm": "fednoav"}, "fednova"),
        ({"algorithm": {"name": "fednova", "alpha": 1}}, "'fednova' takes no parameters"),
        ({"algorithm": {"alpha": 1}}, "add name: fedavg or fednova"),
        ({"local": {"optimizer": "adam", "lr": 0.01}}, "local.optimizer: fednova has no measure"),
        ({"local": {"momentum": 0.5, "prox": 0.1}}, "none for both"),
        ({"local": {"lr": 0.5, "prox": 3}}, "local.prox: times local.lr is above 1"),
        ({"algorithm": "FedProx"}, "local: {prox"),
        ({"algorithm": {"name": "fedprox", "mu": 0.1}}, "local: {prox"),
        ({"algorithm": "fedyogi"}, "server: {optimizer: yogi"),
        ({"local": {"mu": 0.1}}, "did you mean 'local.prox'?"),
        ({"server": {"algorithm": "fednova"}}, "did you mean 'algorithm'?"),
        ({"server": {"aggregate": "median"}}, "would undo a robust rule"),
        ({"privacy": {}}, "algorithm: 'fednova' would void the privacy guarantee"),
    ],
)
def test_what_fednova_cannot_do_is_refused_before_anything_is_written(tmp_path, keys, cause):
    job = write_job(tmp_path, **{"algorithm": "fednova", **keys})
    assert cause in refusal("run", job, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_parameter_can_be_set_beside_a_bare_name(tmp_path):
    job = write_job(tmp_path, algorithm="fednova")
    assert "unknown key 'algorithm.alpha'" in refusal("run", job, "--set", "algorithm.alpha=1", cwd=tmp_path)


def test_fednova_is_refused_for_scripts(tmp_path):
    job = write_job(tmp_path, SCRIPT_JOB, algorithm="fednova", trainer={"command": ["true"]})
    assert "needs the native engine" in refusal("run", job, "--out", tmp_path / "run")


def test_a_site_with_a_script_refuses_a_native_fednova_job(federation):
    federation.server(NATIVE_JOB, algorithm="fednova")
    assert "'fednova' needs the native engine" in federation.site(NAMES[0], federation.script()).ends(2)
