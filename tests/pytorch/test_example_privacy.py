"""DP-SGD beside Opacus's gradients and dp-accounting's epsilon, and the clip that follows the median."""

import copy

import dp_accounting
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch import nn

from devices import USABLE_DEVICES, on_device
from harness import covey, metrics, refusal, summary, weights, write_job
from model_trial import make_trial
from torch_training import export

MODELS = {
    "convolutions": (
        (2, 8, 8),
        0,
        lambda: [
            nn.Conv2d(2, 8, 3),
            nn.GroupNorm(2, 8),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(72, 20),
            nn.Tanh(),
            nn.Linear(20, 3),
        ],
    ),
    "odd sizes": (
        (3, 5, 7),
        0,
        lambda: [
            nn.Conv2d(3, 5, 3, 2, 1),
            nn.Tanh(),
            nn.Flatten(2),
            nn.Linear(12, 7),
            nn.LayerNorm(7),
            nn.Flatten(),
            nn.Linear(35, 3),
        ],
    ),
    "wide": (
        (3, 6, 6),
        0,
        lambda: [
            nn.Conv2d(3, 32, 3, padding=1),
            nn.Tanh(),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(288, 3),
        ],
    ),
    "tokens": (
        (5,),
        11,
        lambda: [nn.Embedding(11, 8), nn.Linear(8, 8), nn.LayerNorm(8), nn.Flatten(), nn.Linear(40, 3)],
    ),
}


def change_of(run, model):
    found = weights(run)
    return np.concatenate(
        [(found[name] - start.numpy()).ravel() for name, start in model.state_dict().items()]
    )


def by_opacus(model, trial, clip, optimizer_of):
    """With no noise. Every step takes the whole client, since a batch is as large."""
    private = GradSampleModule(copy.deepcopy(model).double())
    x, y = torch.from_numpy(trial.train["x"]), torch.from_numpy(trial.train["y"])
    x = x.double() if x.is_floating_point() else x.long()
    optimizer = DPOptimizer(
        optimizer_of(private.parameters()), noise_multiplier=0, max_grad_norm=clip, expected_batch_size=len(x)
    )
    clipped = []
    for _ in range(trial.job["local"]["epochs"]):
        optimizer.zero_grad()
        F.cross_entropy(private(x), y).backward()
        clipped.append(
            torch.cat([each.grad_sample.flatten(1) for each in private.parameters()], 1).norm(dim=1) > clip
        )
        optimizer.step()
    assert 0 < torch.cat(clipped).float().mean() < 1
    return (
        torch.cat(
            [
                (after - before).flatten()
                for after, before in zip(private.parameters(), model.parameters(), strict=True)
            ]
        )
        .detach()
        .numpy()
    )


@pytest.mark.parametrize("device", USABLE_DEVICES)
@pytest.mark.parametrize("name", MODELS)
def test_steps_are_opacuss_with_noise_of_the_stated_size(tmp_path, name, device):
    shape, tokens, layers = MODELS[name]
    torch.manual_seed(0)
    model, count, clip, lr = nn.Sequential(*layers()), 301, 5.0, 0.05
    trial = make_trial(
        shape,
        tokens=tokens,
        sizes=(count,),
        rounds=1,
        local={"batch": count, "epochs": 2, "lr": lr, "momentum": 0.5},
    )
    # Labels that the model can learn, so that the gradients do not cancel.
    trial.train["y"][: count * 9 // 10] = 0
    trial.job["data"].update({"divisor": 1} if tokens else {})
    trial.job["privacy"] = {"unit": "example", "clip": clip, "noise_multiplier": 0.01}
    flags, env = on_device(device)
    trial.run(tmp_path, export(model, trial, tmp_path / "net.pt2"), *flags, env=env)
    expected = by_opacus(model, trial, clip, lambda parameters: torch.optim.SGD(parameters, lr, momentum=0.5))
    noise = change_of(tmp_path / "run", model) - expected
    # The first step's noise moves the weights by 1.5 times itself, and the second's by once.
    assert noise.std() == pytest.approx(lr * 0.01 * clip / count * np.hypot(1.5, 1), rel=0.2)
    assert np.linalg.norm(noise) < 1e-2 * np.linalg.norm(expected)
    assert metrics(tmp_path / "run")[0]["train"] is None
    assert not (tmp_path / "run/data-spread.json").exists()


def test_each_example_is_drawn_by_chance_and_the_sum_is_over_the_expected_batch(tmp_path):
    # Each example has an input of its own, and so a column of the weights that counts its draws.
    count, batch, epochs = 400, 40, 5
    np.savez(
        tmp_path / "train.npz",
        x=np.eye(count, dtype=np.float32),
        y=np.full(count, 1e4, np.float32),
        client=np.zeros(count, int),
    )
    model = nn.Linear(count, 1, bias=False)
    torch.export.save(torch.export.export(model, (torch.zeros(2, count),)), tmp_path / "net.pt2")
    job = {
        "rounds": 1,
        "model": "net.pt2",
        "loss": "mse",
        "data": {"train": "train.npz"},
        "local": {"batch": batch, "epochs": epochs, "lr": 1},
    }
    covey(
        "run",
        write_job(tmp_path, job, privacy={"unit": "example", "noise_multiplier": 0.01}),
        "--out",
        tmp_path / "run",
    )
    drawn = change_of(tmp_path / "run", model) * batch
    assert np.abs(drawn - drawn.round()).max() < 0.45
    assert drawn.mean() == pytest.approx(epochs, abs=0.6)
    assert drawn.var() == pytest.approx(epochs * 0.9, rel=0.4)


def epsilon_of(noise, batches, steps):
    accountant = dp_accounting.pld.PLDAccountant()
    accountant.compose(
        dp_accounting.PoissonSampledDpEvent(1 / batches, dp_accounting.GaussianDpEvent(noise)), steps
    )
    return accountant.get_epsilon(1e-5)


def test_epsilon_is_that_of_the_client_that_has_spent_most_and_a_target_is_met(tmp_path):
    sizes = (200, 30, 64)
    trial = make_trial((6,), sizes=sizes, rounds=6, cohort=2, local={"batch": 8, "epochs": 2})
    job = trial.write(tmp_path, "logistic", privacy={"unit": "example", "noise_multiplier": 1.3})
    covey("run", job, "--out", tmp_path / "run", "--set", "rounds=3")
    assert "void the privacy accounting" in refusal(
        "run", job, "--out", tmp_path / "run", "--resume", "--set", "local.batch=9"
    )
    covey("run", job, "--out", tmp_path / "run", "--resume")

    def spent(run, noise):
        rounds = [sum(str(client) in line["clients"] for line in metrics(run)) for client in range(3)]
        return max(
            epsilon_of(noise, -(-size // 8), count * 2 * -(-size // 8))
            for size, count in zip(sizes, rounds, strict=True)
        )

    assert summary(tmp_path / "run")["epsilon"] == pytest.approx(spent(tmp_path / "run", 1.3), rel=0.01)
    covey(
        "run",
        trial.write(tmp_path, "logistic", privacy={"unit": "example", "epsilon": 3}),
        "--out",
        tmp_path / "target",
    )
    assert (
        2.9 < spent(tmp_path / "target", summary(tmp_path / "target")["privacy"]["noise_multiplier"]) <= 3.001
    )


def test_a_model_that_mixes_examples_is_refused(tmp_path):
    model = nn.Sequential(nn.Linear(6, 4), nn.BatchNorm1d(4), nn.Linear(4, 3))
    trial = make_trial((6,), privacy={"unit": "example"})
    job = trial.write(tmp_path, export(model, trial, tmp_path / "net.pt2"))
    assert "use GroupNorm or LayerNorm" in refusal("run", job, "--out", tmp_path / "run")


def test_an_adaptive_clip_follows_the_papers_rule_to_the_median_norm(tmp_path):
    # One step of 1 from 0 under a squared error moves a client's weight by twice its target.
    count, targets = 2000, np.geomspace(0.01, 100, 2000).astype(np.float32)
    np.savez(tmp_path / "train.npz", x=np.ones((count, 1), np.float32), y=targets, client=np.arange(count))
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    torch.export.save(torch.export.export(model, (torch.zeros(2, 1),)), tmp_path / "net.pt2")
    job = {
        "rounds": 200,
        "model": "net.pt2",
        "loss": "mse",
        "data": {"train": "train.npz"},
        "local": {"lr": 1},
        "server": {"lr": 1e-12},
    }
    covey(
        "run",
        write_job(tmp_path, job, privacy={"clip": "adaptive", "noise_multiplier": 20}),
        "--out",
        tmp_path / "run",
    )
    clips = np.array([line["clip"] for line in metrics(tmp_path / "run")])
    within = (2 * targets <= clips[:-1, None]).mean(1)
    noise = -np.diff(np.log(clips)) / 0.2 - (within - 0.5)
    assert clips[0] == pytest.approx(0.1) and clips[-1] == pytest.approx(2, rel=0.3)
    assert abs(noise.mean()) < 0.02 and noise.std() == pytest.approx(1 / 20, rel=0.3)
    assert summary(tmp_path / "run")["epsilon"] == pytest.approx(epsilon_of(20, 1, 200), rel=0.01)
