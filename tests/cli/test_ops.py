"""Stored exports of PyTorch models, trained on each back end, against stored answers from float64 PyTorch."""

import platform

import pytest

from devices import ANY_CUDA, on_device
from harness import SANITIZED
from model_trial import STORED, Trial

NAMES = sorted(path.stem for path in STORED.glob("*.pt2"))


@pytest.mark.parametrize("backend", ["cpu", "baseline-cpu", "cuda"])
@pytest.mark.parametrize("name", NAMES)
def test_an_imported_model_trains_as_in_pytorch(tmp_path, name, backend):
    if backend == "baseline-cpu" and SANITIZED:
        pytest.skip("the sanitizers have seen the same source under the other instruction set")
    trial = Trial.load(STORED / f"{name}.npz")
    flags, env = on_device(ANY_CUDA if backend == "cuda" else "cpu")
    if backend == "baseline-cpu":
        env = {"COVEY_SIMD": "sse2" if platform.machine() == "x86_64" else "neon"}
    trial.run(tmp_path, STORED / f"{name}.pt2", *flags, env=env)
    trial.check(tmp_path / "run", 1e-4)
