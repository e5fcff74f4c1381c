"""A loss's settings, labels by position, named arrays and `frozen`. test_ops.py checks their numbers."""

import numpy as np
import pytest

from data_files import job_on, npz, run_of
from harness import covey, metrics, model_bytes, refusal, summary, weights, write_job
from model_trial import STORED, Trial

RANDOM = np.random.RandomState(0)
X, Y = RANDOM.randn(12, 5).astype(np.float32), np.array([0] * 8 + [1] * 3 + [2])


def run_on(folder, y=Y, **keys):
    files = {"a.npz": npz(x=X, y=y, client=np.arange(12) % 2)}
    return run_of(job_on(folder, files, {"train": "a.npz", "test": "a.npz"}, **keys))


@pytest.mark.parametrize(
    ("kind", "y", "listed"),
    [
        ("cross_entropy", Y, [12 / 3 / 8, 12 / 3 / 3, 12 / 3]),
        ("binary_cross_entropy", Y > 0, [12 / 2 / 8, 12 / 2 / 4]),
    ],
)
def test_balanced_weights_are_the_inverse_of_each_class_share(tmp_path, kind, y, listed):
    balanced = run_on(tmp_path / "balanced", y, loss={"kind": kind, "weights": "balanced"})
    assert model_bytes(balanced) == model_bytes(
        run_on(tmp_path / "listed", y, loss={"kind": kind, "weights": listed})
    )
    assert model_bytes(balanced) != model_bytes(run_on(tmp_path / "plain", y, loss=kind))


@pytest.mark.parametrize("batch", [1, 5])
def test_scores_pool_the_labels_that_count_however_the_examples_are_cut(tmp_path, batch):
    y = np.where(np.arange(12) % 2 == 0, Y, -100)
    run = run_on(tmp_path, y, local={"batch": batch})
    found = weights(run)
    logits = (X @ found["fc.weight"].T + found["fc.bias"])[::2].astype(np.float64)
    losses = np.log(np.exp(logits).sum(1)) - logits[np.arange(6), y[::2]]
    score = summary(run)["test"]
    assert (score["loss"], score["accuracy"]) == pytest.approx(
        (losses.mean(), np.mean(logits.argmax(1) == y[::2]))
    )
    assert score["spread"]["clients"] == 1


def test_an_ignored_label_above_the_classes_adds_none(tmp_path):
    high = run_on(tmp_path / "high", np.where(np.arange(12) == 1, 255, Y), loss={"ignore": 255})
    assert model_bytes(high) == model_bytes(run_on(tmp_path / "low", np.where(np.arange(12) == 1, -100, Y)))


def test_a_setting_can_be_given_beside_a_bare_kind(tmp_path):
    covey(
        "run",
        write_job(tmp_path, loss="cross_entropy"),
        "--out",
        tmp_path / "set",
        "--set",
        "loss.smoothing=0.2",
    )
    covey("run", write_job(tmp_path, loss={"smoothing": 0.2}), "--out", tmp_path / "written")
    assert model_bytes(tmp_path / "set") == model_bytes(tmp_path / "written")
    changed = refusal("run", tmp_path / "set/job.yaml", "--resume", "--set", "loss.smoothing=0.3")
    assert "loss.smoothing was 0.2" in changed


def test_frozen_weights_stay_as_they_began_even_under_decay(tmp_path):
    job = write_job(tmp_path, model="mlp", frozen=["fc1.*", "*3.bias"], local={"weight_decay": 0.1})
    covey("run", job, "--out", tmp_path / "run")
    covey("run", job, "--out", tmp_path / "start", "--set", "server.lr=1e-30", "--set", "frozen=[]")
    found, start = weights(tmp_path / "run"), weights(tmp_path / "start")
    assert {name for name in found if np.array_equal(found[name], start[name])} == {
        "fc1.weight",
        "fc1.bias",
        "fc3.bias",
    }


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"loss": {"weights": [1, 2]}}, "loss.weights: found 2 weights, and the model tells 3 classes apart"),
        ({"loss": {"kind": "mse", "smoothing": 0.1}}, "loss.smoothing: has no meaning for kind 'mse'"),
        ({"loss": {"weights": "balanced"}, "privacy": {}}, "would void the privacy guarantee"),
        ({"loss": "mine.py"}, "needs the name of a function"),
        ({"frozen": "fc"}, "'fc' matches none of the model's weights"),
        ({"frozen": "*"}, "has no weights to train"),
    ],
)
def test_a_wrong_setting_is_refused(tmp_path, keys, cause):
    assert cause in refusal("run", write_job(tmp_path, **keys), "--out", tmp_path / "run")


@pytest.mark.parametrize(
    ("model", "change", "cause"),
    [
        ("two-inputs", lambda trial: trial.train.pop("ward"), "the data has no array of either name"),
        ("two-inputs", lambda trial: trial.test.pop("ward"), "data.test has no array 'ward'"),
        ("two-inputs", lambda trial: trial.train["vital_signs"].put(5, np.nan), "has nan in example 2"),
        ("segmentation", lambda trial: trial.train["y"].put(21, 255), "has the label 255 in example 1"),
        (
            "segmentation",
            lambda trial: trial.job["data"].update(augment={"flip": True}),
            "move only the images",
        ),
        (
            "segmentation",
            lambda trial: trial.test.update(y=trial.test["y"].swapaxes(1, 2)),
            "give the training and test data the same labels",
        ),
        (
            "segmentation",
            lambda trial: [split.update(y=split["y"][:, :2]) for split in (trial.train, trial.test)],
            "each example's labels have shape [2, 5]",
        ),
    ],
)
def test_data_that_does_not_fit_the_model_is_refused(tmp_path, model, change, cause):
    trial = Trial.load(STORED / f"{model}.npz")
    change(trial)
    assert cause in refusal("run", trial.write(tmp_path, STORED / f"{model}.pt2"), "--out", tmp_path / "run")


def test_a_run_resumes_only_while_the_arrays_that_it_reads_are_the_same(tmp_path):
    trial, model = Trial.load(STORED / "two-inputs.npz"), STORED / "two-inputs.pt2"
    trial.run(tmp_path, model)
    trial.train["unused"] += 1
    covey("run", trial.write(tmp_path, model, rounds=3), "--out", tmp_path / "run", "--resume")
    assert len(metrics(tmp_path / "run")) == 3
    trial.train["vital_signs"] += 1
    assert "the data has changed" in refusal(
        "run", trial.write(tmp_path, model, rounds=4), "--out", tmp_path / "run", "--resume"
    )
