"""Each named algorithm beside float64 PyTorch, on uneven clients and changing cohorts."""

import pytest
import torch
from torch import nn

from devices import DEVICES, on_device
from model_trial import make_trial
from torch_training import export, solve

FEDNOVA = {
    "sgd": {},
    "momentum": {"local": {"momentum": 0.8, "weight_decay": 0.01}},
    "prox": {"local": {"prox": 3, "schedule": {"kind": "cosine"}}},
    "uniform under server momentum": {"server": {"weighting": "uniform", "momentum": 0.9, "lr": 0.5}},
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", FEDNOVA)
def test_fednova_matches_float64(tmp_path, name, device):
    torch.manual_seed(0)
    # BatchNorm's statistics take the plain mean, and the client of one example takes no step.
    model = nn.Sequential(nn.Linear(40, 48, bias=False), nn.BatchNorm1d(48), nn.Tanh(), nn.Linear(48, 3))
    trial = make_trial((40,), sizes=(19, 1, 4, 8, 11), rounds=4, cohort=4, **FEDNOVA[name])
    flags, env = on_device(device)
    trial.job["algorithm"] = "fednova"
    trial.run(tmp_path, export(model, trial, tmp_path / "net.pt2"), *flags, env=env)
    error = solve(trial, model).check(tmp_path / "run", 1e-4)
    print(f"FedNova, {name}, on {device}: largest error {error:.1e} of a tensor's update")

    del trial.job["algorithm"]
    with pytest.raises(AssertionError):
        solve(trial, model).check(tmp_path / "run", 0.02)
