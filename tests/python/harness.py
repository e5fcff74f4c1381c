"""Runs the built executable as a user would, and reads what it leaves."""

import json
import os
import signal
import struct
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("COVEY_BUILD", ROOT / "build")).resolve()
COVEY = BUILD / "covey"
SANITIZED = os.environ.get("COVEY_SANITIZED") == "1"
PATIENCE = float(os.environ.get("COVEY_TEST_PATIENCE", "120"))

# Tests that run side by side must not queue for the same stand-in card.
LEASES = tempfile.TemporaryDirectory(prefix="covey-test-leases-")

# Leaves a real GPU visible, if the machine has one.
ANY_GPU = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES")}

# For servers on loopback, whatever proxy the machine has.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

SMALL_JOB = {
    "rounds": 3,
    "model": "logistic",
    "data": {"synthetic": {"shape": [12], "classes": 3, "clients": 6, "examples": 5, "test": 20}},
}


def environment(extra=None):
    # Hiding any real GPU makes a test mean the same on every machine.
    own = {"CUDA_VISIBLE_DEVICES": "", "COVEY_LEASE_DIR": LEASES.name, "XDG_CACHE_HOME": LEASES.name}
    merged = {**os.environ, **own, **(extra or {})}
    return {name: value for name, value in merged.items() if value is not None}


def covey(*arguments, status=0, env=None, under=(), **options):
    result = subprocess.run(
        [*under, COVEY, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=environment(env),
        timeout=900,
        **options,
    )
    assert result.returncode in (status if isinstance(status, tuple) else [status]), result.stderr
    return result


def start(*arguments, env=None, under=()):
    # Covey keeps an inherited order to ignore SIGHUP, which these tests may have been started with.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    return subprocess.Popen(
        [*under, COVEY, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=environment(env),
    )


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.002)


def refusal(*arguments, **options):
    """The message of a command that must exit 2 with a cause and a next step."""
    result = covey(*arguments, status=2, **options)
    assert result.stdout == ""
    assert "error: " in result.stderr
    assert "hint: " in result.stderr
    return result.stderr


def stand_in(**settings):
    """The environment that puts the host stand-in in the driver's place."""
    if "CPU-only" in covey("--version").stdout:
        pytest.skip("this build has no CUDA kernels, as no nvcc was found")
    return {
        "LD_LIBRARY_PATH": str(BUILD / "stand-in"),
        "CUDA_VISIBLE_DEVICES": None,
        **{f"COVEY_STAND_IN_{name.upper()}": str(value) for name, value in settings.items()},
    }


def driver_calls(result):
    """What the stand-in counted, with `count_calls`."""
    line = result.stderr[result.stderr.rindex("launches: ") :].splitlines()[0]
    return {name: int(count) for name, count in (part.split(": ") for part in line.split(", "))}


def write_job(folder, base=SMALL_JOB, **keys):
    path = folder / "job.yaml"
    path.write_text(json.dumps({**base, **keys}, indent=1))
    return path


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def untimed_metrics(run):
    return [{key: value for key, value in line.items() if key != "seconds"} for line in metrics(run)]


def summary(run):
    return json.loads((run / "summary.json").read_text())


def model_file(run):
    content = (run / "model.safetensors").read_bytes()
    (length,) = struct.unpack_from("<Q", content)
    return json.loads(content[8 : 8 + length]), content[8 + length :]


def model_bytes(run):
    """Of its tensors, without the names of the data's columns and classes."""
    header, data = model_file(run)
    del header["__metadata__"]
    return json.dumps(header).encode() + data


def weights(run):
    header, data = model_file(run)
    del header["__metadata__"]
    types = {"F32": "<f4", "F64": "<f8", "I64": "<i8", "BOOL": "?"}
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], types[entry["dtype"]]).reshape(
            entry["shape"]
        )
        for name, entry in header.items()
    }


def relative_error(found, expected):
    """A NaN makes this NaN, which is below no tolerance."""
    assert found.shape == expected.shape
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def assert_same_model(run, other, tolerance=1e-5):
    found, expected = weights(run), weights(other)
    assert found.keys() == expected.keys()
    for name in expected:
        assert relative_error(found[name], expected[name]) < tolerance, name
