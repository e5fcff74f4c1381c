"""Imported models in whole runs, and damaged exports. None of this needs PyTorch."""

import json
import pickle
import shutil
import sys
import zipfile

import numpy as np
import pytest

from harness import covey, metrics, model_bytes, refusal, stand_in, weights, write_job
from model_trial import STORED, Trial


def job_of(folder, name, model=None, **keys):
    return Trial.load(STORED / f"{name}.npz").write(folder, model or STORED / f"{name}.pt2", **keys)


def edited(folder, name, member, change):
    """A copy of a stored export, with `change` applied to the bytes of the member whose name ends so."""
    with (
        zipfile.ZipFile(STORED / f"{name}.pt2") as source,
        zipfile.ZipFile(folder / "edited.pt2", "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for entry in source.namelist():
            target.writestr(
                entry, change(source.read(entry)) if entry.endswith(member) else source.read(entry)
            )
    return folder / "edited.pt2"


def replacing(old, new):
    return lambda content: content.replace(old.encode(), new.encode())


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("model.json", lambda content: content[:-9], "edited.pt2 is damaged: models/model.json: parse error"),
        ("model.json", lambda content: b"[" * 100000, "more than 64 levels deep"),
        ("model.json", lambda content: b" " * (33 << 20), "larger than the limit"),
        ("model.json", replacing('"major": 8', '"major": 9'), "export schema 9"),
        ("model.json", replacing('"target"', '"aim"'), "models/model.json, op 1"),
        ("model.json", replacing("aten.tanh", "aten.cummax"), "aten.cummax in body.1 (Tanh), body.3 (Tanh)"),
        ("model.json", replacing('"name": "bias"', '"name": "skew"'), "argument 'skew' is not supported"),
        ("weights_config.json", replacing('"use_pickle": false', '"use_pickle": true'), "is pickled"),
        ("weight_1", lambda content: content[:-4], "'body.0.bias' reaches beyond its data"),
        ("weight_1", lambda content: b"\xff" * len(content), "NaN or an infinity in 'body.0.bias'"),
    ],
)
def test_a_damaged_export_is_named(tmp_path, member, change, message):
    job = job_of(tmp_path, "steps", edited(tmp_path, "steps", member, change))
    assert message in refusal("run", job, cwd=tmp_path)


def test_a_pickle_is_never_loaded(tmp_path):
    with zipfile.ZipFile(tmp_path / "saved.pt2", "w") as archive:
        archive.writestr("saved/data.pkl", pickle.dumps({}))
    assert "is a pickle from torch.save" in refusal(
        "run", job_of(tmp_path, "steps", "saved.pt2"), cwd=tmp_path
    )


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("steps", "data.classes=4", "gives 3 outputs for each example, and the data has 4 classes"),
        (
            "pools",
            "data.center_crop=5",
            "exported for examples of shape [3, 7, 6], and the data's have shape [3, 5, 5]",
        ),
        ("pools", "data.center_crop=8", "a crop of 8x8 does not fit"),
        ("steps", "data.augment.flip=true", "crops and flips need images"),
        ("steps", "initializer=glorot", "is for built-in models"),
        ("steps", "local.epochs=2", "cannot be given together with 'epochs'"),
        ("adam", "local.momentum=0.9", "no meaning for optimizer 'adam'"),
        ("steps", "local.beta1=0.9", "no meaning for optimizer 'sgd'"),
        ("cosine", "local.schedule.warmup=5", "leaves none of the 5 rounds"),
        ("batches-of-one", "local.batch=1", "every batch would have one example"),
        ("embeddings", "data.mean=0.5", "takes integers, and the job scales its data"),
        ("norms", "privacy={clip: 1, noise_multiplier: 1}", "GroupNorm"),
        ("steps", "model=net.py", "FILE.py:FUNCTION"),
        ("steps", "model=net.onnx", "give a .pt2 file"),
    ],
)
def test_a_job_that_does_not_fit_its_model_is_refused(tmp_path, name, change, message):
    assert message in refusal("run", job_of(tmp_path, name), "--set", change, cwd=tmp_path)


@pytest.mark.parametrize("index", [40, -1, 0.5])
def test_an_index_outside_an_embedding_is_named(tmp_path, index):
    trial = Trial.load(STORED / "embeddings.npz")
    trial.train["x"] = trial.train["x"].astype(np.float32)
    trial.test["x"] = trial.test["x"].astype(np.float32)
    trial.train["x"][5, 2] = index
    trial.run(tmp_path, STORED / "embeddings.pt2")
    reason = "its data gives an embedding an index that is not in its table"
    reason += ", or has a label or a position out of range"
    assert metrics(tmp_path / "run")[0]["dropped"] == {str(trial.train["client"][5]): reason}

    trial.test["x"][1, 0] = index
    job = trial.write(tmp_path, STORED / "embeddings.pt2")
    assert "not in its table" in refusal("eval", job, "--weights", tmp_path / "run/model.safetensors")


def test_indices_that_no_client_can_use_are_not_called_divergence(tmp_path):
    trial = Trial.load(STORED / "embeddings.npz")
    trial.train["x"] += 40
    result = covey("run", trial.write(tmp_path, STORED / "embeddings.pt2"), status=1, cwd=tmp_path)
    assert "enlarge the embedding" in result.stderr
    assert "diverged" not in result.stderr


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_signal_of_stated_shape_has_channels(tmp_path, layout):
    trial = Trial.load(STORED / "signals.npz")
    for split in (trial.train, trial.test):
        split["x"] = split["x"] * np.float32([[2], [8]])
        split["x"] = split["x"].swapaxes(1, 2) if layout == "nhwc" else split["x"]
    trial.job["data"] |= {"shape": [2, 1, 75], "layout": layout, "std": [2, 8]}
    trial.run(tmp_path, STORED / "signals.pt2")
    trial.check(tmp_path / "run", 1e-4)


def test_channels_that_are_standardised_as_one_get_a_warning(tmp_path):
    result = covey("run", job_of(tmp_path, "signals"), "--set", "data.standardize=features", cwd=tmp_path)
    assert "set data.shape: [2, 1, 75]" in result.stderr


@pytest.mark.parametrize(
    ("name", "shown"), [("linear-mse", "test loss: "), ("probability", "test accuracy: ")]
)
def test_accuracy_is_reported_only_where_the_loss_has_one(tmp_path, name, shown):
    assert shown in covey("run", job_of(tmp_path, name), "--out", tmp_path / "run").stdout
    assert ("accuracy" in metrics(tmp_path / "run")[-1]["train"]) == (name == "probability")


def test_multi_label_accuracy_counts_each_output(tmp_path):
    trial = Trial.load(STORED / "exponential-multi-label.npz")
    trial.run(tmp_path, STORED / "exponential-multi-label.pt2")
    state, x = weights(tmp_path / "run"), trial.test["x"]
    for layer in ("body.0", "body.2", "head"):
        x = np.tanh(x @ state[f"{layer}.weight"].T + state[f"{layer}.bias"])
    assert metrics(tmp_path / "run")[-1]["test"]["accuracy"] == ((x > 0) == trial.test["y"]).mean()


def test_batches_of_one_get_one_warning(tmp_path):
    result = covey("run", job_of(tmp_path, "batches-of-one"), cwd=tmp_path)
    assert result.stderr.count("it is skipped") == 1
    assert "for 5 clients" in result.stderr


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_round_in_which_no_client_can_step_changes_nothing(tmp_path, device):
    trial = Trial.load(STORED / "batches-of-one.npz")
    job = trial.write(tmp_path, STORED / "batches-of-one.pt2", cohort=1, rounds=8)
    covey(
        "run",
        job,
        "--out",
        tmp_path / "run",
        "--device",
        device,
        env=stand_in() if device == "cuda" else None,
    )
    steps = {"0": 4, "1": 0, "2": 4, "3": 2, "4": 0, "5": 0}
    taken = [steps[line["clients"][0]] for line in metrics(tmp_path / "run")]
    assert 0 in taken
    counter = "body.1.num_batches_tracked"
    assert weights(tmp_path / "run")[counter] == trial.start[counter] + sum(taken)


@pytest.mark.parametrize("server", [{"optimizer": "adam", "lr": 0.01}, {"aggregate": "median"}])
def test_an_imported_model_resumes_to_the_same_bytes_after_its_file_moves(tmp_path, server):
    job = job_of(tmp_path, "shared-and-frozen", rounds=4, server=server)
    covey("run", job, "--out", tmp_path / "whole")
    covey("run", job, "--out", tmp_path / "run", "--set", "rounds=2")
    shutil.copy(STORED / "shared-and-frozen.pt2", tmp_path / "moved.pt2")
    covey("run", job, "--out", tmp_path / "run", "--resume", "--set", "model=moved.pt2")
    assert model_bytes(tmp_path / "run") == model_bytes(tmp_path / "whole")

    score = covey("eval", job, "--weights", tmp_path / "run/model.safetensors", "--json").stdout
    assert json.loads(score)["loss"] == pytest.approx(metrics(tmp_path / "run")[-1]["test"]["loss"], rel=1e-6)


def test_another_model_or_crop_is_not_resumed(tmp_path):
    job = job_of(tmp_path, "centre-cropped", model="logistic")
    covey("run", job, "--out", tmp_path / "crop")
    assert "data.standardize" in refusal(
        "run", job, "--out", tmp_path / "crop", "--resume", "--set", "data.standardize=none"
    )

    job = job_of(tmp_path, "steps")
    covey("run", job, "--out", tmp_path / "run")
    other = edited(tmp_path, "steps", "model.json", replacing("aten.tanh", "aten.silu"))
    assert "model was an export" in refusal(
        "run", job, "--out", tmp_path / "run", "--resume", "--set", f"model={other}"
    )


def test_starting_weights_come_from_a_python_function(tmp_path):
    (tmp_path / "start.py").write_text(
        "import numpy\n"
        "def weights(shape, classes):\n"
        "    print('noise')\n"
        "    return {'fc.weight': numpy.full((classes, *shape), 0.25), 'fc.bias': numpy.ones(classes)}\n"
    )
    job = write_job(tmp_path, init="start.py:weights", server={"lr": 1e-30})
    result = covey("run", job, "--out", tmp_path / "run", env={"COVEY_PYTHON": sys.executable})
    assert (weights(tmp_path / "run")["fc.weight"] == 0.25).all()
    assert "noise" not in result.stdout
    assert not (tmp_path / "__pycache__").exists()


@pytest.mark.parametrize(
    ("source", "python", "message"),
    [
        ("def make(): pass", sys.executable, "it has no function or class 'weights'"),
        ("def weights(depth): pass", sys.executable, "it needs the argument 'depth'"),
        ("def weights(): return 3", sys.executable, "it returned int"),
        ("import no_such_module", sys.executable, "has no module 'no_such_module'"),
        ("def weights(): 1 / 0", sys.executable, "start.py:1: ZeroDivisionError"),
        ("\ndef weights(:", sys.executable, "start.py:2: SyntaxError"),
        ("raise SystemExit(0)", sys.executable, "it ends Python at"),
        ("", "no-such-python", "cannot run 'no-such-python'"),
    ],
)
def test_a_failing_python_function_is_explained(tmp_path, source, python, message):
    (tmp_path / "start.py").write_text(source)
    job = write_job(tmp_path, init="start.py:weights")
    printed = refusal("run", job, cwd=tmp_path, env={"COVEY_PYTHON": python})
    assert message in printed
    assert "Traceback" not in printed
