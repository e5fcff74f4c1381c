import numpy as np

from federations import NAMES
from harness import weights
from swarms import run_example


def test_the_example_learns_classes_that_a_peer_never_saw(swarm):
    log = run_example(swarm, "train_keras.py")
    assert log[-1]["train"]["loss"] < log[0]["train"]["loss"]
    for name in NAMES:
        saved = np.load(swarm.out(name) / "clients" / name / "state/model.npz")
        for key, tensor in weights(swarm.out(name)).items():
            assert (saved[f"arr_{key}"] == tensor).all()
