"""The doctor on NVIDIA's and the frameworks' real wheels, with the stand-ins as the driver."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import fake_gpus
from fake_machine import codes, doctor
from harness import BUILD, covey, stand_in

REQUIREMENTS = {
    "tf216": "tensorflow[and-cuda]==2.16.1",
    "tf": "tensorflow[and-cuda]",
    "torch": "torch",
    "jax": "jax[cuda12]",
}

# What TensorFlow itself makes of its libraries, once the driver has shown it a GPU.
LIST_GPUS = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"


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
    env = {**stand_in(), **fake_gpus.install(tmp_path, BUILD, 8), "PYTHONDONTWRITEBYTECODE": "1"}
    return {**env, "LD_LIBRARY_PATH": f"{BUILD}/stand-in:{BUILD}/stand-in-nvml", "PYTHONPATH": None}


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
    maps = run(python, source + "; print(open('/proc/self/maps').read())", env).stdout
    foretold = [
        file["path"]
        for name, file in framework["files"].items()
        if name.startswith(("libcublas", "libcudnn.", "libcusparse.", "libnvJit"))
    ]
    assert len(foretold) == 5
    assert [path for path in foretold if path not in maps] == []
