"""Data in every accepted form trains the same model, and bad data is refused with its cause."""

import gzip
import io
import pickle
import struct

import numpy as np
import pytest

from data_files import described, npz
from harness import covey, model_bytes, refusal, relative_error, weights, write_job

RANDOM = np.random.RandomState(0)
X = RANDOM.randint(0, 256, (12, 3, 5, 6)).astype(np.uint8)
Y = np.arange(12) % 3
CLIENT = np.array([10, 9, 100] * 4)


def npy(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, np.asanyarray(array), version)
    return buffer.getvalue()


def idx(array):
    code = {"uint8": 8, "int32": 12, "float32": 13}[array.dtype.name]
    header = struct.pack(f">xxBB{array.ndim}I", code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def job_with(folder, archive=None, data=None, **files):
    """A job on the standard arrays, with some files' bytes replaced. None leaves a file out."""
    folder.mkdir(exist_ok=True)
    contents = {"archive": archive} if archive else {"x": npy(X), "y": npy(Y), "client": npy(CLIENT), **files}
    contents = {name: content for name, content in contents.items() if content is not None}
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return write_job(
        folder, data={"train": "archive" if archive else {name: name for name in contents}, **(data or {})}
    )


def trained(folder, **form):
    covey("run", job_with(folder, **form), "--out", folder / "run")
    return folder / "run"


SAME_DATA = {
    "gzipped npy": {"x": gzip.compress(npy(X))},
    "npy version 3": {"x": npy(X, (3, 0))},
    "idx": {"x": idx(X), "y": idx(Y.astype(np.uint8)), "client": idx(CLIENT.astype(np.int32))},
    "gzipped idx": {"x": gzip.compress(idx(X))},
    "npz": {"archive": npz(x=X, y=Y, client=CLIENT)},
    "compressed npz": {"archive": npz(np.savez_compressed, x=X, y=Y, client=CLIENT, notes=np.zeros(2))},
    "fortran order": {"x": npy(np.asfortranarray(X))},
    "channels last": {"x": npy(X.transpose(0, 2, 3, 1))},
    "flat rows": {"x": npy(X.reshape(12, -1)), "data": {"shape": [3, 5, 6]}},
    "Keras's names": {"archive": npz(X_train=X, y_train=Y, client=CLIENT, X_test=X[:2], y_test=Y[:2])},
    "MedMNIST's names": {"archive": npz(train_images=X, train_labels=Y[:, None], train_client=CLIENT)},
    "one-hot labels": {"y": npy(np.eye(3)[Y])},
    "big-endian": {"y": npy(Y.astype(">i2")), "client": npy(CLIENT.astype(">f8"))},
    "labels as a float column": {"y": npy(Y.astype(np.float16)[:, None])},
    "labels as text": {"y": npy(np.array(["ant", "bee", "émeu"])[Y])},
    "labels in a stated order": {
        "y": npy(np.array([b"z", b"yy", b"x"])[Y]),
        "data": {"classes": ["z", "yy", "x"]},
    },
}


@pytest.mark.parametrize("form", SAME_DATA)
def test_every_form_trains_the_same_model(tmp_path, form):
    assert model_bytes(trained(tmp_path / "other", **SAME_DATA[form])) == model_bytes(
        trained(tmp_path / "plain")
    )


def test_uint8_is_divided_by_255_and_then_standardised_by_channel(tmp_path):
    mean, std = np.array([0.1, 0.5, 0.9]), np.array([1, 2, 0.5])
    by_covey = weights(trained(tmp_path / "a", data={"mean": mean.tolist(), "std": std.tolist()}))
    by_numpy = weights(trained(tmp_path / "b", x=npy((X / 255 - mean[:, None, None]) / std[:, None, None])))
    assert relative_error(by_covey["fc.weight"], by_numpy["fc.weight"]) < 1e-6


def test_data_describes_jobs_and_site_files(tmp_path):
    job = job_with(tmp_path)
    found = described(job)
    assert [found[key] for key in ("clients", "examples", "shape", "classes")] == [3, 12, [3, 5, 6], 3]
    assert list(found["sizes"].items()) == [("9", 4), ("10", 4), ("100", 4)]
    assert "shape:     [3, 5, 6], uint8" in covey("data", job).stdout
    (tmp_path / "site.yaml").write_text("data: {train: {x: x, y: y, client: client}}\ndevice: cpu\n")
    assert described(tmp_path / "site.yaml") == found


def test_text_ids_are_ordered_by_bytes_and_stay_text(tmp_path):
    job = job_with(tmp_path, client=npy(np.array(["9", "10", '\x1b"é😀'] * 4)))
    assert list(described(job)["sizes"]) == ['\x1b"é😀', "10", "9"]
    assert "\x1b" not in covey("data", job).stdout


def test_the_clients_flag_sets_the_partition(tmp_path):
    assert described(job_with(tmp_path, client=None), "-n", 5)["sizes"] == {
        "0": 3,
        "1": 3,
        "2": 2,
        "3": 2,
        "4": 2,
    }
    assert "already names the clients" in refusal("data", job_with(tmp_path), "--clients", 5)


def test_byte_ids_in_another_encoding_stay_distinct(tmp_path):
    job = job_with(tmp_path, client=npy(np.array([b"Z\xfcrich", b"Z\xe4rich"] * 6)))
    assert list(described(job)["sizes"]) == ["Z\\xe4rich", "Z\\xfcrich"]


def test_the_order_of_text_classes_is_saved_with_the_run(tmp_path):
    run = trained(tmp_path, y=npy(np.array(["z", "b", "k"])[Y]))
    assert "classes: [b, k, z]" in (run / "job.yaml").read_text()


@pytest.mark.parametrize(
    ("test", "warning"),
    [
        ({"x": X, "y": Y + 1}, "class 3 is in the test data"),
        ({"x": X / 255, "y": Y}, None),
    ],
)
def test_test_data_unlike_the_training_data_is_warned_of(tmp_path, test, warning):
    np.savez(tmp_path / "test.npz", **test)
    result = covey("data", job_with(tmp_path, data={"test": "test.npz"}))
    assert "values:    0 to 1," in result.stdout
    assert warning in result.stderr if warning else result.stderr == ""


@pytest.mark.parametrize(
    ("train", "test"), [(X, X.astype(float)), (X / 255, X.astype(float)), (X.astype(float), X)]
)
def test_splits_on_different_scales_are_refused(tmp_path, train, test):
    np.savez(tmp_path / "test.npz", x=test, y=Y)
    assert "typically reach" in refusal("data", job_with(tmp_path, x=npy(train), data={"test": "test.npz"}))


def test_one_archive_gives_each_split_its_own_arrays(tmp_path):
    archive = npz(x_train=X, y_train=Y, client=CLIENT, x_val=X[:3], y_val=Y[:3], x_test=X[:2], y_test=Y[:2])
    found = described(job_with(tmp_path, archive=archive, data={"test": "archive"}))
    assert (found["examples"], found["test_examples"]) == (12, 2)
    alone = job_with(tmp_path, archive=npz(x_train=X, y_train=Y), data={"test": "archive"})
    assert "no array of inputs for data.test" in refusal("data", alone)


FLAGS = X.reshape(12, -1) % 2


@pytest.mark.parametrize(
    "x",
    [FLAGS, X % 3, np.column_stack([X[:, 0, 0, 0], np.arange(12) > 0]).astype(np.uint8)],
    ids=["flags", "counts", "mixed"],
)
def test_uint8_that_is_no_picture_is_not_divided(tmp_path, x):
    run = trained(tmp_path / "bytes", x=npy(x))
    assert model_bytes(run) == model_bytes(trained(tmp_path / "floats", x=npy(x.astype(float))))
    assert "divisor: 1" in (run / "job.yaml").read_text()


def test_a_stated_divisor_is_applied_or_refused(tmp_path):
    run = trained(tmp_path / "wide", x=npy(X.astype(np.uint16) * 16), data={"divisor": 4096})
    assert model_bytes(run) == model_bytes(trained(tmp_path / "floats", x=npy(X / 256)))
    assert "holds floats" in refusal("data", job_with(tmp_path, x=npy(X / 1), data={"divisor": 9}))


def test_weights_that_record_no_scale_are_not_scored_on_a_guess(tmp_path):
    np.savez(
        tmp_path / "w.npz", **weights(trained(tmp_path, x=npy(FLAGS), data={"test": {"x": "x", "y": "y"}}))
    )
    assert "state data.divisor" in refusal("eval", tmp_path / "job.yaml", "--weights", tmp_path / "w.npz")


def test_a_runs_job_with_no_divisor_divides_by_255(tmp_path):
    run = trained(tmp_path, x=npy(FLAGS), data={"divisor": 255})
    (run / "job.yaml").write_text((run / "job.yaml").read_text().replace("  divisor: 255\n", ""))
    assert "divisor" not in (run / "job.yaml").read_text()
    covey("run", run / "job.yaml", "--resume", "--set", "rounds=4")


def test_a_misnamed_client_array_is_warned_of(tmp_path):
    result = covey(
        "data", job_with(tmp_path, archive=npz(x=np.zeros((100, 2)), y=np.zeros(100), writer=np.zeros(100)))
    )
    assert "not used: writer" in result.stderr
    assert "100 (iid partition)" in result.stdout


def with_value(array, value):
    changed = array.astype(np.float64)
    changed[7] = value
    return npy(changed)


BAD_DATA = {
    "truncated npy": ({"x": npy(X)[:-9]}, "truncated"),
    "truncated header": ({"x": npy(X)[:40]}, "truncated inside its header"),
    "empty file": ({"y": b""}, "truncated inside its header"),
    "truncated gzip": ({"x": gzip.compress(idx(X))[:-200]}, "truncated"),
    "gzip without its checksum": ({"x": gzip.compress(idx(X))[:-6]}, "truncated"),
    "truncated npz": ({"archive": npz(x=X, y=Y)[:-30]}, "truncated"),
    "flipped bit in an npz": ({"archive": npz(x=X, y=Y).replace(X.tobytes()[:8], bytes(8))}, "checksum"),
    "idx that claims too much": ({"x": struct.pack(">xxBB3I", 8, 3, *[2**32 - 1] * 3)}, "header claims"),
    "gzip that claims too much": (
        {"x": gzip.compress(struct.pack(">xxBB2I", 8, 2, 10**9, 99))},
        "header claims",
    ),
    "npy that claims too much": ({"y": npy(Y).replace(b"(12,), }     ", b"(9999912,), }")}, "header claims"),
    "trailing bytes": ({"x": idx(X) + b"?"}, "more data follows"),
    "fewer labels": ({"y": npy(Y[:11])}, "has 12 examples, but FOLDER/y has 11"),
    "more clients": ({"client": npy(np.arange(13))}, "has 12 examples, but FOLDER/client has 13"),
    "nan": ({"x": with_value(X, np.nan)}, "a NaN in example 7"),
    "too large for float32": ({"x": with_value(X, 1e39)}, "too large for float32"),
    "nan label": ({"y": with_value(Y, np.nan)}, "a NaN in example 7"),
    "fractional label": ({"y": with_value(Y, 0.5)}, "expected a whole number"),
    "negative label": ({"y": with_value(Y, -1)}, "label -1 in example 7"),
    "label beyond the classes": ({"data": {"classes": 2}}, "expected 0 to 1"),
    "unlisted class": (
        {"y": npy(np.array(["a", "b", "c"])[Y]), "data": {"classes": ["a", "b"]}},
        "label 'c'",
    ),
    "soft labels": ({"y": npy(np.eye(3)[Y] / 2)}, "a single 1 in each row"),
    "object array": ({"client": npy(CLIENT.astype(object))}, "pickled"),
    "object array in an npz": ({"archive": npz(x=X.astype(object), y=Y)}, "pickled"),
    "pickle": ({"x": pickle.dumps(X)}, "pickled"),
    "complex": ({"x": npy(X.astype(complex))}, "'<c16'"),
    "no examples": ({"x": npy(X[:0]), "y": npy(Y[:0])}, "shape [0, 3, 5, 6]"),
    "other names": ({"archive": npz(a=X, b=Y)}, "it holds: a, b"),
    "two arrays of inputs": ({"archive": npz(images=X, features=X, y=Y)}, "could be 'x': images, features"),
    "a broken entry of the directory": (
        {"archive": b"QK\1\2".join(npz(x=X, y=Y, client=CLIENT).rsplit(b"PK\1\2", 1))},
        "entry 3 of its zip directory",
    ),
    "a broken name in the directory": (
        {"archive": b"clienu".join(npz(x=X, y=Y, client=CLIENT).rsplit(b"client", 1))},
        "entry 3 of its zip directory",
    ),
    "one array as a split": ({"archive": npy(X)}, "holds a single array"),
    "a pickle as a split": ({"archive": pickle.dumps(X)}, "pickled"),
    "text labels beside numbered ones": (
        {"y": npy(Y.astype(str)), "data": {"test": {"x": "x", "y": "client"}}},
        "unlike the training data",
    ),
    "a web page": ({"x": b"<html>Not found</html>"}, "not an IDX or .npy file"),
    "unclear layout": ({"x": npy(X[:, :, :, :3])}, "set data.layout"),
    "another shape": ({"data": {"shape": [1, 5, 6]}}, "data.shape is [1, 5, 6]"),
    "test data of another shape": ({"data": {"test": {"x": "y", "y": "y"}}}, "training data is [3, 5, 6]"),
    "more clients than examples": ({"client": None}, "100 clients from 12 examples"),
    "alpha without dirichlet": (
        {"client": None, "data": {"partition": {"alpha": 1}}},
        "no meaning for kind 'iid'",
    ),
}


@pytest.mark.parametrize("name", BAD_DATA)
def test_bad_data_is_refused_before_training(tmp_path, name):
    form, message = BAD_DATA[name]
    assert message in refusal("run", job_with(tmp_path, **form), cwd=tmp_path).replace(
        str(tmp_path), "FOLDER"
    )
    assert not (tmp_path / "runs").exists()


def test_scaling_in_pixel_units_is_warned_of(tmp_path):
    assert "look like pixel values" in covey("data", write_job(tmp_path), "--set", "data.mean=33").stderr
