"""A model's file says what its inputs and outputs mean, and other data is read to match."""

import json

import numpy as np
import pytest
import yaml

from data_files import job_on, run_of, table
from harness import covey, model_bytes, model_file, refusal, summary

DOSES = np.random.default_rng(0).normal(50, 10, 40).round(2)
ROWS = [
    [dose, i * 7 % 11 / 3, ["icu", "day"][i % 2], "well" if dose > 50 else "ill"]
    for i, dose in enumerate(DOSES)
]
HEADER = ["dose", "weight", "ward", "label"]
FILES = {
    "a.csv": table([HEADER, *ROWS]),
    "swapped.csv": table([row[2], row[1], row[3], row[0]] for row in [HEADER, *ROWS]),
    "well.csv": table([HEADER, *(row for row in ROWS if row[3] == "well" and row[2] == "icu")]),
    "bare.csv": table(ROWS),
    "renamed.csv": table([["mg", *HEADER[1:]], *ROWS]),
}
TWO_CLIENTS = {"partition": {"clients": 2}}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = {"train": "a.csv", "test": "a.csv", "standardize": "features", **TWO_CLIENTS}
    return run_of(job_on(tmp_path_factory.mktemp("trained"), FILES, data, rounds=60))


def scoring(folder, run, **data):
    return "eval", job_on(folder, FILES, data), "--weights", run / "model.safetensors", "--json"


def test_the_file_holds_columns_classes_and_scaling(run):
    kept = yaml.safe_load(model_file(run)[0]["__metadata__"]["data"])
    assert (kept["features"], kept["classes"]) == (HEADER[:3], ["ill", "well"])
    assert kept["categories"] == {"ward": ["day", "icu"]}
    assert (kept["mean"][0], kept["std"][0]) == pytest.approx((DOSES.mean(), DOSES.std()))


@pytest.mark.parametrize(
    "data",
    [
        {"test": "swapped.csv"},
        {"test": "bare.csv"},
        {"test": "swapped.csv", "features": ["ward", "Weight", "dose"], "classes": ["well", "ill"]},
        {"train": "well.csv", "test": "a.csv", "standardize": "features", "classes": 2, **TWO_CLIENTS},
    ],
)
def test_the_same_rows_get_the_same_score(tmp_path, run, data):
    assert json.loads(covey(*scoring(tmp_path, run, **data)).stdout) == summary(run)["test"]


def test_data_with_some_of_the_classes_and_categories_keeps_their_numbers(tmp_path, run):
    assert json.loads(covey(*scoring(tmp_path, run, test="well.csv")).stdout)["accuracy"] > 0.85


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"test": "renamed.csv"}, "has no column 'dose'"),
        ({"test": "a.csv", "mean": 3}, "data.mean is '3', but"),
        ({"test": "a.csv", "classes": ["ill", "fine"]}, "was trained with '[ill, well]'"),
    ],
)
def test_what_the_weights_cannot_score_is_refused(tmp_path, run, data, cause):
    assert cause in refusal(*scoring(tmp_path, run, **data))


def test_training_goes_on_from_the_weights_whatever_the_order_of_columns(tmp_path, run):
    runs = [
        run_of(
            job_on(
                tmp_path / name,
                FILES,
                {"train": name + ".csv", "test": "a.csv", **TWO_CLIENTS},
                init=str(run / "model.safetensors"),
            )
        )
        for name in ("a", "swapped")
    ]
    assert model_bytes(runs[0]) == model_bytes(runs[1])
    assert summary(runs[1])["test"]["loss"] < summary(run)["test"]["loss"]
