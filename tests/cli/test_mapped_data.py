"""Data that is larger than memory. A tiny COVEY_DATA_MEMORY stands for a small machine."""

import os
import time

import numpy as np
import pytest
from PIL import Image

from harness import covey, model_bytes, refusal, stand_in, untimed_metrics
from shares import THIS_PYTHON, job_of

RANDOM = np.random.default_rng(0)


@pytest.fixture
def small(tmp_path):
    return THIS_PYTHON | {"COVEY_DATA_MEMORY": "1KiB", "XDG_CACHE_HOME": str(tmp_path / "cache")}


def arrays(folder, shift=0):
    x, y = RANDOM.normal(size=(60, 3, 6, 5)) + shift, RANDOM.integers(0, 3, 60)
    np.savez_compressed(
        folder / "train.npz", x=x, y=np.array(["a", "b", "c"])[y], client=RANDOM.integers(0, 7, 60)
    )
    return {"train": "train.npz", "test": "train.npz", "standardize": "features"}


def regression(folder):
    np.save(folder / "x.npy", RANDOM.integers(0, 9, (400, 8), dtype="uint8"))
    np.save(folder / "y.npy", RANDOM.normal(size=(400, 2)))
    return {"train": {"x": "x.npy", "y": "y.npy"}, "partition": {"clients": 5}}


def table(folder):
    rows = [f"{n % 17},{'' if n % 9 == 0 else n % 5},{'ab'[n % 2]},{n % 3},c{n % 4}" for n in range(300)]
    (folder / "a.csv").write_text("\n".join(["p,q,ward,label,client", *rows]))
    return {"train": "a.csv", "test": "a.csv", "missing": "median"}


def listed_images(folder):
    for number in range(20):
        Image.fromarray(RANDOM.integers(0, 256, (9, 9), dtype="uint8")).save(folder / f"{number}.png")
    (folder / "a.csv").write_text("\n".join(["file,label", *(f"{n}.png,{n % 2}" for n in range(20))]))
    return {"train": "a.csv", "partition": {"clients": 3}}


def function(folder):
    arrays(folder)
    (folder / "load.py").write_text("import numpy as np\ndef data(): return dict(np.load('train.npz'))")
    return {"train": "load.py:data"}


@pytest.mark.parametrize("make", [arrays, regression, table, listed_images, function])
def test_it_trains_to_the_same_bytes_when_prepared_and_when_cached(tmp_path, small, make):
    job = job_of(
        tmp_path, make(tmp_path), loss="mse" if make is regression else "cross_entropy", local={"lr": 0.001}
    )
    covey("run", job, "--out", tmp_path / "memory", env=THIS_PYTHON)
    for name in ("prepared", "cached"):
        log = covey("run", job, "--out", tmp_path / name, env=small).stderr
        assert ("a prepared copy is kept" in log) == (name == "prepared")
        for file in ("model.safetensors", "job.yaml"):
            assert (tmp_path / name / file).read_bytes() == (tmp_path / "memory" / file).read_bytes()
        assert untimed_metrics(tmp_path / name) == untimed_metrics(tmp_path / "memory")
    # Its fingerprint is that of the data in memory.
    covey("run", job, "--out", tmp_path / "memory", "--resume", "--set", "rounds=3", env=small)
    (entry,) = tmp_path.glob("cache/covey/data/mapped-*")
    assert entry.stat().st_mode & 0o077 == 0 and not list(entry.glob("*.partial"))


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (arrays, lambda folder: arrays(folder, 1)),
        (function, lambda folder: arrays(folder, 1)),
        (listed_images, lambda folder: Image.new("L", (9, 9)).save(folder / "3.png")),
    ],
)
def test_a_changed_file_is_read_again_and_replaces_the_copy(tmp_path, small, make, change):
    job = job_of(tmp_path, make(tmp_path))
    covey("run", job, "--out", tmp_path / "before", env=small)
    kept = len(list(tmp_path.glob("cache/**/*.array")))
    change(tmp_path)
    covey("run", job, "--out", tmp_path / "after", env=small)
    covey("run", job, "--out", tmp_path / "memory", env=THIS_PYTHON)
    assert (
        model_bytes(tmp_path / "after")
        == model_bytes(tmp_path / "memory")
        != model_bytes(tmp_path / "before")
    )
    assert len(list(tmp_path.glob("cache/**/*.array"))) == kept


def test_a_changed_key_is_not_served_from_the_cache(tmp_path, small):
    data = table(tmp_path)
    covey("data", job_of(tmp_path, data), env=small)
    assert "34 rows dropped" in covey("data", job_of(tmp_path, data | {"missing": "drop"}), env=small).stdout


def test_a_copy_that_has_lost_a_file_is_made_again(tmp_path, small):
    job = job_of(tmp_path, arrays(tmp_path))
    first = covey("data", job, env=small).stdout
    max(tmp_path.glob("cache/**/*.array"), key=os.path.getsize).write_bytes(b"cut")
    assert covey("data", job, env=small).stdout == first


def test_a_copy_that_is_unused_for_a_month_goes(tmp_path, small):
    covey("data", job_of(tmp_path, arrays(tmp_path)), env=small)
    (lock,) = tmp_path.glob("cache/covey/data/*/lock")
    os.utime(lock, (time.time() - 31 * 86400,) * 2)
    covey("data", job_of(tmp_path, table(tmp_path)), env=small)
    assert not lock.parent.exists()


def test_small_data_leaves_nothing_and_a_bad_size_is_refused(tmp_path, small):
    job = job_of(tmp_path, arrays(tmp_path))
    covey("data", job, env=small | {"COVEY_DATA_MEMORY": None})
    assert not (tmp_path / "cache").exists()
    assert "COVEY_DATA_MEMORY" in refusal("data", job, env={"COVEY_DATA_MEMORY": "much"})


def test_a_gpu_reads_it_too(tmp_path, small):
    job = job_of(tmp_path, arrays(tmp_path))
    for name, env in (("memory", {}), ("mapped", small)):
        covey("run", job, "--device", "cuda", "--out", tmp_path / name, env=env | stand_in())
    assert model_bytes(tmp_path / "mapped") == model_bytes(tmp_path / "memory")
