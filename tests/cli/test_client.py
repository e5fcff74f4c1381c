"""The Python client with NumPy: the forms and types of weights, a task's fields, and a script's mistakes."""

import importlib
import os
import subprocess
import sys
from collections import OrderedDict

import numpy as np
import pytest

from client_scripts import kept, run_example, run_script, structure
from harness import ROOT, metrics, weights

OUTSIDE = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "COVEY_SOCKET": ""}
DOUBLE = """
    for task in covey.tasks():
        if task.kind == "train":
            keep(task.weights)
        task.reply({name: array + array for name, array in task.weights.items()})
"""


def python(source):
    return subprocess.run([sys.executable, "-B", "-c", source], capture_output=True, text=True, env=OUTSIDE)


def test_every_type_and_layout_is_averaged_exactly(tmp_path):
    """Client 0 sends the grid, and client 1, with three times the examples, the grid plus 4."""
    run_script(
        tmp_path,
        """
        import numpy as np
        from covey.arrays import DTYPES

        def model(shift):
            grid = np.arange(6).reshape(2, 3) + shift
            return {
                **{name: grid.astype(name) for name in DTYPES if name not in ("bool", "bfloat16")},
                "big-endian": grid.astype(">f4"),
                "columns": np.asfortranarray(grid, "float32"),
                "reversed": grid[::-1].astype("float32", order="C")[::-1],
                "bool": np.array([True, False, shift > 0]),
                "scalar": np.float32(shift),
                "counter": np.array(shift),
                "empty": np.zeros((0, 3), "float32"),
            }

        for task in covey.tasks(model(8)):
            assert all(array.flags.writeable and array.flags.owndata for array in task.weights.values())
            keep(task.weights)
            task.reply(model(4 * task.index), examples=1 + 2 * task.index)
        """,
    )
    found = kept(tmp_path)
    for name, expected in {
        "bool": np.array([True, False, True]),
        "scalar": np.array(3, "float32"),
        "counter": np.array(3, "int64"),
        "empty": np.zeros((0, 3), "float32"),
    }.items():
        array = found.pop(name)
        assert (array.dtype, array.shape, array.tolist()) == (
            expected.dtype,
            expected.shape,
            expected.tolist(),
        )
    assert len(found) == 14
    for name, array in found.items():
        assert array.dtype == ("float32" if name in ("big-endian", "columns", "reversed") else name)
        assert array.tolist() == [[3, 4, 5], [6, 7, 8]], name


def test_nested_weights_come_back_in_their_containers(tmp_path):
    run_script(
        tmp_path,
        """
        import collections, types
        import numpy as np

        Pair = collections.namedtuple("Pair", "w b")
        a = [np.float32(value) for value in range(6)]
        ordered = collections.OrderedDict(z=a[0], y=(a[1], None))
        ordered._metadata = {"version": 2}
        frozen = types.MappingProxyType({"k": a[5]})
        for task in covey.tasks([ordered, {7: [a[2]], "none": {}}, Pair(a[3], a[4]), frozen]):
            first, second, pair, proxy = task.weights
            assert type(task.weights) is list and type(pair) is Pair and type(proxy) is types.MappingProxyType
            keep((first, second, pair.b, proxy["k"]))
            pair.w[...] = 6
            task.reply(task.weights)
        """,
    )
    first, second, bias, proxied = kept(tmp_path)
    assert first == OrderedDict(z=0, y=(1, None))
    assert (type(first), first._metadata) == (OrderedDict, {"version": 2})
    assert (second, bias, proxied) == ({7: [2], "none": {}}, 4, 5)
    assert weights(tmp_path / "run") == {"0/z": 0, "0/y/0": 1, "1/7/0": 2, "2/w": 6, "2/b": 4, "3/k": 5}
    assert structure(tmp_path / "run") == [
        {"z": "0/z", "y": ["0/y/0", None]},
        {"7": ["1/7/0"], "none": {}},
        {"w": "2/w", "b": "2/b"},
        {"k": "3/k"},
    ]


def test_buffers_by_index_name_and_pattern_bypass_the_servers_optimiser(tmp_path):
    run_script(
        tmp_path,
        """
        import numpy as np

        def model(x):
            return [x, x, {"w": x, "mean": x, "var": x}, [x, x], x]

        for task in covey.tasks(model(np.float32(0)), buffers=[1, "2/mean", "*/var", 3, -1]):
            task.reply(model(np.float32(1)), difference=True)
        """,
        rounds=2,
        server={"lr": 0.25},
    )
    buffers = dict.fromkeys(["1", "2/mean", "2/var", "3/0", "3/1", "4"], 2)
    assert weights(tmp_path / "run") == {"0": 0.5, "2/w": 0.5, **buffers}


def test_a_task_says_whose_it_is_and_the_starting_weights_are_let_go(tmp_path):
    run_script(
        tmp_path,
        """
        import os, weakref
        import numpy as np

        start = {"w": np.zeros(2, "float32")}
        watched = weakref.ref(start["w"])
        tasks = covey.tasks(start)
        del start
        seen, open_files = [], set()
        for task in tasks:
            assert watched() is None and not tasks.final
            assert task.config.pop("lr") == 0.5 and 0 <= task.seed < 2**31
            assert os.path.isdir(task.state_dir) and task.client in task.state_dir
            seen.append((task.round, task.kind, task.client, task.index, task.clients, task.rounds))
            task.reply({"w": task.weights["w"] + 1})
            open_files.add(len(os.listdir("/proc/self/fd")))
        keep((seen, len(open_files), tasks.final))
        """,
        rounds=2,
        clients=["north", "south"],
        trainer={"config": {"lr": 0.5}},
    )
    seen, counts_of_open_files, final = kept(tmp_path)
    assert sorted(seen) == [
        (*turn, name, index, 2, 2)
        for turn in [(1, "train"), (2, "evaluate"), (2, "train")]
        for index, name in enumerate(["north", "south"])
    ]
    assert (counts_of_open_files, final) == (1, True)
    assert structure(tmp_path / "run") is None


def test_metrics_take_numpys_numbers_and_leave_out_the_rest(tmp_path):
    run_script(
        tmp_path,
        """
        import numpy as np

        for task in covey.tasks([np.zeros(1)]):
            x = np.float32(4 * task.index)
            values = {"loss": x, "array": np.array(x), "row": np.array([x, 1]), "list": [x, 1]}
            values.update(nan=np.nan, text="a")
            task.reply([np.ones(1)], examples=np.int64(1 + 2 * task.index), metrics=values)
        """,
    )
    (line,) = metrics(tmp_path / "run")
    expected = {"loss": 3, "array": 3, "row": [3, 1], "list": [3, 1], "examples": 4}
    assert line["train"] == line["test"] == expected


def test_a_wrong_name_or_shape_is_left_for_covey_to_judge(tmp_path):
    run_script(
        tmp_path,
        """
        import numpy as np

        for task in covey.tasks({"w": np.zeros(2, "float32")}):
            name, size = [("w", 2), ("v", 2), ("w", 3)][task.index]
            task.reply({name: np.ones(size, "float32")})
        """,
        clients=3,
    )
    assert sorted(metrics(tmp_path / "run")[0]["dropped"]) == ["site-2", "site-3"]
    assert weights(tmp_path / "run")["w"].tolist() == [1, 1]


@pytest.fixture(scope="module")
def mistakes(tmp_path_factory):
    """A refused call sends nothing, so one script can make them all."""
    folder = tmp_path_factory.mktemp("mistakes")
    run_script(
        folder,
        """
        import numpy as np

        w = np.zeros(2)
        errors = {
            "bare array": error_of(covey.tasks, w),
            "same name": error_of(covey.tasks, {"a/b": w, "a": {"b": w}}),
            "unknown buffer": error_of(covey.tasks, [w], buffers=[1]),
        }
        tasks = covey.tasks({"w": w})
        task = next(tasks)
        errors["two loops"] = error_of(covey.tasks, {"w": w})
        errors["no reply"] = error_of(next, tasks)
        errors["no weights"] = error_of(task.reply, examples=1)
        for bad in (-1, 2.5, "3", None, True):
            errors[f"examples {bad}"] = error_of(task.reply, {"w": w}, examples=bad)
        errors["metrics"] = error_of(task.reply, {"w": w}, metrics=0.5)
        errors["complex"] = error_of(task.reply, {"w": w.astype(complex)})
        errors["not an array"] = error_of(task.reply, {"w": w, "layer": [0.5]})
        task.reply({"w": w + 1})
        errors["two replies"] = error_of(task.reply, {"w": w})
        errors["late read"] = error_of(lambda: task.weights)
        keep(errors)
        for task in tasks:
            task.reply()
        """,
        clients=1,
    )
    return kept(folder)


@pytest.mark.parametrize(
    ("mistake", "message"),
    {
        "bare array": "weights must be a dict or a list of arrays",
        "same name": "both named 'a/b'",
        "unknown buffer": "buffers has 1, which is none of the weights: '0'",
        "two loops": "has already joined the run",
        "no reply": "the train task of site-1 in round 1 has no reply",
        "no weights": "needs the new weights",
        **{
            f"examples {bad}": f"examples must be a whole number, 0 or more; found {bad!r}"
            for bad in (-1, 2.5, "3", None, True)
        },
        "metrics": "metrics must be a dict",
        "complex": "tensor 'w' is complex128",
        "not an array": "tensor 'layer/0' is of type float",
        "two replies": "has already been answered",
        "late read": "read its weights before the reply",
    }.items(),
)
def test_a_mistake_is_explained(mistakes, mistake, message):
    assert message in mistakes[mistake]


def test_a_script_whose_model_is_not_the_runs_is_told_the_names(tmp_path):
    script = """
        import os
        import numpy as np

        for task in covey.tasks({os.environ["NAME"]: np.zeros(2, "float32")}):
            task.reply(task.weights)
    """
    result = run_script(tmp_path, script, trainer={"env": {"NAME": "w{index}"}}, status=1)
    assert "only the run has 'w0', and only this script has 'w1'" in result.stderr


def test_outside_covey_a_script_is_told_how_to_start():
    result = python("import covey; covey.tasks({})")
    assert result.returncode == 1
    assert "start it with `covey run JOB`" in result.stderr


def test_the_client_imports_no_framework():
    result = python("import sys, covey, covey.initial; print(*sys.modules)")
    assert "covey.arrays" in result.stdout.split()
    assert not {"numpy", "torch", "jax"} & set(result.stdout.split())


def test_short_transfers_are_continued(tmp_path, monkeypatch):
    """As Linux's are above 2 GiB."""
    monkeypatch.syspath_prepend(ROOT / "python")
    arrays = importlib.import_module("covey.arrays")
    pwrite, preadv = os.pwrite, os.preadv
    monkeypatch.setattr(os, "pwrite", lambda file, data, offset: pwrite(file, data[:7], offset))
    monkeypatch.setattr(os, "preadv", lambda file, into, offset: preadv(file, [into[0][:5]], offset))
    with open(tmp_path / "model", "w+b") as file:
        info, end = arrays.write(file.fileno(), 3, "w", np.arange(10.0))
        assert end == 83
        assert arrays.read(file.fileno(), info, "numpy").tolist() == list(range(10))
        file.truncate(50)
        with pytest.raises(EOFError, match="after 47 of the 80 bytes of tensor 'w'"):
            arrays.read(file.fileno(), info, "numpy")


def test_a_saved_model_starts_another_run_in_its_own_order(tmp_path):
    script = """
        import numpy as np

        for task in covey.tasks([np.float32(place) for place in range(12)]):
            task.reply([array + np.float32(1) for array in task.weights])
    """
    (tmp_path / "first").mkdir()
    run_script(tmp_path / "first", script)
    run_script(tmp_path, DOUBLE, init="first/run/model.safetensors")
    assert list(kept(tmp_path).items()) == [(str(place), place + 1) for place in range(12)]
    assert structure(tmp_path / "run") == [str(place) for place in range(12)]


def test_an_init_function_is_seeded_even_if_it_imports_late(tmp_path):
    (tmp_path / "start.py").write_text(
        "def build(seed):\n"
        "    import numpy as np\n"
        "    return {'drawn': [np.random.rand(3)], 'seed': np.int64(seed)}\n"
    )
    run_script(tmp_path, DOUBLE, init="start.py:build", seed=5, clients=1)
    found = kept(tmp_path)
    assert found["drawn/0"].tolist() == np.random.RandomState(5).rand(3).tolist()
    assert found["seed"] == 5
    assert structure(tmp_path / "run") == {"drawn": ["drawn/0"], "seed": "seed"}


def test_an_init_function_may_return_a_flower_record(tmp_path):
    (tmp_path / "start.py").write_text(
        "import numpy as np\n"
        "class Record(dict):\n"
        "    def to_numpy_ndarrays(self):\n"
        "        return [np.float32(value) for value in self.values()]\n"
        "def build():\n"
        "    return Record(b='1', a='2')\n"
    )
    run_script(tmp_path, DOUBLE, init="start.py:build")
    assert list(kept(tmp_path).items()) == [("b", 1), ("a", 2)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def other(): pass", "no function or class 'build'; name one of: other"),
        ("def build(width): pass", "needs the argument 'width'"),
        ("def build(): pass", "found NoneType"),
        ("def build(): return {'w': 'text'}", "the dict that it returned has no weights"),
        ("def build(): return {'w': {1}}", "tensor 'w' is of type set"),
        ("import covey; next(covey.tasks())", 'put its training under `if __name__ == "__main__":`'),
    ],
)
def test_a_bad_init_function_is_explained(tmp_path, source, message):
    (tmp_path / "start.py").write_text(source)
    assert message in run_script(tmp_path, DOUBLE, init="start.py:build", status=2).stderr


def test_the_example_learns(tmp_path):
    assert run_example("numpy", tmp_path / "run")["accuracy"] > 0.9
