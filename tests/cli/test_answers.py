"""Whole runs against stored answers from float64 PyTorch, on both back ends."""

import numpy as np
import pytest

import draws
from cases import ANSWERS, CASES, sketch
from harness import metrics, relative_error, stand_in, summary


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", CASES)
def test_weights_and_losses_match_pytorch(tmp_path, name, device):
    case, answers = CASES[name], np.load(ANSWERS)
    updates = case.run(tmp_path, "--device", device, env=stand_in() if device == "cuda" else None)

    assert summary(tmp_path / "run")["devices"][0]["kind"] == device
    assert updates.keys() == case.start().keys()
    for tensor, update in updates.items():
        assert relative_error(sketch(update), answers[f"{name}/{tensor}"]) < case.tolerance, tensor
    log = metrics(tmp_path / "run")
    losses = [line["train"]["loss"] for line in log] + [log[-1]["test"]["loss"]]
    assert losses == pytest.approx(answers[f"{name}/losses"].tolist(), rel=1e-5)


def test_the_reference_draws_are_philox():
    # Random123's published answer for a key and a counter of zeros.
    assert draws.philox((0, 0), (0, 0, 0, 0)) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
