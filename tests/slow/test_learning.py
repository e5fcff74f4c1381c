"""Accuracy on real data. These take minutes."""

import json
import os
import statistics
from pathlib import Path

import pytest

from harness import ANY_GPU, ROOT, covey, summary
from manual import block, like_checkout, run_in_bash


def test_the_writers_job_reaches_pytorchs_accuracy(tmp_path):
    if "COVEY_MNIST" not in os.environ:
        pytest.skip("set COVEY_MNIST to a folder with MNIST's IDX files and train-writers.npy")
    (tmp_path / "mnist").symlink_to(Path(os.environ["COVEY_MNIST"]).resolve())
    job = tmp_path / "writers.yaml"
    job.write_text((ROOT / "examples/writers.yaml").read_text())
    described = json.loads(covey("data", job, "--json").stdout)
    assert (described["clients"], described["examples"], described["shape"]) == (539, 60000, [1, 28, 28])

    accuracies = []
    for seed in range(3):
        covey(
            "run",
            job,
            "--out",
            tmp_path / str(seed),
            "--set",
            f"seed={seed}",
            "--set",
            "evaluate.every=256",
            env=ANY_GPU,
        )
        accuracies.append(summary(tmp_path / str(seed))["test"]["accuracy"])
    print("test accuracy by seed:", accuracies)
    assert statistics.median(accuracies) >= 0.965


def test_the_demo_learns_fashion_mnist(tmp_path):
    if not Path("/usr/share/datasets/fashion-mnist").exists():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    demo, tests = (line.split("#")[0] for line in block("README.md", "make demo").splitlines())
    assert f"  {tests.strip()} " in (ROOT / ".ci/run").read_text()
    # With this MAKE, the build that is under test is not configured again.
    *_, accuracy, folder = run_in_bash(
        f"{demo} MAKE=true", like_checkout(tmp_path), patience=900
    ).splitlines()
    print(accuracy)
    assert accuracy.startswith("test accuracy: ")
    assert summary(tmp_path / folder.removeprefix("run folder: "))["test"]["accuracy"] > 0.78
