import os

import pytest

from harness import ANY_GPU, stand_in

DEVICES = ["cpu", "stand-in", "cuda"]
ANY_CUDA = "cuda" if os.environ.get("COVEY_TEST_DEVICE") == "cuda" else "stand-in"
USABLE_DEVICES = [device for device in DEVICES if device != "cuda" or ANY_CUDA == "cuda"]


def on_device(device):
    """The flags and the environment that choose it. COVEY_TEST_DEVICE=cuda allows a real GPU."""
    if device == "cuda" and ANY_CUDA != "cuda":
        pytest.skip("set COVEY_TEST_DEVICE=cuda on a machine with a GPU")
    return ("--device", "cpu" if device == "cpu" else "cuda"), stand_in() if device == "stand-in" else ANY_GPU
