"""data.train: FILE.py:FUNCTION, and its cache."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

from harness import covey, model_bytes
from shares import THIS_PYTHON, assert_shares, job_of, refused, shares

ARRAYS = """\
import numpy as np
x = np.arange(24, dtype="float32").reshape(8, 3)
y = np.arange(8) % 2
owners = np.array(["a", "b"]).repeat(4)

class Indexed:
    def __init__(self, rows): self.rows = rows
    def __len__(self): return len(self.rows)
    def __getitem__(self, place): return self.rows[place]
"""
X, Y, OWNERS = np.arange(24).reshape(8, 3), np.arange(8) % 2, ["a"] * 4 + ["b"] * 4


def function(folder, body):
    (folder / "load.py").write_text(f"{ARRAYS}\ndef data():\n    {body}\n")
    return "load.py:data"


@pytest.mark.parametrize(
    ("returned", "keys"),
    [
        ("{'x': x, 'y': y, 'client': owners}", {}),
        ("{'Images': x.tolist(), 'Labels': list(y), 'Client ID': owners.astype(object)}", {}),
        ("{'x': x, 'y': 1 - y, 'sick': y, 'site': owners}", {"label": "sick", "client": "site"}),
        ("x, y, owners", {}),
        ("{'a': (x[:4], y[:4]), 'b': {'x': x[4:], 'y': y[4:]}}", {}),
        ("Indexed(list(zip(x, y, owners)))", {}),
        ("[{'x': row, 'y': label, 'client': name} for row, label, name in zip(x, y, owners)]", {}),
        ("({'p': r[0], 'q': r[1], 'r': r[2], 'label': l, 'client': n} for r, l, n in zip(x, y, owners))", {}),
        ("{'train': (x, y, owners), 'test': (x * 0, y)}", {}),
        ("{'train': (x * 0, y), 'extra': (x, y, owners)}", {"split": "Extra"}),
        ("(x, y, owners), (x * 0, y)", {}),
    ],
)
def test_every_form_gives_the_same_examples(tmp_path, returned, keys):
    train = {"path": function(tmp_path, f"return {returned}"), **keys}
    assert_shares(shares(tmp_path, {"train": train}), X, Y, OWNERS)


def test_a_function_trains_as_its_arrays_do(tmp_path):
    name = function(tmp_path, "return {'train': (x, y, owners), 'validation': (x[:5], y[:5])}")
    np.savez(tmp_path / "train.npz", x=X.astype("float32"), y=Y, client=OWNERS)
    np.savez(tmp_path / "test.npz", x=X[:5].astype("float32"), y=Y[:5])
    outputs = [
        covey("run", job_of(tmp_path, data), "--out", tmp_path / out, env=THIS_PYTHON).stdout.splitlines()[1]
        for out, data in (
            ("one", {"train": name, "test": name}),
            ("two", {"train": "train.npz", "test": "test.npz"}),
        )
    ]
    assert outputs[0] == outputs[1] and "test accuracy" in outputs[0]
    assert model_bytes(tmp_path / "one") == model_bytes(tmp_path / "two")


def test_a_random_split_does_not_overlap(tmp_path):
    body = "rows = np.random.default_rng().permutation(400)[:, None] * 1.0; y = np.arange(200) % 2; "
    body += "return {'train': (rows[:200], y), 'test': (rows[200:], y)}"
    name = function(tmp_path, body)
    found = shares(tmp_path, {"train": name, "test": name, "partition": {"clients": 1}})
    assert not set(found["0"]["x"].flat) & set(found["test/0"]["x"].flat)


def test_one_data_set_does_not_pass_for_both_splits(tmp_path):
    name = function(tmp_path, "return x, y")
    assert "would be the training data" in refused(tmp_path, {"train": name, "test": name})


def test_classes_that_are_numbered_differently_are_refused(tmp_path):
    body = "one, other = Indexed(list(zip(x, y))), Indexed(list(zip(x, y))); "
    body += "one.classes, other.classes = ['cat', 'dog'], ['dog', 'fox']; return "
    assert "client b has the classes" in refused(
        tmp_path, {"train": function(tmp_path, body + "{'a': one, 'b': other}")}
    )
    name = function(tmp_path, body + "{'train': one, 'test': other}")
    assert "data.test numbers its classes as" in refused(tmp_path, {"train": name, "test": name})
    assert "data.train numbers its classes as" in refused(
        tmp_path, {"train": name, "classes": ["dog", "cat"]}
    )


def test_it_works_where_there_is_no_cache(tmp_path):
    env = {"XDG_CACHE_HOME": "/dev/null/cache", "COVEY_DATA_MEMORY": "1B"}
    assert_shares(shares(tmp_path, {"train": function(tmp_path, "return x, y, owners")}, env), X, Y, OWNERS)


def test_it_is_called_again_only_when_what_it_used_has_changed(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/1.txt").write_text("1")
    (tmp_path / "helper.py").write_text("SHIFT = 0")
    total = "sum(int(open(file).read()) for file in glob.glob('parts/*'))"
    name = function(
        tmp_path,
        f"import glob, os, helper; return x + {total} + helper.SHIFT + int(os.getenv('SHIFT', 0)), y, owners",
    )

    def first_value(env=None):
        return shares(tmp_path, {"train": name}, env)["a"]["x"][0, 0]

    assert first_value() == 1
    (tmp_path / "unrelated.txt").touch()
    log = covey("data", job_of(tmp_path, {"train": name}), env={"COVEY_PYTHON": "/bin/false"}).stderr
    assert "is what load.py:data gave before" in log
    assert os.stat(log.split("remove ")[1].splitlines()[0]).st_mode & 0o077 == 0
    times = os.stat(tmp_path / "parts/1.txt")
    (tmp_path / "parts/1.txt").write_text("2")
    os.utime(tmp_path / "parts/1.txt", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert first_value() == 2
    (tmp_path / "parts/2.txt").write_text("10")
    assert first_value() == 12
    (tmp_path / "helper.py").write_text("SHIFT = 100")
    assert first_value() == 112
    assert first_value({"SHIFT": "1000"}) == 1112


def test_a_file_in_shared_memory_counts_as_used_and_a_device_does_not(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        shift = Path(folder, "shift.txt")
        name = function(tmp_path, f"open('/dev/stdin'); return x + int(open('{shift}').read()), y, owners")
        for value in (1, 2):
            shift.write_text(str(value))
            assert shares(tmp_path, {"train": name})["a"]["x"][0, 0] == value
        assert "gave before" in covey("data", job_of(tmp_path, {"train": name}), env=THIS_PYTHON).stderr


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return x / unknown", "load.py:12: NameError"),
        ("pass", "returns None"),
        ("return x", "returns a ndarray"),
        ("return x, y[:7]", "lengths differ"),
        ("return {'x': [[1, 2], [3]], 'y': [0, 1]}", "'x' is not one array"),
        (
            "return Indexed([([1, 2], 0), ([1, 2], 1), ([3], 1)])",
            "example 2 (counted from 0) has shape [1] under 'x'",
        ),
        ("return Indexed([([1, 2], 0), ([1.5, 2], 1)])", "has float64 under 'x', and the first has int64"),
        ("return {'input_ids': [[1, 2], [3, 0]], 'labels': [[1, 2], [3, -100]]}", "does not shift them"),
        ("return Indexed([])", "has no examples"),
        ("return {'test': (x, y)}", "has no split 'train'"),
        ("return x * np.nan, y", "load.py:data (array 'x') has a NaN in example 0"),
    ],
)
def test_a_fault_is_named(tmp_path, body, words):
    assert words in refused(tmp_path, {"train": function(tmp_path, body)})


def test_a_file_needs_a_function_that_it_has(tmp_path):
    function(tmp_path, "pass")
    assert "FILE.py:FUNCTION" in refused(tmp_path, {"train": "load.py"})
    assert "name one of: Indexed, data" in refused(tmp_path, {"train": "load.py:train"})


def test_random_transforms_are_warned_of(tmp_path):
    body = "Indexed.__getitem__ = lambda self, at: (x[at] + np.random.rand(), y[at]); return Indexed(y)"
    data = {"train": function(tmp_path, body), "partition": {"clients": 2}}
    assert "set data.augment" in covey("data", job_of(tmp_path, data), env=THIS_PYTHON).stderr


@pytest.mark.parametrize(("file", "package"), [("a.parquet", "pyarrow"), ("a.xlsx", "openpyxl")])
def test_a_missing_library_gets_its_install_line(tmp_path, file, package):
    (tmp_path / file).write_text("PAR1")
    (tmp_path / f"{package}.py").write_text("raise ImportError")
    job = job_of(tmp_path, {"train": file})
    assert (
        f"-m pip install {package}"
        in covey("data", job, status=2, env=THIS_PYTHON | {"PYTHONPATH": str(tmp_path)}).stderr
    )
