"""Algorithms that keep state, built in and written as hooks, beside float64 PyTorch on changing cohorts."""

import csv
import importlib.util
import sys

import numpy as np
import pytest
import stateful_training as reference
import torch
from safetensors.torch import load_file, save_file

import draws
from devices import USABLE_DEVICES, on_device
from harness import ROOT, covey, summary
from model_trial import make_trial
from torch_training import export

EXAMPLES = ROOT / "examples/algorithms"
# Its BatchNorm is not named as one, and `head` is only named so.
NORMED = """
from torch import nn
def build():
    layers = {"conv": nn.Conv2d(2, 6, 3, bias=False), "down": nn.BatchNorm2d(6), "act": nn.Tanh()}
    layers |= {"flat": nn.Flatten()}
    layers |= {"bn_wide": nn.Linear(216, 24), "ln": nn.LayerNorm(24), "head": nn.Linear(24, 3)}
    model = nn.Sequential()
    for name, layer in layers.items():
        model.add_module(name, layer)
    return model
"""
MOMENTUM = {"momentum": 0.7, "weight_decay": 0.01, "schedule": {"kind": "cosine"}}
BUILT_IN = {
    "scaffold": (reference.Scaffold, {"algorithm": "scaffold"}),
    "scaffold with momentum": (reference.Scaffold, {"algorithm": "scaffold", "local": MOMENTUM}),
    "scaffold with a head": (reference.Scaffold, {"algorithm": "scaffold", "personal": ["head.*"]}),
    "feddyn": (reference.FedDyn, {"algorithm": {"name": "feddyn", "alpha": 0.5}}),
    "ditto": (reference.Ditto, {"algorithm": {"name": "ditto", "pull": 2}, "local": MOMENTUM}),
    "fedper with a pull": (reference.FedAvg, {"personal": ["head.*"], "local": {"prox": 2}}),
    "fedbn": (reference.FedAvg, {"personal": ["norms"], "local": {"epochs": 2}}),
    "krum": (reference.Krum, {"server": {"aggregate": "krum", "faulty": 1}, "cohort": 6}),
    "multi-krum": (reference.Krum, {"server": {"aggregate": "multi_krum", "faulty": 1}, "cohort": 6}),
}
HOOKS = {
    "scaffold": (reference.Scaffold, {"name": "scaffold.py:Scaffold"}),
    "moon": (reference.Moon, {"name": "moon.py:Moon", "weight": 2}),
    "fedlc": (reference.FedLC, {"name": "fedlc.py:FedLC"}),
    "pfedme": (reference.PFedMe, {"name": "pfedme.py:PFedMe", "pull": 3, "rate": 0.25}),
}


def ragged_trial(**keys):
    trial = make_trial((2, 8, 8), sizes=(19, 2, 4, 8, 11, 6, 5), **{"rounds": 4, "cohort": 3, **keys})
    trial.test["client"] = np.array([0, 0, 4, 6, 6])
    return trial


def built(file, *arguments):
    torch.manual_seed(0)
    spec = importlib.util.spec_from_file_location(file.stem, file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.build(*arguments)


def run(trial, folder, model, source, place, **keys):
    """`place` is a device of the native engine's, or "torch"."""
    save_file(model.state_dict(), folder / "start.safetensors")
    flags, env = on_device("cpu" if place == "torch" else place)
    job = trial.write(
        folder, source, init="start.safetensors", engine="torch" if place == "torch" else "native", **keys
    )
    covey("run", job, "--out", folder / "run", *flags, env={**env, "COVEY_PYTHON": sys.executable})
    return folder / "run"


def largest_error(file, expected, start):
    """As a share of how far the tensor has moved."""
    found, start, errors = load_file(file), start.state_dict(), [0]
    for name, tensor in expected.state_dict().items():
        if tensor.is_floating_point():
            errors.append(((found[name] - tensor).norm() / ((tensor - start[name]).norm() + 1e-2)).item())
    return max(errors)


def check(run, solved, trial):
    assert largest_error(run / "model.safetensors", solved.model, solved.start) < 1e-4
    with (run / "clients.csv").open() as file:
        rows = {int(row["client"]): float(row["test_loss"]) for row in csv.DictReader(file)}
    for client in (0, 4, 6):
        own, chosen = solved.own(client).eval(), trial.test["client"] == client
        x, y = torch.from_numpy(trial.test["x"][chosen]).double(), torch.from_numpy(trial.test["y"][chosen])
        assert rows[client] == pytest.approx(reference.plain_loss(own, x, y).item(), rel=1e-4)
    if solved.personal or isinstance(solved, (reference.Ditto, reference.PFedMe)):
        for client in solved.ids:
            covey("export", run, "--client", client, "--out", run / "own.safetensors")
            assert largest_error(run / "own.safetensors", solved.own(client), solved.start) < 1e-4


@pytest.mark.parametrize("place", [*USABLE_DEVICES, "torch"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_algorithm_matches_float64(tmp_path, name, place):
    if place == "torch" and name in ("scaffold", "scaffold with momentum", "krum", "multi-krum"):
        pytest.skip("other cases take PyTorch's workers through the same code")
    kind, keys = BUILT_IN[name]
    (tmp_path / "normed.py").write_text(NORMED)
    trial, model = ragged_trial(**keys), built(tmp_path / "normed.py")
    source = "normed.py:build" if place == "torch" else export(model, trial, tmp_path / "net.pt2")
    folder = run(trial, tmp_path, model, source, place)
    solved = kind(model, trial).run()
    check(folder, solved, trial)

    trial.job.pop("personal", None)
    plain = reference.FedAvg(model, trial).run()
    assert (
        max(
            largest_error(folder / "model.safetensors", plain.model, plain.start),
            isinstance(solved, reference.Ditto),
        )
        > 0.01
    )


@pytest.mark.parametrize("place", [*USABLE_DEVICES, "torch"])
@pytest.mark.parametrize("name", HOOKS)
def test_an_example_written_with_hooks_matches_float64(tmp_path, name, place):
    kind, algorithm = HOOKS[name]
    trial, model = ragged_trial(server={"weighting": "uniform"}), built(EXAMPLES / "net.py", (2, 8, 8), 3)
    algorithm = {**algorithm, "name": str(EXAMPLES / algorithm["name"])}
    folder = run(trial, tmp_path, model, f"{EXAMPLES}/net.py:build", place, algorithm=algorithm)
    check(folder, kind(model, trial).run(), trial)
    plain = reference.FedAvg(model, trial).run()
    assert largest_error(folder / "model.safetensors", plain.model, plain.start) > 0.01


@pytest.mark.parametrize("place", [*USABLE_DEVICES, "torch"])
def test_a_copy_is_fine_tuned_before_it_is_scored_and_then_discarded(tmp_path, place):
    (tmp_path / "normed.py").write_text(NORMED)
    trial, model = (
        ragged_trial(personal=["head.*"], evaluate={"finetune": 2, "every": 2}),
        built(tmp_path / "normed.py"),
    )
    folder = run(
        trial,
        tmp_path,
        model,
        "normed.py:build" if place == "torch" else export(model, trial, tmp_path / "net.pt2"),
        place,
    )
    solved = reference.FedAvg(model, trial).run()
    assert largest_error(folder / "model.safetensors", solved.model, solved.start) < 1e-4
    total = 0
    for client in (0, 4, 6):
        own, chosen = solved.own(client), trial.test["client"] == client
        solved.descend(
            own,
            client,
            key=draws.seed_key(trial.job["seed"], "finetune", str(client)),
            local={**solved.local, "epochs": 2},
        )
        x, y = torch.from_numpy(trial.test["x"][chosen]).double(), torch.from_numpy(trial.test["y"][chosen])
        total += reference.plain_loss(own.eval(), x, y).item() * len(y)
    assert summary(folder)["test"]["loss"] == pytest.approx(total / 5, rel=1e-4)
