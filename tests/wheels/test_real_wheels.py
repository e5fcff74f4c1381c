"""The doctor on NVIDIA's and the frameworks' real wheels, with the stand-ins as the driver."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import fake_gpus
from elf_files import library
from fake_machine import codes, doctor
from harness import BUILD, covey

REQUIREMENTS = {
    "tf216": "tensorflow[and-cuda]==2.16.1",
    "tf": "tensorflow[and-cuda]",
    "torch": "torch",
    "jax": "jax[cuda12]",
}

# What TensorFlow itself makes of its libraries, once the driver has shown it a GPU.
LIST_GPUS = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"


# Just enough of a driver for that: one GPU of compute capability 8.0.
DRIVER = """
#include <string.h>
int cuInit(void) { return 0; }
int cuDriverGetVersion(int *version) { return *version = 13020, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device) { return *device = 0; }
int cuDeviceGetAttribute(int *value, int which) { return *value = which == 75 ? 8 : which == 76 ? 0 : 64, 0; }
int cuDeviceComputeCapability(int *major, int *minor) { return *major = 8, *minor = 0; }
int cuDeviceGetName(char *name) { return !strcpy(name, "Stand-in"); }
int cuDeviceGetPCIBusId(char *name) { return !strcpy(name, "0000:00:00.0"); }
int cuDeviceTotalMem_v2(long *bytes) { return *bytes = 8L << 30, 0; }
"""


def installed(name):
    if "COVEY_WHEELS" not in os.environ:
        pytest.skip("set COVEY_WHEELS to a folder with 25 GB free")
    venv = Path(os.environ["COVEY_WHEELS"]).resolve() / name
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", venv], check=True)
    uv = Path(sys.executable).with_name("uv")
    subprocess.run(
        [uv, "pip", "install", "--quiet", "--python", venv / "bin/python", REQUIREMENTS[name]], check=True
    )
    return venv / "bin/python"


@pytest.fixture
def env(tmp_path):
    (tmp_path / "libcuda.so.1").write_bytes(library("libcuda.so.1", source=DRIVER))
    env = {**fake_gpus.install(tmp_path, BUILD, 8), "PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": None}
    return {**env, "LD_LIBRARY_PATH": f"{tmp_path}:{env['LD_LIBRARY_PATH']}"}


def digests(folder):
    def digest(path):
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha1").digest()

    return {
        path: path.readlink() if path.is_symlink() else path.is_file() and digest(path)
        for path in folder.rglob("*")
    }


def run(python, source, env):
    variables = {name: value for name, value in {**os.environ, **env}.items() if value is not None}
    return subprocess.run([python, "-c", source], env=variables, capture_output=True, text=True)


def test_tensorflow_2_16_is_found_fixed_and_restored(env):
    python = installed("tf216")
    before = digests(python.parents[1])
    assert "Cannot dlopen some GPU libraries" in run(python, LIST_GPUS, env).stderr
    assert codes(doctor("--python", python, "--quick", env=env))[0] == "library-not-found"
    assert covey("exec", "--", python, "-c", LIST_GPUS, env=env).stdout == "1\n"
    try:
        assert doctor("--python", python, "--quick", "--fix", env=env)["verdict"] == "ok"
        assert run(python, LIST_GPUS, env).stdout == "1\n"
    finally:
        covey("doctor", "--python", python, "--undo", env=env)
    assert digests(python.parents[1]) == before


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("tf", LIST_GPUS),
        ("torch", "import torch"),
        ("jax", "import jax_plugins.xla_cuda12 as plugin; plugin._load_nvidia_libraries()"),
    ],
)
def test_a_current_framework_gives_no_alarm_and_loads_what_was_foretold(env, name, source):
    python = installed(name)
    report = doctor("--python", python, "--quick", env=env)
    assert (report["verdict"], codes(report, "warning")) == ("ok", [])
    (framework,) = report["facts"]["frameworks"]
    result = run(python, source + "; print(open('/proc/self/maps').read())", env)
    assert result.returncode == 0, result.stderr
    foretold = [
        file["path"]
        for name, file in framework["files"].items()
        if name.startswith(("libcublas", "libcudnn.", "libcusparse.", "libnvJit"))
    ]
    assert len(foretold) == 5
    assert [path for path in foretold if path not in result.stdout] == []
