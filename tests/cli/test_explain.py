"""`--explain` counts what a GPU would be asked to do."""

import pytest

from harness import covey, stand_in, write_job
from model_trial import STORED, Trial


def totals(job, *flags):
    """Launches, operations and bytes: of a round, then of an evaluation."""
    lines = covey("run", job, "--explain", *flags, cwd=job.parent).stdout.splitlines()
    rows = [line.split()[1:] for line in lines if line.startswith("total")]
    return [(int(launches), float(giga) * 1e9, float(mega) * 1e6) for launches, giga, mega in rows]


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
            env=stand_in(multiprocessors=132, count_launches=1),
        )
        return int(result.stderr.rsplit("launches: ", 1)[1])

    (a_round, _, _), (an_evaluation, _, _) = totals(job, "-t", 2)
    once = launches("rounds=1", "evaluate.every=0")
    assert launches("rounds=2", "evaluate.every=0") - once == a_round
    assert launches("rounds=1") - once == an_evaluation
