"""Covey beside real PyTorch, at full size. COVEY_TEST_DEVICE=cuda checks a real GPU as well."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import torch_fedavg
import torch_models
from cases import ANSWERS, CASES, CLASSES, Case
from devices import DEVICES, on_device
from harness import covey, refusal, relative_error, weights, write_job

FULL_SIZE = {
    "logistic": Case("logistic", (1, 28, 28), 1e-4, (37, 1, 16, 20), {"batch": 16}),
    "mlp": Case("mlp", (1, 28, 28), sizes=(37, 1, 16, 20), local={"batch": 16}),
    "mlp-large-client": Case("mlp", (1, 28, 28), sizes=(170, 1), local={"batch": 16}),
    "fedavg-cnn": Case("fedavg-cnn", (1, 28, 28), sizes=(19, 1, 5), local={"batch": 16}),
    "dropout-cnn": Case("dropout-cnn", (3, 32, 32), sizes=(12, 1, 5), local={"batch": 10}),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", FULL_SIZE)
def test_three_ragged_rounds_match_float64(tmp_path, name, device):
    case = FULL_SIZE[name]
    flags, env = on_device(device)
    found = case.run(tmp_path, *flags, env=env)
    expected, _ = torch_fedavg.run(case)
    errors = {tensor: relative_error(found[tensor], update) for tensor, update in expected.items()}
    print(f"{name} on {device}: largest error {max(errors.values()):.1e} of a tensor's update")
    assert all(error < case.tolerance for error in errors.values()), errors


def test_the_stored_answers_are_current():
    stored, fresh = np.load(ANSWERS), torch_fedavg.answers()
    assert set(stored) == set(fresh)
    for name, values in fresh.items():
        assert relative_error(stored[name], values) < 1e-8, name


@pytest.mark.parametrize("name", ["logistic", "mlp", "fedavg-cnn", "dropout-cnn"])
def test_pytorch_loads_the_model_and_scores_it_alike(tmp_path, name):
    case = CASES[name]
    case.run(tmp_path)
    model = torch_models.build(case.model, case.shape, CLASSES).eval()
    model.load_state_dict(load_file(tmp_path / "run/model.safetensors"), strict=True)
    test = case.split("test")
    logits = model(torch_fedavg.inputs(test, case.job()).float())

    save_file(model.state_dict(), tmp_path / "saved.safetensors")
    score = json.loads(
        covey("eval", tmp_path / "job.yaml", "--weights", tmp_path / "saved.safetensors", "--json").stdout
    )
    assert score["loss"] == pytest.approx(
        torch.nn.functional.cross_entropy(logits, torch.tensor(test["y"])).item(), 1e-5
    )
    assert score["accuracy"] == (logits.argmax(1).numpy() == test["y"]).mean()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_starting_weights_may_be_of_any_float_type(tmp_path, dtype):
    state = torch_models.build("logistic", (12,), 3).to(dtype).state_dict()
    state["fc.bias"][0] = 3e-6  # subnormal in float16
    save_file(state, tmp_path / "start.safetensors")
    covey(
        "run", write_job(tmp_path, init="start.safetensors", server={"lr": 1e-30}), "--out", tmp_path / "run"
    )
    for name, tensor in weights(tmp_path / "run").items():
        assert np.array_equal(tensor, state[name].float().numpy())


def test_a_torch_save_file_is_refused_as_a_pickle(tmp_path):
    torch.save(torch_models.build("logistic", (12,), 3).state_dict(), tmp_path / "start.pt")
    assert "pickled" in refusal("run", write_job(tmp_path, init="start.pt"), "--out", tmp_path / "run")


def test_the_default_initialiser_has_pytorchs_spread(tmp_path):
    data = {"synthetic": {"shape": [1, 28, 28], "clients": 1, "examples": 1, "test": 0}}
    covey(
        "run",
        write_job(tmp_path, model="fedavg-cnn", data=data, server={"lr": 1e-30}),
        "--out",
        tmp_path / "run",
    )
    torch.manual_seed(0)
    theirs = torch_models.build("fedavg-cnn", (1, 28, 28), 10).state_dict()
    for name, ours in weights(tmp_path / "run").items():
        # Each deviation of n uniform draws is off by about 0.45 / sqrt(n). This allows four sigma.
        assert ours.std() == pytest.approx(
            theirs[name].std(correction=0).item(), rel=2.6 / np.sqrt(ours.size)
        ), name
