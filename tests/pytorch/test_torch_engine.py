"""`engine: torch`, and `auto`: the same job, cohorts, shuffles and run folder, with PyTorch's steps."""

import sys

import pytest
import torch
from safetensors.torch import load_file

import op_models
import torch_models
import traced_models
from harness import ROOT, assert_same_model, covey, metrics, model_bytes, refusal, summary, write_job
from model_trial import make_trial
from torch_training import solve

sys.path.insert(0, str(ROOT / "python"))
from covey_torch.builtin_models import make_builtin

from covey_export.user_function import Request

OWN_PYTHON = {"COVEY_PYTHON": sys.executable, "PYTHONPATH": str(ROOT / "tests/python")}


def job_for(folder, trial, body, **keys):
    (folder / "net.py").write_text(
        f"import torch, op_models\nfrom traced_models import *\n"
        f"def build():\n    torch.manual_seed(0)\n    return {body}\n"
    )
    return trial.write(folder, "net.py:build", **keys)


def run(job, out, *flags):
    return covey("run", job, "--out", out, "--parallel", "1", *flags, env=OWN_PYTHON)


@pytest.mark.parametrize(
    "name",
    [
        "adam",
        "augmented",
        "batches-of-one",
        "probability",
        "segmentation",
        "shared-and-frozen",
        "two-inputs",
        "weighted-positives",
    ],
)
def test_it_gives_what_a_pytorch_loop_does(tmp_path, name):
    _, trial = op_models.build(name)
    run(job_for(tmp_path, trial, f"op_models.build({name!r})[0]", engine="torch"), tmp_path / "run")
    trial.check(tmp_path / "run", 1e-4)
    assert summary(tmp_path / "run")["engine"] == "torch"


def test_auto_says_why_and_the_run_is_like_any_other(tmp_path):
    body = "around(lambda _, x: reverse(x))"
    torch.manual_seed(0)
    trial = solve(
        make_trial((6,), rounds=3, cohort=2, algorithm="fednova", server={"momentum": 0.5}),
        eval(body, vars(traced_models)),
    )
    job = job_for(tmp_path, trial, body)
    said = covey("run", job, "--out", tmp_path / "run", "--parallel", "2", env=OWN_PYTHON).stderr
    assert "engine: torch" in said and "the backward of Reverse, in part (Part)" in said
    trial.check(tmp_path / "run", 1e-4)
    assert (tmp_path / "run/report.html").exists()

    run(job, tmp_path / "broken", "--set", "rounds=1", "--set", "engine=torch")
    run(job, tmp_path / "broken", "--resume", "--set", "engine=torch")
    assert model_bytes(tmp_path / "broken") == model_bytes(tmp_path / "run")
    score = covey("eval", job, "--weights", tmp_path / "run/model.safetensors", env=OWN_PYTHON).stdout
    assert f"loss {trial.losses[-1]:.4f}" in score


def test_a_built_in_starts_and_scores_as_it_does_natively(tmp_path):
    job = write_job(tmp_path, model="mlp", frozen=["fc1.*"], precision="fp32")
    run(job, tmp_path / "native")
    run(job, tmp_path / "torch", "--set", "engine=torch")
    assert_same_model(tmp_path / "torch", tmp_path / "native")
    for ours, theirs in zip(metrics(tmp_path / "torch"), metrics(tmp_path / "native"), strict=True):
        assert ours["train"] == pytest.approx(theirs["train"], rel=1e-5)
    assert summary(tmp_path / "torch")["test"]["accuracy"] == summary(tmp_path / "native")["test"]["accuracy"]
    assert "engine was native and is now torch" in refusal(
        "run", job, "--out", tmp_path / "native", "--resume", "--set", "engine=torch", env=OWN_PYTHON
    )


@pytest.mark.parametrize(
    "name",
    [
        "logistic",
        "mlp",
        "fedavg-cnn",
        "dropout-cnn",
        "resnet18-gn",
        "char-lstm",
        "word-lstm",
        "word-transformer",
    ],
)
def test_each_built_in_is_the_reference_module(name):
    on_tokens = name.startswith(("char", "word"))
    shape = [5] if on_tokens else [3, 16, 16]
    data = {"tokens": 7, "has_classes": True, "labels": {"shape": shape if on_tokens else []}}
    model, example = make_builtin(Request("", name, "", "", "", 0, shape, 7, data))
    reference, x = (
        torch_models.build(name, tuple(shape), 7).eval(),
        torch.randint(7, example.shape).to(example.dtype),
    )
    model.load_state_dict(reference.state_dict())
    assert torch.allclose(model.eval()(x), reference(x), atol=1e-5)


def test_a_loss_that_branches_trains_in_pytorch(tmp_path):
    torch.manual_seed(0)
    trial = make_trial((6,), loss=f"{ROOT}/tests/python/own_losses.py:hardest_half")
    solve(trial, torch.nn.Linear(6, 3))
    assert (
        "own_losses.py:hardest_half"
        in run(job_for(tmp_path, trial, "torch.nn.Linear(6, 3)"), tmp_path / "run").stderr
    )
    trial.check(tmp_path / "run", 1e-4)


def test_a_fault_in_training_has_its_line(tmp_path):
    job = job_for(
        tmp_path, make_trial((6,)), "around(lambda _, x: x if len(x) < 4 else x[:, 9])", engine="torch"
    )
    message = refusal("run", job, "--out", tmp_path / "run", env=OWN_PYTHON)
    assert (
        f"fails in round 1 at {tmp_path / 'net.py'}:5: IndexError" in message and "Traceback" not in message
    )


def test_under_privacy_nothing_passes_from_one_client_to_the_next(tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self):\n"
        "        super().__init__(6, 3)\n"
        "        self.calls = 0\n"
        "        self.register_buffer('peak', torch.tensor(1.0))\n"
        "    def forward(self, x):\n"
        "        assert x.min() == 1 or (self.calls, self.peak) == (0, 1)\n"
        "        self.calls += 1\n"
        "        self.peak.copy_(torch.maximum(self.peak, x.abs().max()))\n"
        "        return super().forward(x)\n"
    )
    keys = {"engine": "torch", "privacy": {"clip": 1, "noise_multiplier": 1}, "evaluate": {"every": 0}}
    run(make_trial((6,), sizes=(4, 3, 4), **keys).write(tmp_path, "net.py:Net"), tmp_path / "run")
    assert load_file(tmp_path / "run/model.safetensors")["peak"] == 1
