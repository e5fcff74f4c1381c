"""Writes a workload's data, starting weights and job: the files that Covey and its rivals both read."""

import argparse
import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

import torch_models
from inputs import Inputs
from options import add_workload_options, chosen_workloads
from rivals.task import Array, Task
from workloads import MNIST_FILES, Workload

TUNING_TEST_EXAMPLES = 200  # on a CPU


def made_up_examples(workload: Workload, count: int) -> dict[str, Array]:
    """Learnable and mostly dark, as digits are. Some labels are wrong, so gradients never vanish."""
    random = np.random.default_rng(0)
    if len(workload.shape) == 1:
        tokens = random.zipf(1.3, (count, workload.shape[0] + 1)) % workload.classes
        return {"x": tokens[:, :-1], "y": tokens[:, 1:]}
    channels, height, width = workload.shape
    labels = random.integers(0, workload.classes, count)
    coarse = random.random((workload.classes, channels, height // 4, width // 4)) < 0.25
    patterns = np.kron(coarse, np.full((4, 4), 128)).astype(np.uint8)
    images = patterns[labels] + random.integers(0, 64, (count, *workload.shape), np.uint8)
    if workload.by_position:
        return {"x": images, "y": (images[:, 0] >= 128) ^ (random.random(images[:, 0].shape) < 0.2)}
    wrong = random.random(count) < 0.2
    return {"x": images, "y": np.where(wrong, random.integers(0, workload.classes, count), labels)}


def made_up_clients(workload: Workload) -> dict[str, Array]:
    owners = np.arange(workload.clients * workload.examples) // workload.examples
    return {**made_up_examples(workload, len(owners)), "client": owners}


def real_writers(mnist: Path) -> dict[str, Array]:
    def read(name: str, header_bytes: int) -> Array:
        return np.frombuffer(gzip.decompress((mnist / name).read_bytes()), np.uint8, offset=header_bytes)

    images, labels, writers = MNIST_FILES
    return {
        "x": read(images, 16).reshape(-1, 1, 28, 28),
        "y": read(labels, 8),
        "client": np.load(mnist / writers),
    }


def save(path: Path, arrays: dict[str, Array]) -> Path:
    np.savez(path, allow_pickle=False, **arrays)
    return path


def write_inputs(
    folder: Path,
    workload: Workload,
    train: dict[str, Array],
    device: str,
    random: bool = True,
    rivals_on_cpu: bool = False,
) -> Inputs:
    """Without `random` there is no shuffling and no dropout, so that contestants' weights can be compared."""
    inputs, rivals_device = Inputs(workload, folder, device), "cpu" if rivals_on_cpu else device
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model = torch_models.build(workload.model, workload.shape, workload.classes, dropout=random)
    start = save(folder / "start.npz", {name: tensor.numpy() for name, tensor in model.state_dict().items()})
    data = save(folder / "train.npz", train)
    job: dict[str, Any] = {
        "rounds": workload.lengths[device].rounds,
        "cohort": workload.cohort,
        "model": workload.model,
        "init": start.name,
        "data": {"train": data.name, "classes": workload.classes, "layout": "nchw"},
        "local": {"batch": workload.batch, "lr": workload.lr, "shuffle": random},
        "evaluate": {"every": int(workload.evaluates)},
    }
    if workload.exported:
        example = torch.zeros(2, *workload.shape, dtype=torch.int64 if len(workload.shape) == 1 else None)
        torch.export.save(torch.export.export(model, (example,)), folder / "net.pt2")
        job["model"] = "net.pt2"
        del job["init"]
    if workload.evaluates:
        test = made_up_examples(workload, workload.test_examples)
        data = save(folder / "test.npz", test)
        job["data"]["test"] = data.name
        job["server"] = {"lr": 1e-30}  # Covey too scores the starting weights.
        if rivals_device == "cpu":
            save(inputs.tuning_data, {key: test[key][:TUNING_TEST_EXAMPLES] for key in test})
    inputs.job.write_text(json.dumps(job))

    task = Task(
        workload.model,
        workload.shape,
        workload.classes,
        workload.batch,
        workload.lr,
        random,
        str(data),
        str(start),
        rivals_device,
        cohorts=[np.unique(train["client"])[: workload.cohort].tolist()],
    )
    task.save(inputs.task_file)
    return inputs


def write_workload(parent: Path, workload: Workload, options: argparse.Namespace) -> None:
    train = real_writers(options.mnist) if workload.real else made_up_clients(workload)
    if options.rehearse and not workload.by_position:
        train = {key: array[: workload.clients * workload.examples] for key, array in train.items()}
        train["x"] = train["x"][:, :, : workload.shape[1], : workload.shape[2]]
    write_inputs(
        parent.resolve() / workload.name, workload, train, options.device, rivals_on_cpu=options.rehearse
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="each workload's job is then WORKLOAD/job.yaml in it")
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    add_workload_options(parser)
    options = parser.parse_args()
    for workload in chosen_workloads(parser, options):
        write_workload(options.folder, workload, options)


if __name__ == "__main__":
    main()
