"""Transformers, U-Nets and the like, and users' own losses. The yardstick is float32 PyTorch's error."""

import sys

import library_models
import numpy as np
import pytest
import torch
from exporting import exported_by_covey
from safetensors.torch import load_file, save_file

import torch_models
from data_files import job_on, table
from devices import USABLE_DEVICES, on_device
from harness import ROOT, covey, metrics, refusal, weights
from model_trial import make_trial
from torch_training import export, federate, solve

OWN_PYTHON = {"COVEY_PYTHON": sys.executable}
MODELS_FILE = ROOT / "tests/python/library_models.py"
LOSSES_FILE = ROOT / "tests/python/own_losses.py"
ONE_ROUND = {"rounds": 1, "sizes": (5, 1, 3), "local": {"batch": 3, "lr": 0.02}}


def distance(found, expected):
    return np.sqrt(sum(np.square(found[name] - expected[name].astype(np.float64)).sum() for name in expected))


def check_against_pytorch(folder, model, trial, source, devices=USABLE_DEVICES, scores=True):
    """With `scores`, the test loss is compared too."""
    solve(trial, model)
    single, _ = federate(
        model, trial.job, trial.train, trial.test, torch.float32, trial.train["x"].dtype == np.uint8
    )
    update, theirs = (distance(state, trial.expected) for state in (trial.start, single))
    assert theirs < update / 1000
    save_file(
        {name: torch.from_numpy(array) for name, array in trial.start.items()}, folder / "start.safetensors"
    )
    job = trial.write(folder, source, init="start.safetensors")
    for device in devices:
        flags, env = on_device(device)
        covey("run", job, "--out", folder / device, *flags, env={**(env or {}), **OWN_PYTHON})
        ours = distance(weights(folder / device), trial.expected)
        print(
            f"{device}, share of the update: Covey {ours / update:.1e}, float32 PyTorch {theirs / update:.1e}"
        )
        assert ours < 3 * theirs
        line = metrics(folder / device)[-1]
        assert line["train"]["loss"] == pytest.approx(trial.losses[-2], rel=1e-5)
        assert not scores or line["test"]["loss"] == pytest.approx(trial.losses[-1], rel=1e-5)
        model.load_state_dict(load_file(folder / device / "model.safetensors"), strict=True)


@pytest.mark.parametrize("name", library_models.MODELS)
def test_a_librarys_model_trains_as_exactly_as_in_pytorch(tmp_path, name):
    make, shape, settings = library_models.MODELS[name]
    trial = make_trial(shape, **ONE_ROUND, **settings)
    torch.manual_seed(0)
    assert exported_by_covey(make(), tmp_path / "net.pt2", shape, trial.described()) is None
    torch.manual_seed(0)
    check_against_pytorch(tmp_path, make().train(), trial, "net.pt2")


@pytest.mark.parametrize("name", ["char-lstm", "word-lstm", "word-transformer"])
def test_a_built_in_language_model_is_its_pytorch_module(tmp_path, name):
    torch.manual_seed(0)
    model = torch_models.build(name, (5,), 30)
    model.drops_sequences = True
    trial = make_trial((5,), tokens=30, outputs=30, positions=(5,), **ONE_ROUND)
    check_against_pytorch(tmp_path, model, trial, name, ["cpu"])


def teacher_and_age(random, split):
    count = len(split["x"])
    return {
        "teacher": random.randn(count, 3).astype(np.float32),
        "age": random.randn(count).astype(np.float32),
    }


@pytest.mark.parametrize(
    ("model", "loss", "shape", "settings"),
    [
        ("segmenter", "dice", (2, 4, 5), {"positions": (4, 5)}),
        ("TwoHeads", "two_heads", (6,), {"arrays": teacher_and_age}),
        ("Autoencoder", "evidence_bound", (6,), {"arrays": lambda random, split: {"y": None}}),
        ("SwitchingAutoencoder", "evidence_bound", (6,), {"arrays": lambda random, split: {"y": None}}),
        (
            "scorer",
            "cox",
            (6,),
            {
                "arrays": lambda random, split: {
                    "time": random.permutation(len(split["x"])).astype(np.float32)
                }
            },
        ),
        ("scorer", "contrastive", (6,), {}),
    ],
)
def test_a_users_own_loss_trains_as_in_pytorch(tmp_path, model, loss, shape, settings):
    torch.manual_seed(0)
    trial = make_trial(shape, loss=f"{LOSSES_FILE}:{loss}", engine="native", **ONE_ROUND, **settings)
    # One draws in evaluation too.
    check_against_pytorch(
        tmp_path,
        getattr(library_models, model)(),
        trial,
        f"{MODELS_FILE}:{model}",
        scores=model != "Autoencoder",
    )


def test_a_built_in_takes_a_users_loss_and_keeps_its_accuracy(tmp_path):
    torch.manual_seed(0)
    model, trial = (
        torch_models.build("logistic", (6,), 3),
        make_trial((6,), loss=f"{LOSSES_FILE}:focal", **ONE_ROUND),
    )
    check_against_pytorch(tmp_path, model, trial, "logistic", ["cpu"])
    hits = model(torch.from_numpy(trial.test["x"])).argmax(1).numpy() == trial.test["y"]
    assert metrics(tmp_path / "cpu")[-1]["test"]["accuracy"] == hits.mean()


@pytest.mark.parametrize(
    ("body", "named"),
    [("F.cross_entropy(output, y)", "cross_entropy"), ("F.mse_loss(output[:, 0], y)", "mse")],
)
def test_a_users_loss_takes_a_tables_labels(tmp_path, body, named):
    rows = [["dose", "label", "client"], *([i / 7, i % 3, i % 2] for i in range(12))]
    code = f"import torch.nn.functional as F\ndef loss(output, y):\n    return {body}\n"
    code += f"import torch\ndef model():\n    return torch.nn.Linear(1, {1 if named == 'mse' else 3})\n"
    found = []
    for name, loss in (("own", "mine.py:loss"), ("named", named)):
        files = {"a.csv": table(rows), "mine.py": code}
        job = job_on(tmp_path / name, files, {"train": "a.csv"}, model="mine.py:model", loss=loss)
        covey("run", job, "--out", tmp_path / name / "run", env=OWN_PYTHON)
        found.append(weights(tmp_path / name / "run"))
    assert distance(*found) < 1e-6


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("output.cumprod(1).mean()", "aten.cumprod"),
        ("output.sum() * (2 if y.shape[0] == 1 else 1)", "a batch of one"),
        ("(output[1:] - output[:-1]).square().mean()", "engine: torch"),
        ("output.square().sum(1)", "it returns shape [2], not one number"),
    ],
)
def test_a_loss_that_the_engine_cannot_follow_is_refused(tmp_path, body, cause):
    (tmp_path / "mine.py").write_text(f"def loss(output, y):\n    return {body}\n")
    job = make_trial((6,), loss="mine.py:loss", engine="native").write(tmp_path, "logistic")
    text = refusal("run", job, "--out", tmp_path / "run", env=OWN_PYTHON)
    assert "mine.py:loss" in text and cause in text


def test_a_large_vocabulary_is_scored_a_few_positions_at_a_time(tmp_path):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(9, 8), torch.nn.Linear(8, 40000))
    loss = {"kind": "cross_entropy", "smoothing": 0.1, "ignore": 0}
    padding = lambda random, split: {"y": np.where(split["x"] == 0, 0, split["y"])}  # noqa: E731
    trial = make_trial(
        (100,),
        tokens=9,
        outputs=40000,
        positions=(100,),
        loss=loss,
        arrays=padding,
        **{**ONE_ROUND, "local": {"batch": 3, "lr": 2}},
    )
    check_against_pytorch(tmp_path, model, trial, export(model, trial, tmp_path / "net.pt2"), ["cpu"])
    # Forward and backward, for each third of the batch.
    assert covey("run", tmp_path / "job.yaml", "--explain").stdout.count("label_loss") >= 6


def test_a_loss_sees_x_as_a_saved_model_takes_it(tmp_path):
    torch.manual_seed(0)
    model, trial = (
        torch.nn.Linear(2, 2),
        make_trial((4, 4, 2), rounds=1, data={"layout": "nhwc"}, local={"lr": 1e-30}),
    )
    torch.export.save(torch.export.export(model, (torch.zeros(2, 4, 4, 2),)), tmp_path / "net.pt2")
    (tmp_path / "mine.py").write_text("def loss(output, x):\n    return (output - x).abs().mean()\n")
    covey(
        "run",
        trial.write(tmp_path, "net.pt2", loss="mine.py:loss"),
        "--out",
        tmp_path / "run",
        env=OWN_PYTHON,
    )
    x = torch.from_numpy(trial.test["x"])
    assert metrics(tmp_path / "run")[0]["test"]["loss"] == pytest.approx((model(x) - x).abs().mean().item())
