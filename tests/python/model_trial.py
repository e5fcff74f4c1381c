"""An imported model with a job and data, and the check of a run against its answers. Needs only NumPy."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from harness import covey, metrics, weights, write_job

STORED = Path(__file__).parents[1] / "models"


@dataclass
class Trial:
    job: dict
    train: dict
    test: dict
    start: dict = None  # the state dict before training, after it, and the losses on the way
    expected: dict = None
    losses: np.ndarray = None

    def described(self):
        """Its arrays, as the executable describes them to the script that exports a model."""
        forms = {
            name.replace("_", ""): {
                "shape": list(array.shape[1:]),
                "is_integer": array.dtype.kind != "f",
                "low": float(array.min()),
                "high": float(array.max()),
            }
            for name, array in self.train.items()
            if name not in ("x", "client")
        }
        return {"labels": forms.pop("y"), "arrays": forms, "has_classes": "classes" in self.job["data"]}

    def save(self, path):
        parts = {part: getattr(self, part) for part in ("train", "test", "start", "expected")}
        arrays = {f"{part}/{name}": array for part, named in parts.items() for name, array in named.items()}
        np.savez_compressed(path, job=json.dumps(self.job).encode(), losses=self.losses, **arrays)

    @classmethod
    def load(cls, path):
        stored, parts = np.load(path), {}
        for key in stored:
            if "/" in key:
                part, name = key.split("/")
                parts.setdefault(part, {})[name] = stored[key]
        return cls(json.loads(stored["job"].item()), **parts, losses=stored["losses"])

    def write(self, folder, model, **keys):
        np.savez(folder / "train.npz", **self.train)
        np.savez(folder / "test.npz", **self.test)
        return write_job(folder, self.job, model=str(model), **keys)

    def run(self, folder, model, *flags, env=None):
        return covey("run", self.write(folder, model), "--out", folder / "run", *flags, env=env)

    def check(self, run, tolerance):
        """Returns the largest error, as a share of a tensor's update."""
        found, shares = weights(run), [0]
        assert found.keys() == self.expected.keys()
        for name, expected in self.expected.items():
            start = self.start[name]
            assert (found[name].dtype, found[name].shape) == (start.dtype, start.shape), name
            if start.dtype != np.float32 or np.array_equal(expected, start):
                assert np.array_equal(found[name], expected), name
                continue
            # An update can be far smaller than float32 resolves in its weights, as a bias's is before a norm.
            resolution = 3e-7 * max(np.linalg.norm(expected), 1)
            error = np.linalg.norm(found[name] - expected)
            shares.append(error / (np.linalg.norm(expected - start) + resolution / tolerance))
            assert shares[-1] < tolerance, name
        log = metrics(run)
        losses = [line["train"]["loss"] for line in log] + [log[-1]["test"]["loss"]]
        assert losses == pytest.approx(self.losses.tolist(), rel=tolerance)
        return max(shares)


def make_trial(
    shape,
    *,
    outputs=3,
    sizes=(7, 1, 4),
    tokens=0,
    positions=(),
    arrays=None,
    local=None,
    data=None,
    seed=0,
    **keys,
):
    """Ragged clients with random examples of this shape: floats, or with `tokens`, indices below that.

    `positions` is the shape of an example's classes. `arrays(random, split)` adds arrays, or replaces some.
    """
    random = np.random.RandomState(seed)
    loss = keys.get("loss", "cross_entropy")
    loss = loss["kind"] if isinstance(loss, dict) else "cross_entropy" if ".py:" in loss else loss

    def split(count):
        x = random.randint(0, tokens, (count, *shape)) if tokens else random.randn(count, *shape)
        targets = {
            "cross_entropy": random.randint(0, outputs, (count, *positions)),
            "binary_cross_entropy": (np.arange(count * outputs).reshape(count, -1) % 3 % 2).astype(
                np.float32
            ),
            "mse": random.randn(count, outputs).astype(np.float32),
        }
        made = {"x": x.astype(np.uint8 if tokens else np.float32), "y": targets[loss]}
        made.update(arrays(random, made) if arrays else {})
        return {name: array for name, array in made.items() if array is not None}

    files = {"train": "train.npz", "test": "test.npz", "layout": "nchw"}
    job = {
        "rounds": 2,
        "seed": 5,
        "precision": "fp32",
        "data": {**files, **({"classes": outputs} if loss == "cross_entropy" else {}), **(data or {})},
        "local": {"batch": 4, "lr": 0.05, **(local or {})},
        **keys,
    }
    owners = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return Trial(job, {**split(sum(sizes)), "client": owners}, split(5))
