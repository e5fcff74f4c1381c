"""The comparison of a graph with its module. Most cases share this process, as PyTorch is slow to start."""

import re
import sys
from pathlib import Path

import pytest
import torch
from exporting import exported_by_covey
from torch import nn

import op_models
import traced_models
from harness import ROOT, refusal
from model_trial import make_trial
from torch_training import solve

OWN_PYTHON = {"COVEY_PYTHON": sys.executable, "PYTHONPATH": str(ROOT / "tests/python")}


@pytest.fixture
def save(tmp_path):
    torch.manual_seed(0)
    return lambda made, shape=(6,), data=None: exported_by_covey(made, tmp_path / "net.pt2", shape, data)


@pytest.mark.parametrize("name", [*traced_models.WRONG, *traced_models.WRONG_MODULES])
def test_a_wrong_trace_is_refused_with_its_cause_and_place(save, name):
    make, *expected = (traced_models.WRONG | traced_models.WRONG_MODULES)[name]
    cause = save(make())
    assert cause is not None
    assert all(text in cause for text in expected), cause
    if name in traced_models.WRONG:
        number = int(re.search(r"traced_models\.py:(\d+)", cause)[1])
        assert Path(traced_models.__file__).read_text().splitlines()[number - 1].endswith("# here"), cause


@pytest.mark.parametrize("name", traced_models.SOUND)
def test_a_sound_model_is_taken(save, name):
    assert save(traced_models.SOUND[name]()) is None


@pytest.mark.parametrize("name", op_models.MODELS)
def test_every_supported_op_passes_and_keeps_its_weights(save, tmp_path, name):
    model, trial = op_models.build(name)
    data = trial.job["data"]
    size = data.get("augment", {}).get("crop", data.get("center_crop"))
    assert save(model, (3, *size) if size else trial.train["x"].shape[1:], trial.described()) is None
    saved = torch.export.load(tmp_path / "net.pt2").state_dict
    assert all((saved[key].detach().numpy() == start).all() for key, start in trial.start.items())


@pytest.mark.parametrize("name", ["resnet18", "efficientnet_b0", "shufflenet_v2_x0_5"])
def test_torchvisions_models_pass(save, name):
    models = pytest.importorskip("torchvision.models")
    assert save(getattr(models, name)(num_classes=3), (3, 32, 32)) is None


@pytest.mark.parametrize(
    "make",
    [
        traced_models.FrozenNorm,
        lambda: traced_models.Net(nn.Sequential(nn.Tanh(), nn.BatchNorm1d(5))).eval(),
        traced_models.SOUND["Function with autograd's gradient"],
        traced_models.SOUND["hooks that only watch"],
        traced_models.SOUND["a branch on the mode"],
    ],
    ids=["frozen by train()", "returned in eval mode", "Function", "hooks", "a branch on the mode"],
)
def test_a_model_trains_as_it_does_in_a_pytorch_loop(save, tmp_path, make):
    trial = solve(make_trial((6,), sizes=(8, 4)), make().train())
    model = make()
    model.load_state_dict({key: torch.from_numpy(tensor) for key, tensor in trial.start.items()})
    assert save(model) is None
    trial.run(tmp_path, tmp_path / "net.pt2")
    trial.check(tmp_path / "run", 1e-4)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("around(lambda _, x: reverse(x))", "drops the backward of Reverse, in part (Part) at {}:2"),
        ("around(lambda _, x: x if x.sum() > 0 else -x)", "cannot trace the model in part (Part) at {}:2"),
        # The engine's objection is the one to act on.
        (
            "around(lambda part, x: x.cumprod(1) if part.training else x)",
            "aten.cumprod in part",
        ),
    ],
)
def test_the_executable_gives_a_refusal_and_no_traceback(tmp_path, body, expected):
    (tmp_path / "net.py").write_text(f"from traced_models import *\ndef build(): return {body}\n")
    message = refusal(
        "run", make_trial((6,), engine="native").write(tmp_path, "net.py:build"), cwd=tmp_path, env=OWN_PYTHON
    )
    assert expected.format(tmp_path / "net.py") in message
    assert [line.split()[0] for line in message.splitlines()[-3:]] == ["running", "error:", "hint:"], message
