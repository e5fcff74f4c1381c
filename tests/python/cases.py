"""Small federations that both Covey and the PyTorch reference train. Needs only NumPy."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harness import covey, weights, write_job

ANSWERS = Path(__file__).with_name("answers.npz")
SKETCH_SIZE = 256
CLASSES = 5


@dataclass
class Case:
    model: str
    shape: tuple
    tolerance: float = 0.02  # of each tensor's update
    sizes: tuple = (9, 1, 4, 6)
    local: dict = field(default_factory=dict)
    keys: dict = field(default_factory=dict)

    def job(self):
        return {
            "rounds": 3,
            "seed": 5,
            "model": self.model,
            "precision": "fp32",
            "init": "start.npz",
            "data": {"train": "train.npz", "test": "test.npz", "classes": CLASSES, "mean": 0.4, "std": 0.3},
            "local": {"batch": 4, "lr": 0.002, **self.local},
            **self.keys,
        }

    def split(self, name):
        # RandomState's streams never change, so the stored answers stay true.
        random = np.random.RandomState(len(name))
        count = sum(self.sizes) if name == "train" else 7
        arrays = {
            "x": random.randint(0, 256, (count, *self.shape)).astype(np.uint8),
            "y": random.randint(0, CLASSES, count),
        }
        if name == "train":
            arrays["client"] = random.permutation(np.repeat(np.arange(len(self.sizes)) * 7, self.sizes))
        return arrays

    def layers(self):
        channels, height, width = self.shape
        flat = channels * height * width
        return {
            "logistic": {"fc": (CLASSES, flat)},
            "mlp": {"fc1": (200, flat), "fc2": (200, 200), "fc3": (CLASSES, 200)},
            "fedavg-cnn": {
                "conv1": (32, channels, 5, 5),
                "conv2": (64, 32, 5, 5),
                "fc1": (512, 64 * (height // 4) * (width // 4)),
                "fc2": (CLASSES, 512),
            },
            "dropout-cnn": {
                "conv1": (32, channels, 3, 3),
                "conv2": (64, 32, 3, 3),
                "fc1": (128, 64 * ((height - 4) // 2) * ((width - 4) // 2)),
                "fc2": (CLASSES, 128),
            },
        }[self.model]

    def start(self):
        random = np.random.RandomState(0)
        tensors = {}
        for name, shape in self.layers().items():
            bound = 1 / math.sqrt(math.prod(shape[1:]))
            tensors[f"{name}.weight"] = random.uniform(-bound, bound, shape).astype(np.float32)
            tensors[f"{name}.bias"] = random.uniform(-bound, bound, shape[0]).astype(np.float32)
        return tensors

    def run(self, folder, *flags, env=None):
        """Trains with Covey in folder/run, and returns each tensor's update."""
        start = self.start()
        np.savez(folder / "start.npz", **start)
        for name in ("train", "test"):
            np.savez(folder / f"{name}.npz", **self.split(name))
        covey("run", write_job(folder, self.job()), "--out", folder / "run", *flags, env=env)
        return {
            name: tensor.astype(np.float64) - start[name] for name, tensor in weights(folder / "run").items()
        }


EVERY_SETTING = {
    "local": {"epochs": 2, "momentum": 0.9, "weight_decay": 0.05, "prox": 2},
    "keys": {"cohort": 3, "server": {"lr": 0.7, "momentum": 0.8, "weighting": "uniform"}},
}

CASES = {
    "logistic": Case("logistic", (3, 6, 5), tolerance=1e-4),
    "logistic-every-setting": Case("logistic", (3, 6, 5), tolerance=1e-4, **EVERY_SETTING),
    "mlp": Case("mlp", (1, 9, 9), local={"shuffle": False}),
    "mlp-every-setting": Case("mlp", (1, 9, 9), **EVERY_SETTING),
    "fedavg-cnn": Case("fedavg-cnn", (1, 9, 8)),
    "dropout-cnn": Case("dropout-cnn", (3, 8, 9)),
}


def sketch(tensor):
    """A few numbers that depend on every element, and that keep distances to within about 5%."""
    values = tensor.ravel()
    if values.size <= SKETCH_SIZE:
        return values
    random = np.random.RandomState(values.size)
    signs = random.choice([-1.0, 1.0], values.size)
    return np.bincount(random.randint(0, SKETCH_SIZE, values.size), signs * values, SKETCH_SIZE)
