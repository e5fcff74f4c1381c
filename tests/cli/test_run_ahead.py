"""A GPU is given the next round before the host has read this one's reports, and no result shows it."""

import numpy as np
import pytest

from harness import covey, driver_calls, metrics, model_bytes, stand_in, untimed_metrics, write_job


def both_ways(job, *flags):
    for name, switches in (("ahead", ""), ("in-turn", "-run_ahead")):
        covey("run", job, "--out", job.parent / name, *flags, env=stand_in() | {"COVEY_KERNELS": switches})
    return job.parent / "ahead", job.parent / "in-turn"


def assert_same_run(run, other):
    assert model_bytes(run) == model_bytes(other)
    assert untimed_metrics(run) == untimed_metrics(other)


@pytest.mark.parametrize(
    "keys",
    [
        {"cohort": 3, "evaluate": {"every": 2}},
        {"server": {"optimizer": "adam", "lr": 0.01}, "local": {"momentum": 0.5, "weight_decay": 0.01}},
        {"model": "mlp", "cohort": 2, "local": {"schedule": {"kind": "cosine"}, "batch": 2}},
    ],
)
def test_the_bytes_are_those_of_rounds_in_turn(tmp_path, keys):
    assert_same_run(*both_ways(write_job(tmp_path, rounds=5, **keys)))


def test_so_are_a_sweeps(tmp_path):
    ahead, in_turn = both_ways(
        write_job(tmp_path, cohort=3), "--sweep", "local.lr=0.1,0.2", "--sweep", "rounds=2,4"
    )
    runs = [path.parent.name for path in ahead.glob("*/model.safetensors")]
    assert len(runs) == 4
    for name in runs:
        assert_same_run(ahead / name, in_turn / name)


def test_the_gpu_leaves_out_a_faulty_client_as_the_host_does(tmp_path):
    x = np.random.default_rng(0).normal(size=(12, 4)).astype("f4")
    x[:4] *= 1e30
    np.savez(tmp_path / "train.npz", x=x, y=np.arange(12) % 3, client=np.arange(12) // 4)
    ahead, in_turn = both_ways(
        write_job(tmp_path, data={"train": "train.npz"}, local={"batch": 1, "lr": 0.1})
    )
    assert all(line["dropped"] for line in metrics(ahead))
    assert_same_run(ahead, in_turn)


def test_a_round_is_one_upload_and_never_leaves_the_gpu_idle(tmp_path):
    def calls(rounds, switches):
        job = write_job(tmp_path, rounds=rounds, cohort=3, evaluate={"every": 0})
        return driver_calls(
            covey("run", job, env=stand_in(count_calls=1) | {"COVEY_KERNELS": switches}, cwd=tmp_path)
        )

    def in_a_round(switches):
        few, more = calls(3, switches), calls(7, switches)
        return [(more[name] - few[name]) / 4 for name in ("uploads", "idle waits")]

    assert in_a_round("") == [1, 0]
    assert in_a_round("-run_ahead")[1] > 0
