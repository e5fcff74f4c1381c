"""`--profile` times a job's launches, and `--check` compares them with the CPU's."""

import json
import re

import pytest

from harness import SANITIZED, assert_same_model, covey, refusal, stand_in, write_job


def cnn_job(folder, shape, clients, examples, batch, **keys):
    data = {"synthetic": {"shape": shape, "classes": 10, "clients": clients, "examples": examples, "test": 4}}
    return write_job(
        folder, **{"model": "fedavg-cnn", "rounds": 1, **keys}, data=data, local={"batch": batch, "lr": 0.01}
    )


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_profile_gives_each_launch_its_layer_time_and_floor(tmp_path, device):
    job = cnn_job(tmp_path, [1, 8, 8], 2, 4, 2)
    env = stand_in() if device == "cuda" else None
    report = json.loads(
        covey("run", job, "--profile", "--json", "--device", device, env=env, cwd=tmp_path).stdout
    )
    for table in (report["round"], report["evaluation"]):
        assert {"conv1", "conv2", "fc1", "fc2"} <= {
            re.split(r"\W", line["layer"])[0] for line in table["lines"]
        }
        assert table["seconds"] == pytest.approx(sum(line["seconds"] for line in table["lines"]))
        for line in table["lines"]:
            floors = (
                line["operations"] / report["operations_per_second"],
                line["bytes"] / report["bytes_per_second"],
            )
            assert line["seconds"] > 0
            assert line["floor_seconds"] == pytest.approx(max(floors))
    assert not (tmp_path / "runs").exists()


def test_a_profile_prints_its_shares(tmp_path):
    lines = covey("run", write_job(tmp_path), "--profile").stdout.splitlines()
    assert next(line for line in lines if line.startswith("stage")).endswith("floor/ms")
    assert re.search(r" 100\.0% +[\d.]+ +\d+%$", next(line for line in lines if line.startswith("total")))


def largest_difference(result):
    return float(re.search(r"the largest difference is (\S+) of", result.stdout)[1])


@pytest.mark.skipif(SANITIZED, reason="a step of full size takes the sanitized stand-in minutes")
@pytest.mark.parametrize(
    ("model", "shape", "batch"), [("fedavg-cnn", [1, 28, 28], 16), ("dropout-cnn", [3, 32, 32], 10)]
)
def test_a_bf16_step_of_full_size_matches_the_cpu(tmp_path, model, shape, batch):
    job = cnn_job(tmp_path, shape, 1, batch, batch, model=model, precision="bf16")
    assert 0 < largest_difference(covey("run", job, "--check", env=stand_in(multiprocessors=132))) < 5e-4


def test_a_wrong_tile_edge_that_the_self_check_misses_is_found_at_full_size(tmp_path):
    data = {"synthetic": {"shape": [1000], "classes": 10, "clients": 1, "examples": 4}}
    job = write_job(tmp_path, data=data, precision="bf16")
    message = covey("run", job, "--check", status=1, env=stand_in(fault="tile_edge")).stderr
    assert "kernels match the CPU's" in message
    assert re.search(r"first launch that differs from the CPU's is matmul_mma_.* x 10 x 1000", message)


def test_a_check_needs_a_gpu(tmp_path):
    assert "--device is cpu" in refusal("run", write_job(tmp_path), "--check", "--device", "cpu")


@pytest.mark.parametrize("switch", ["activations", "pools", "unpooling", "descents", "factoring", "stacking"])
def test_a_switch_changes_the_cpus_results_only_by_rounding(tmp_path, switch):
    job = cnn_job(tmp_path, [1, 12, 12], 2, 4, 2)
    covey("run", job, "--out", tmp_path / "usual")
    covey("run", job, "--out", tmp_path / "switched", env={"COVEY_KERNELS": f"-{switch}"})
    assert_same_model(tmp_path / "switched", tmp_path / "usual", 1e-6)


def test_a_mistyped_switch_is_refused(tmp_path):
    assert "did you mean 'branches'" in refusal("run", write_job(tmp_path), env={"COVEY_KERNELS": "-branchs"})
