"""What real exports look like: at other batch sizes, from Python functions, and with ops that are refused."""

import json
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_model
from torch import nn

import op_models
from harness import ROOT, covey, metrics, model_bytes, refusal, summary
from model_trial import STORED, Trial, make_trial
from op_models import Net
from torch_training import export, solve

OWN_PYTHON = {"COVEY_PYTHON": sys.executable}


def test_the_stored_models_are_current():
    assert {path.stem for path in STORED.glob("*.pt2")} == op_models.MODELS.keys()
    for name in op_models.MODELS:
        model, _ = op_models.build(name)
        stored = Trial.load(STORED / f"{name}.npz")
        expected, losses = stored.expected, stored.losses
        model.load_state_dict({key: torch.from_numpy(tensor) for key, tensor in stored.start.items()})
        solve(stored, model)
        assert stored.losses == pytest.approx(losses, rel=1e-6), name
        assert all(np.allclose(stored.expected[key], expected[key], 1e-6, 1e-8) for key in expected), name


@pytest.mark.parametrize("batch", [1, 3, 6, "dynamic"])
@pytest.mark.parametrize("name", ["views", "regions", "in-place", "arithmetic"])
def test_the_examples_batch_does_not_matter(tmp_path, name, batch):
    model, trial = op_models.build(name)
    options = {"dynamic_shapes": ({0: torch.export.Dim.DYNAMIC},)} if batch == "dynamic" else {"batch": batch}
    trial.run(tmp_path, export(model, trial, tmp_path / "net.pt2", **options))
    trial.check(tmp_path / "run", 1e-4)


def test_an_export_for_any_batch_size_reaches_the_sites(federation):
    model, trial = op_models.build("views")
    folder, owners = federation.folder, trial.train["client"]
    export(model, trial, folder / "net.pt2", dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    server = federation.server(
        json.loads(trial.write(folder, "net.pt2").read_text()), clients=["0", "1", "2"]
    )
    for site in range(3):
        np.savez(folder / f"{site}.npz", **{key: trial.train[key][owners == site] for key in "xy"})
        federation.site(str(site), {"data": {"train": f"{site}.npz", "layout": "nchw"}})
    server.ends()
    trial.check(federation.run, 1e-4)


def test_shared_weights_go_to_pytorch_and_come_back(tmp_path):
    model, trial = op_models.build("shared-and-frozen")
    trial.run(tmp_path, export(model.to(memory_format=torch.channels_last), trial, tmp_path / "net.pt2"))
    trial.check(tmp_path / "run", 1e-4)
    model.load_state_dict(load_file(tmp_path / "run/model.safetensors"), strict=True)
    save_model(model.to(memory_format=torch.contiguous_format), tmp_path / "saved.safetensors")
    score = covey("eval", tmp_path / "job.yaml", "--weights", tmp_path / "saved.safetensors").stdout
    assert f"loss {trial.losses[-1]:.4f}" in score


def refusal_of(folder, model, batch=4, **keys):
    model(torch.zeros(batch, 2, 6))
    trial = make_trial((2, 6), **keys)
    return refusal("run", trial.write(folder, export(model, trial, folder / "net.pt2", batch)), cwd=folder)


def test_each_unsupported_op_is_listed_with_its_module(tmp_path):
    parts = {"shrink": nn.Softshrink(), "leak": nn.Sequential(nn.RReLU())}
    message = refusal_of(tmp_path, Net(lambda net, x: net.leak(net.shrink(x)).cumprod(1), **parts))
    for entry in (
        "aten.softshrink in shrink (Softshrink)",
        "aten.rrelu in leak.0 (RReLU)",
        "aten.cumprod in Net.forward",
    ):
        assert entry in message
    assert "FILE.py:FUNCTION, which can train in PyTorch" in message


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda net, x: x.view(2, 24).tanh().view(4, 12), "a view of [4, 2, 6] as [2, 24] is ambiguous"),
        (lambda net, x: x.view(6, 8).view(4, 12), "is ambiguous"),
        (lambda net, x: x.transpose(0, 1).reshape(4, 12), "is ambiguous"),
        (lambda net, x: x - x.mean(0), "axis 0, which is the batch"),
        (lambda net, x: x / x.sum(), "axis 0, which is the batch"),
        (lambda net, x: torch.no_grad()(torch.tanh)(x), "torch.no_grad()"),
        (lambda net, x: x.softmax(0), "which is the batch"),
        (lambda net, x: torch.cat([x[1:], x[:1]]), "which is the batch"),
        (lambda net, x: x[:, 0, :4] + x[:, 1, :4].t(), "do not have the batch on one axis"),
        (lambda net, x: x * torch.tensor([1.0, 2, 3, 4]).view(4, 1, 1), "do not have the batch on one axis"),
    ],
)
def test_what_would_not_hold_at_another_batch_size_is_refused(tmp_path, function, message):
    assert message in refusal_of(tmp_path, Net(function))


@pytest.mark.parametrize("kind", [torch.int64, torch.bool])
def test_a_copy_or_fill_takes_its_targets_type(tmp_path, kind):
    def function(net, x):
        copied = torch.zeros_like(x, dtype=kind).copy_(3 * x.detach())
        return x * copied + x * torch.full_like(x, 2.5, dtype=kind)

    model, trial = Net(function), make_trial((2, 6))
    model(torch.zeros(4, 2, 6))
    solve(trial, model)
    trial.run(tmp_path, export(model, trial, tmp_path / "net.pt2"))
    trial.check(tmp_path / "run", 1e-4)


def test_gather_takes_no_index_from_the_end(tmp_path):
    model, trial = Net(lambda net, x: x.gather(2, -(x > 50).long())), make_trial((2, 6))
    model(torch.zeros(4, 2, 6))
    trial.train["x"][5, 0, 0] = 100
    trial.run(tmp_path, export(model, trial, tmp_path / "net.pt2"))
    assert list(metrics(tmp_path / "run")[0]["dropped"]) == [str(trial.train["client"][5])]


def test_classes_that_cannot_be_told_from_positions_are_refused(tmp_path):
    class Pairs(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Linear(6, 4)

        def forward(self, x):
            return torch.einsum("bik,bjk->bij", self.embed(x), self.embed(x).tanh())

    trial = make_trial((3, 6), positions=(3,))
    job = trial.write(tmp_path, export(Pairs(), trial, tmp_path / "net.pt2"))
    assert "made by the last layer" in refusal("run", job, cwd=tmp_path)


class Clip(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clamp(-1, 1)

    @staticmethod
    def backward(context, gradient):
        return gradient


class Clipping(nn.Module):
    def forward(self, x):
        return Clip.apply(x)


def test_a_backward_that_the_file_shows_to_be_lost_is_refused(tmp_path):
    message = refusal_of(tmp_path, op_models.chain(nn.Linear(6, 6), Clipping()))
    assert "body.1 (Clipping) has the autograd.Function Clip" in message

    model = op_models.chain(nn.Linear(6, 6), nn.Tanh())
    model.body[1].register_full_backward_hook(lambda _, inputs, outputs: (-inputs[0],))
    assert "body.1 (Tanh) has an autograd.Function or a backward hook" in refusal_of(tmp_path, model)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.Dropout(0.5).eval(), "exported in eval mode"),
        (nn.Softmax(1), "ends in a softmax"),
        (nn.Sequential(nn.Unflatten(1, (1, 3)), nn.LogSoftmax(1)), "is a constant"),
        (nn.Sigmoid(), "ends in a sigmoid"),
    ],
)
def test_a_likely_mistake_gets_a_warning(tmp_path, layer, message):
    trial = make_trial((6,))
    assert (
        message
        in trial.run(
            tmp_path, export(nn.Sequential(nn.Linear(6, 3), layer), trial, tmp_path / "net.pt2")
        ).stderr
    )


def test_axes_after_a_squeeze_of_the_batch_are_refused(tmp_path):
    model = Net(lambda net, x: x.squeeze(0).softmax(1).view(1, -1))
    assert "export the model with a batch of 2" in refusal_of(tmp_path, model, batch=1)


def test_probabilities_are_not_taken_for_logits(tmp_path):
    model = nn.Sequential(nn.Flatten(), nn.Linear(12, 3), nn.Sigmoid(), nn.Hardtanh(1e-6, 1 - 1e-6))
    assert "its last op is not a sigmoid" in refusal_of(tmp_path, model, loss="binary_cross_entropy")


def test_stochastic_depth_drops_whole_examples_and_only_in_training(tmp_path):
    def stochastic_depth(net, x):
        mask = torch.empty(x.size(0), 1).bernoulli_(0.75).div_(0.75)
        return x * mask

    model = Net(stochastic_depth, outputs=1)
    model(torch.zeros(2, 2))
    model.head.load_state_dict({"weight": torch.ones(1, 2), "bias": torch.zeros(1)})
    trial = make_trial((2,), outputs=1, sizes=(4000,), loss="mse", rounds=1, local={"lr": 1e-30})
    for split in (trial.train, trial.test):
        split["x"][:], split["y"][:] = 0.5, 0
    trial.run(tmp_path, export(model, trial, tmp_path / "net.pt2"))
    # The output is 0 or 4 / 3, so its mean square is 4 / 3, with a deviation of 0.012.
    assert metrics(tmp_path / "run")[0]["train"]["loss"] == pytest.approx(4 / 3, abs=0.05)
    assert summary(tmp_path / "run")["test"]["loss"] == pytest.approx(1)


def test_a_counter_is_refused_under_privacy(tmp_path):
    model = Net(lambda net, x: (net.calls.add_(1), x)[1])
    model.register_buffer("calls", torch.tensor(0))
    assert "'calls'" in refusal_of(tmp_path, model, privacy={"clip": 1})


def test_a_dense_model_is_given_flat_images(tmp_path):
    (tmp_path / "net.py").write_text(
        "from torch import nn\n"
        "def build(): return nn.Sequential(nn.Linear(12, 5), nn.LazyLinear(3), nn.LogSoftmax(1))"
    )
    covey(
        "run",
        make_trial((1, 3, 4)).write(tmp_path, "net.py:build"),
        "--out",
        tmp_path / "run",
        env=OWN_PYTHON,
    )
    assert summary(tmp_path / "run")["test"]["loss"] != pytest.approx(np.log(3))


def test_a_function_is_called_once_and_seeded(tmp_path):
    (tmp_path / "net.py").write_text(
        "from torch import nn\n"
        "def build(classes):\n"
        "    open(__file__ + '.calls', 'a').write('x')\n"
        "    words = [nn.Embedding(9, 4), nn.Conv1d(5, 2, 4), nn.Flatten()]\n"
        "    return nn.Sequential(*words, nn.Linear(2, classes))\n"
    )
    job = make_trial((5,), tokens=9).write(tmp_path, "net.py:build")
    for run in ("first", "second"):
        covey("run", job, "--out", tmp_path / run, env=OWN_PYTHON)
    assert (tmp_path / "net.py.calls").read_text() == "xx"
    assert model_bytes(tmp_path / "first") == model_bytes(tmp_path / "second")


def test_the_example_cnn_learns(tmp_path):
    covey(
        "run", ROOT / "examples/custom-cnn/job.yaml", "--out", tmp_path, "--set", "rounds=8", env=OWN_PYTHON
    )
    assert summary(tmp_path)["test"]["accuracy"] > 0.6


def test_a_saved_mask_may_hold_infinities(tmp_path):
    model = Net(lambda net, x: (x @ x.mT + net.mask).softmax(2) @ x)
    model.register_buffer("mask", torch.full((2, 2), -torch.inf).triu(1))
    trial = make_trial((2, 6), rounds=1)
    model(torch.zeros(4, 2, 6))
    trial.run(tmp_path, export(model, trial, tmp_path / "net.pt2"))
    assert torch.equal(load_file(tmp_path / "run/model.safetensors")["mask"], model.mask)
    assert np.isfinite(summary(tmp_path / "run")["test"]["loss"])
