"""Public data sets load as their makers published them."""

import os
from pathlib import Path

import pytest

from data_files import described, job_on, run_of
from harness import summary


@pytest.fixture
def folder():
    if "COVEY_DATA" not in os.environ:
        pytest.skip("set COVEY_DATA to a folder with heart-disease/, leaf/femnist/ and leaf/synthetic_1_1/")
    return Path(os.environ["COVEY_DATA"]).resolve()


def test_leafs_femnist_loads_as_images(tmp_path, folder):
    data = {"train": f"{folder}/leaf/femnist/train", "test": f"{folder}/leaf/femnist/test", "shape": [28, 28]}
    found = described(job_on(tmp_path, {}, data))
    assert (found["shape"], found["classes"]) == ([1, 28, 28], 62)
    assert (found["clients"], found["examples"], found["sizes"]["f2097_31"]) == (6, 674, 82)
    assert (found["test_clients"], found["test_examples"]) == (6, 77)


def test_fedproxs_synthetic_set_loads_with_its_float_labels(tmp_path, folder):
    found = described(job_on(tmp_path, {}, {"train": f"{folder}/leaf/synthetic_1_1/test"}))
    assert (found["clients"], found["shape"], found["classes"]) == (30, [60], 10)
    assert found["sizes"]["f_00015"] == 662


def test_the_four_hospitals_are_four_clients(tmp_path, folder):
    path = f"{folder}/heart-disease"
    data = {
        "train": path,
        "test": path,
        "positive": [1, 2, 3, 4],
        "missing": "median",
        "standardize": "features",
    }
    job = job_on(tmp_path, {}, data, rounds=20)
    found = described(job)
    assert list(found["sizes"].values()) == [303, 294, 123, 200]
    assert (found["shape"], found["class_sizes"]) == ([13], [411, 509])
    assert summary(run_of(job))["test"]["accuracy"] > 0.8
