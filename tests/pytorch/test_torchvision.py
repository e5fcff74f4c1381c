"""torchvision's models, unchanged. Training is chaotic, so the yardstick is float32 PyTorch's error."""

import os

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from devices import DEVICES, on_device
from harness import covey, weights
from model_trial import make_trial
from torch_training import export, federate, solve

torchvision = pytest.importorskip("torchvision")


def distance(found, expected):
    return np.sqrt(sum(np.square(found[name] - expected[name].astype(np.float64)).sum() for name in expected))


def check_one_step_a_client(folder, model, source, device, **keys):
    is_large = sum(tensor.numel() for tensor in model.parameters()) > 2e6
    if device == "stand-in" and is_large and "COVEY_LARGE" not in os.environ:
        pytest.skip("set COVEY_LARGE=1; the stand-in takes most of a minute over a model of this size")
    flags, env = on_device(device)
    trial = make_trial(
        (3, 48, 48), outputs=10, sizes=(6, 4, 5), local={"batch": 6, "lr": 0.01}, rounds=1, **keys
    )
    solve(trial, model)
    trial.run(folder, source(trial), *flags, env=env)
    found = weights(folder / "run")
    single, _ = federate(model, trial.job, trial.train, trial.test, torch.float32)

    update, ours, theirs = (distance(state, trial.expected) for state in (trial.start, found, single))
    print(f"{device}, share of the update: Covey {ours / update:.1e}, float32 PyTorch {theirs / update:.1e}")
    assert ours < 10 * theirs
    assert theirs < update / 100
    assert all(found[name] == trial.expected[name] for name in found if name.endswith("num_batches_tracked"))
    model.load_state_dict(load_file(folder / "run/model.safetensors"), strict=True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "mobilenet_v3_small", "squeezenet1_1"])
def test_a_round_is_as_exact_as_pytorchs(tmp_path, name, device):
    torch.manual_seed(0)
    model = getattr(torchvision.models, name)(
        num_classes=10, **({} if name == "resnet18" else {"dropout": 0.0})
    )
    check_one_step_a_client(
        tmp_path, model, lambda trial: export(model, trial, tmp_path / "net.pt2", batch=3), device
    )


def group_norm_resnet(classes):
    torch.manual_seed(0)
    return torchvision.models.resnet18(
        num_classes=classes, norm_layer=lambda channels: torch.nn.GroupNorm(2, channels)
    )


@pytest.mark.parametrize("device", DEVICES)
def test_the_built_in_resnet_is_torchvisions(tmp_path, device):
    model = group_norm_resnet(10)
    save_file(model.state_dict(), tmp_path / "start.safetensors")
    check_one_step_a_client(tmp_path, model, lambda trial: "resnet18-gn", device, init="start.safetensors")


def test_the_built_in_resnet_starts_as_torchvisions(tmp_path):
    trial = make_trial((3, 8, 8), outputs=100, sizes=(1,), rounds=1, server={"lr": 1e-30})
    covey("run", trial.write(tmp_path, "resnet18-gn"), "--out", tmp_path / "run")
    theirs = group_norm_resnet(100).state_dict()
    for name, ours in weights(tmp_path / "run").items():
        # Each root mean square of n normal draws is off by about 0.71 / sqrt(n). This allows five sigma.
        expected = pytest.approx(theirs[name].square().mean().sqrt().item(), rel=5 / np.sqrt(ours.size))
        assert np.sqrt(np.square(ours).mean()) == expected, name
