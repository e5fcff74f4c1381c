"""The built-in models' cases, solved in float64 PyTorch.

Run this file to write answers.npz again, for the tests that run without PyTorch:
    PYTHONPATH=bench python tests/python/torch_fedavg.py
"""

import numpy as np
import torch

import torch_models
from cases import ANSWERS, CASES, CLASSES, sketch
from torch_training import federate


def inputs(split, job):
    return (torch.from_numpy(split["x"]).double() / 255 - job["data"]["mean"]) / job["data"]["std"]


def run(case):
    """Returns each tensor's update, and the training loss of each round followed by the last test loss."""
    start = case.start()
    model = torch_models.build(case.model, case.shape, CLASSES)
    model.load_state_dict({name: torch.from_numpy(tensor) for name, tensor in start.items()})
    state, losses = federate(model, case.job(), case.split("train"), case.split("test"))
    return {name: tensor - start[name] for name, tensor in state.items()}, losses


def answers():
    stored = {}
    for name, case in CASES.items():
        updates, stored[f"{name}/losses"] = run(case)
        stored.update({f"{name}/{tensor}": sketch(update) for tensor, update in updates.items()})
    return stored


if __name__ == "__main__":
    np.savez_compressed(ANSWERS, **answers())
