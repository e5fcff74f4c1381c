"""What Covey read from a job's data, as `covey data --out` writes it."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from harness import covey, refusal, write_job

THIS_PYTHON = {"COVEY_PYTHON": sys.executable}


def job_of(folder, data, **keys):
    return write_job(folder, {"rounds": 2, "model": "logistic", "data": data, **keys})


def shares(folder, data, env=None, **keys):
    """Each file's arrays, by a name such as "north" or "test/north"."""
    out = Path(tempfile.mkdtemp(dir=folder.parent))
    covey("data", job_of(folder, data, **keys), "--out", out, env=THIS_PYTHON | (env or {}))
    return {str(file.relative_to(out))[:-4]: dict(np.load(file)) for file in sorted(out.rglob("*.npz"))}


def refused(folder, data, **keys):
    return refusal("data", job_of(folder, data, **keys), env=THIS_PYTHON)


def assert_shares(found, x, y, clients):
    assert {name for name in found if "/" not in name} == set(map(str, clients))
    for client in set(clients):
        own = np.asarray(clients) == client
        np.testing.assert_array_equal(found[str(client)]["x"], np.asarray(x)[own])
        np.testing.assert_array_equal(found[str(client)]["y"], np.asarray(y)[own])


def assert_same_shares(found, expected):
    assert found.keys() == expected.keys()
    np.testing.assert_equal(found, expected)
