"""Choosing, checking and filling a GPU, with the host stand-in as the driver."""

import ctypes
import re
from pathlib import Path

import pytest

from cases import CASES
from harness import (
    assert_same_model,
    covey,
    model_bytes,
    refusal,
    relative_error,
    stand_in,
    summary,
    untimed_metrics,
    weights,
    write_job,
)


def has_real_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def has_real_gpu():
    vendors = Path("/sys/bus/pci/devices").glob("*/vendor")
    return has_real_driver() or any(path.read_text().startswith("0x10de") for path in vendors)


@pytest.fixture
def arguments(tmp_path):
    return ["run", write_job(tmp_path), "--out", tmp_path / "run"]


@pytest.mark.skipif(has_real_gpu(), reason="this machine has an NVIDIA GPU or driver")
def test_without_a_driver_cuda_is_refused_and_auto_says_so(arguments):
    env = {"CUDA_VISIBLE_DEVICES": None}
    assert "there is no NVIDIA driver" in refusal(*arguments, "--device", "cuda", env=env)
    assert "there is no NVIDIA driver" in refusal(*arguments, "-gpu", "0", env=env)
    assert "no GPU was found, so this runs on the CPU" in covey(*arguments, env=env).stderr


@pytest.mark.parametrize(("capability", "precision"), [(70, "fp32"), (75, "fp32"), (90, "tf32")])
def test_auto_takes_the_gpu_and_shows_that_it_worked(tmp_path, arguments, capability, precision):
    text = covey(*arguments, env=stand_in(capability=capability)).stderr
    assert "kernels match the CPU's" in text
    assert "GPU busy" in text
    found = summary(tmp_path / "run")
    (device,) = found["devices"]
    assert (found["precision"], device["kind"]) == (precision, "cuda")
    assert device["uuid"] == "GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0"
    assert 0 < device["busy"] <= 1
    assert device["peak_memory_bytes"] > 0


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ({"init_result": 803}, [], "differ in version"),
        ({"capability": 61}, [], "compute capability 6.1"),
        ({"capability": 75}, ["--set", "precision=tf32"], "tf32 needs 8.0"),
        ({"capability": 75}, ["--set", "precision=bf16"], "bf16 needs 8.0"),
        ({"gpus": 2}, ["--gpus", "2"], "names none of the visible GPUs"),
        ({"memory_mib": 1}, ["--set", "model=mlp", "--set", "data.synthetic.shape=[999]"], "even one client"),
    ],
)
def test_an_unusable_gpu_stops_the_run(arguments, settings, flags, message):
    assert message in refusal(*arguments, *flags, env=stand_in(**settings))


def test_a_gpu_that_computes_wrongly_stops_the_run(tmp_path, arguments):
    message = covey(*arguments, status=1, env=stand_in(fault="mma")).stderr
    assert "tf32 kernels give wrong results" in message
    assert not (tmp_path / "run").exists()
    covey(*arguments, "--set", "precision=fp32", env=stand_in(fault="mma"))


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
@pytest.mark.parametrize("fault", ["pooled_slab", "pooled_gradient", "dropout_gate", "lone_sum"])
def test_a_fault_in_one_fused_path_stops_the_run(arguments, fault, precision):
    result = covey(*arguments, "--set", f"precision={precision}", status=1, env=stand_in(fault=fault))
    assert f"{precision} kernels give wrong results" in result.stderr


@pytest.mark.parametrize("fault", ["joined_sums", "image_stage:6"])
def test_a_faulty_launch_is_named_with_the_switch_that_avoids_it(arguments, fault):
    message = covey(*arguments, status=1, env=stand_in(fault=fault)).stderr
    kernel, switch = re.search(
        r"first launch that differs from the CPU's is (\w+).*add (-\w+)", message, re.S
    ).groups()
    assert kernel == {"joined_sums": "short_sums", "image_stage:6": "image_stages"}[fault]
    covey(*arguments, env=stand_in(fault=fault) | {"COVEY_KERNELS": switch})


@pytest.mark.parametrize("choice", ["1", "device=1", "GPU-a1"])
def test_a_gpu_is_chosen_by_index_or_uuid(tmp_path, arguments, choice):
    covey(*arguments, "-gpu", choice, env=stand_in(gpus=3))
    assert summary(tmp_path / "run")["devices"][0]["uuid"].startswith("GPU-a1a1")


def test_tf32_stays_near_fp32(tmp_path):
    case = CASES["logistic-every-setting"]
    for name in ("cpu", "gpu"):
        (tmp_path / name).mkdir()
    exact = case.run(tmp_path / "cpu")
    rounded = case.run(tmp_path / "gpu", "--set", "precision=tf32", env=stand_in())
    for name, update in exact.items():
        assert 1e-5 < relative_error(rounded[name], update) < 2e-3


def mlp_job(folder, clients, **keys):
    data = {"synthetic": {"shape": [400], "classes": 3, "clients": clients, "examples": 3, "test": 5}}
    return write_job(folder, rounds=2, model="mlp", precision="fp32", data=data, **keys)


def test_a_cohort_too_large_for_memory_runs_in_waves(tmp_path):
    # A smooth model, in which rounding cannot flip a ReLU.
    data = {"synthetic": {"shape": [1000], "classes": 12, "clients": 150, "examples": 5, "test": 5}}
    job = write_job(tmp_path, rounds=2, precision="fp32", data=data, local={"batch": 3, "lr": 0.01})
    text = covey("run", job, "--out", tmp_path / "waves", env=stand_in(memory_mib=3)).stderr
    found = summary(tmp_path / "waves")
    assert 1 < found["parallel"] < 150
    assert f"in waves of {found['parallel']}" in text
    assert found["devices"][0]["peak_memory_bytes"] > 2 << 20

    covey("run", job, "--out", tmp_path / "cpu")
    for name, tensor in weights(tmp_path / "cpu").items():
        assert relative_error(weights(tmp_path / "waves")[name], tensor) < 1e-6


def test_memory_that_a_jetson_refuses_is_asked_for_again_smaller(tmp_path):
    data = {"synthetic": {"shape": [1000], "classes": 12, "clients": 150, "examples": 5, "test": 5}}
    job = write_job(tmp_path, rounds=1, precision="fp32", data=data, local={"batch": 3, "lr": 0.01})
    text = covey("run", job, "--out", tmp_path / "jetson", env=stand_in(integrated=1, given_mib=4)).stderr
    assert "tries again with less" in text
    assert 1 < summary(tmp_path / "jetson")["parallel"] < 150
    covey("run", job, "--out", tmp_path / "cpu")
    assert_same_model(tmp_path / "jetson", tmp_path / "cpu", 1e-6)


def test_resuming_keeps_the_recorded_waves(tmp_path):
    job = mlp_job(tmp_path, 5, evaluate={"every": 1})
    covey("run", job, "--out", tmp_path / "unbroken", "-t", 2, env=stand_in())
    covey("run", job, "--out", tmp_path / "run", "-t", 2, "--set", "rounds=1", env=stand_in())
    covey("run", job, "--out", tmp_path / "run", "--resume", env=stand_in())
    assert summary(tmp_path / "run")["parallel"] == 2
    assert model_bytes(tmp_path / "run") == model_bytes(tmp_path / "unbroken")
    assert untimed_metrics(tmp_path / "run") == untimed_metrics(tmp_path / "unbroken")
    assert (
        "differ by rounding"
        in covey("run", job, "--out", tmp_path / "run", "--resume", "--set", "rounds=3").stderr
    )


def test_data_too_large_for_the_gpu_is_fed_wave_by_wave(tmp_path):
    job = mlp_job(tmp_path, 9000, cohort=3, local={"epochs": 2}, evaluate={"every": 0})
    covey("run", job, "--out", tmp_path / "resident", env=stand_in())
    covey("run", job, "--out", tmp_path / "fed", env=stand_in(memory_mib=8))
    assert summary(tmp_path / "resident")["devices"][0]["peak_memory_bytes"] > 8 << 20
    assert model_bytes(tmp_path / "fed") == model_bytes(tmp_path / "resident")
