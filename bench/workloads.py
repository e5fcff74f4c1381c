"""The benchmark's jobs, as files that Covey and its rivals both read."""

import gzip
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

BATCH = 16
LEARNING_RATE = 0.1


@dataclass(frozen=True)
class Workload:
    """fedavg-cnn on 1x28x28 images, with one local epoch of plain SGD."""

    name: str
    cohort: int
    data: Path  # an .npz with x, y and client

    def write_job(self, rounds: int) -> Path:
        job = {
            "rounds": rounds,
            "cohort": self.cohort,
            "model": "fedavg-cnn",
            "data": {"train": self.data.name},
            "local": {"batch": BATCH, "lr": LEARNING_RATE},
        }
        path = self.data.with_name(f"{self.name}.yaml")
        path.write_text(json.dumps(job))
        return path


def write_even_clients(path: Path, clients: int = 100, examples: int = 112) -> None:
    """Learnable images that are mostly dark, as digits are."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 10, clients * examples)
    patterns = np.kron(random.random((10, 1, 7, 7)) < 0.25, np.ones((4, 4)))
    images = 96 * patterns[labels] + 159 * random.random((len(labels), 1, 28, 28)) ** 3
    np.savez(path, x=images.astype(np.uint8), y=labels, client=np.arange(len(labels)) // examples)


def write_real_writers(path: Path, mnist: Path) -> None:
    images = np.frombuffer(
        gzip.decompress((mnist / "train-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16
    )
    labels = np.frombuffer(
        gzip.decompress((mnist / "train-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8
    )
    np.savez(path, x=images.reshape(-1, 1, 28, 28), y=labels, client=np.load(mnist / "train-writers.npy"))


def prepare(folder: Path, mnist: Path | None) -> list[Workload]:
    write_even_clients(folder / "even.npz")
    workloads = [Workload(f"writers-{cohort}", cohort, folder / "even.npz") for cohort in (2, 100)]
    if mnist is not None:
        write_real_writers(folder / "real.npz", mnist)
        workloads += [Workload(f"real-writers-{cohort}", cohort, folder / "real.npz") for cohort in (2, 100)]
    return workloads
