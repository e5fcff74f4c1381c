"""`--explain` counts what a GPU would be asked to do."""

import json

import pytest

from harness import covey, driver_calls, stand_in, write_job
from model_trial import STORED, Trial


def explained(job, *flags, **options):
    return json.loads(covey("run", job, "--explain", "--json", *flags, cwd=job.parent, **options).stdout)


def totals(job, *flags):
    """Launches, operations and bytes: of a round, then of an evaluation."""
    report = explained(job, *flags)
    return [
        [report[part][key] for key in ("launches", "operations", "bytes")] for part in ("round", "evaluation")
    ]


def synthetic_job(folder, model, shape, classes=10, **sizes):
    data = {"synthetic": {"shape": shape, "classes": classes, **sizes}}
    return write_job(folder, model=model, data=data, local={"batch": 16})


def test_operations_are_those_of_the_layers(tmp_path):
    # A client this large stores its dense layers, so each layer costs three products, and the first two.
    job = synthetic_job(tmp_path, "fedavg-cnn", [1, 28, 28], clients=2, examples=500, test=300)
    first, rest = 28 * 28 * 32 * 25, 14 * 14 * 64 * 25 * 32 + 3136 * 512 + 512 * 10
    (_, trained, _), (_, scored, _) = totals(job)
    assert trained == pytest.approx(2 * (2 * first + 3 * rest) * 1000, rel=1e-5)
    assert scored == pytest.approx(2 * (first + rest) * 300, rel=1e-5)
    assert not (tmp_path / "runs").exists()


def test_each_group_of_a_sweep_names_its_runs(tmp_path):
    job = synthetic_job(tmp_path, "logistic", [4], clients=2)
    printed = covey("run", job, "--explain", "--sweep", "seed=0,1", "--sweep", "local.lr=0.1,0.2").stdout
    assert "local.lr=0.1,seed=1\nlocal.lr=0.2,seed=1\n" in printed


def test_the_resnet_costs_what_the_manual_says(tmp_path):
    job = synthetic_job(tmp_path, "resnet18-gn", [3, 24, 24], 100, clients=1, examples=1, test=1)
    # Of the 28 million multiply-adds, the last stage's taps that only meet padding are left out.
    idle = 3 * 8 * 512 * 512 + 3 * 256 * 512
    assert round((totals(job)[1][1] / 2 + idle) / 1e6) == 28


def test_bytes_are_those_of_each_array_once_a_launch(tmp_path):
    job = synthetic_job(tmp_path, "logistic", [1000], 32, clients=1, examples=1, test=100)
    inputs, weights, logits = 100 * 1000, 1001 * 32, 100 * 32
    # The bytes are gathered into floats. The product reads those, and the loss reads what it writes.
    assert totals(job)[1][2] == pytest.approx(inputs + 4 * (2 * inputs + weights + 2 * logits), abs=500)


@pytest.mark.parametrize("name", ["steps", "adam", "batches-of-one"])
def test_launches_are_those_that_a_gpu_gets(tmp_path, name):
    job = Trial.load(STORED / f"{name}.npz").write(tmp_path, STORED / f"{name}.pt2")

    def launches(*settings):
        result = covey(
            "run",
            job,
            *(f"--set={setting}" for setting in settings),
            "-t",
            2,
            cwd=tmp_path,
            env=stand_in(multiprocessors=132, count_calls=1),
        )
        return driver_calls(result)["launches"]

    (a_round, _, _), (an_evaluation, _, _) = totals(job, "-t", 2)
    once = launches("rounds=1", "evaluate.every=0")
    assert launches("rounds=2", "evaluate.every=0") - once == a_round
    assert launches("rounds=1") - once == an_evaluation


def test_each_line_names_its_layer(tmp_path):
    job = synthetic_job(tmp_path, "fedavg-cnn", [1, 28, 28], clients=2, examples=16)
    steps = [
        line for line in explained(job)["round"]["lines"] if line["stage"] == "step" and line["operations"]
    ]
    layers = list(dict.fromkeys(line["layer"].split()[0].split(".")[0] for line in steps))
    assert layers == ["conv1", "conv2", "fc1", "fc2"]
    text = covey("run", job, "--explain").stdout
    assert all(line["layer"] in text and line["kernel"] in text for line in steps)


@pytest.mark.parametrize(
    ("model", "shape", "classes", "sizes", "measure", "most"),
    [
        ("fedavg-cnn", [1, 28, 28], 10, (2, 112, 16), "launches", 130),
        ("resnet18-gn", [3, 24, 24], 100, (10, 100, 20), "launches", 600),
        ("dropout-cnn", [3, 32, 32], 10, (50, 50, 10), "bytes", 4.5e9),
    ],
)
def test_the_benchmarks_keep_their_fusions(tmp_path, model, shape, classes, sizes, measure, most):
    clients, examples, batch = sizes
    job = synthetic_job(tmp_path, model, shape, classes, clients=clients, examples=examples)
    assert most / 2 < explained(job, "--set", f"local.batch={batch}")["round"][measure] <= most


def test_a_switch_changes_the_kernels_and_not_the_operations(tmp_path):
    job = synthetic_job(tmp_path, "fedavg-cnn", [1, 28, 28], clients=2, examples=16)
    usual, switched = (
        explained(job, env={"COVEY_KERNELS": off})["round"] for off in ("", "-slab_*,-first_*")
    )
    assert any(line["kernel"].startswith("slab_") for line in usual["lines"])
    assert not any(line["kernel"].startswith(("slab_", "first_")) for line in switched["lines"])
    assert switched["operations"] == pytest.approx(usual["operations"], rel=0.01)
