"""One data set, saved in every format, trains the same model. Damaged files are refused with their cause."""

import json
import lzma
import pickle
import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from data_files import (
    cifar_batch,
    database,
    described,
    image,
    job_on,
    leaf,
    npz,
    run_of,
    table,
    tff,
    tff_rows,
)
from harness import assert_same_model, covey, model_bytes, refusal, summary

X = np.random.RandomState(0).randint(0, 256, (12, 3, 32, 32)).astype(np.uint8)
LAST = X.transpose(0, 2, 3, 1)
FLAT = X.reshape(12, -1)
Y = np.arange(12) * 5 % 3
CLIENT = np.array(["a", "b", "c"])[np.arange(12) // 4]
THREE_CLIENTS = {"partition": {"clients": 3}}
SHAPED = {"shape": [3, 32, 32], "std": 255}
TFF = tff(tff_rows("train", CLIENT, image=LAST, label=Y, coarse_label=Y // 2))
PNG = image(LAST[0])
JPEG = image(LAST[0], "jpeg")


def by_client(name, write):
    return {name.format(owner): write(owner == CLIENT) for owner in "abc"}


def images(name, write=image):
    return {name.format(client=CLIENT[i], label=Y[i], i=i): write(LAST[i]) for i in range(12)}


def both_ways(path, **data):
    return {"train": path, "test": path, **data}


BY_CLIENT = {
    "tff": ({"a": TFF}, {"train": "a"}),
    "tff as xz": ({"a": lzma.compress(TFF, preset=0)}, {"train": {"path": "a", "split": "train"}}),
    "tff as lzma": ({"a": lzma.compress(TFF, lzma.FORMAT_ALONE, preset=0)}, {"train": "a"}),
    "tff with unpacked floats": (
        {"a": tff(tff_rows("all", CLIENT, False, pixels=LAST / 255, label=Y))},
        {"train": "a"},
    ),
    "tff with other names": (
        {"a": tff(tff_rows("all", CLIENT, False, v=FLAT, w=Y, kind=np.array(["p", "q", "r"])[Y]))},
        {"train": {"path": "a", "label": "kind"}, "features": ["v"], **SHAPED},
    ),
    "leaf file": ({"a.json": leaf(FLAT, Y.astype(float), CLIENT)}, {"train": "a.json", **SHAPED}),
    "leaf in a code block, with numbers as text": (
        {"a.json": f"```json\n// by hand\n{leaf(FLAT.astype(str), Y, CLIENT)}\n```\n"},
        {"train": "a.json", **SHAPED},
    ),
    "leaf folder": (
        by_client("d/{}.json", lambda own: leaf(X[own] / 255, Y[own], CLIENT[own])),
        {"train": "d"},
    ),
    "images": (
        {
            **images("d/{client}/{label}/{i}.png"),
            "d/labels.csv": "x",
            "d/a/0/._0.png": "x",
            "d/a/Thumbs.db": "x",
        },
        {"train": "d"},
    ),
    "images with alpha": (
        images("d/{client}/class{label}/{i}.PNG", lambda pixels: image(pixels, mode="RGBA")),
        {"train": "d"},
    ),
    "csv": (
        {
            "a.csv": table(
                [["site", "kind", *(f"p{i}" for i in range(3072))], *np.column_stack([CLIENT, Y, FLAT])]
            )
        },
        {"train": {"path": "a.csv", "label": "kind", "client": "site"}, **SHAPED},
    ),
    "tsv for each client": (
        by_client("d/{}.tsv", lambda own: table(np.column_stack([FLAT[own], Y[own]]), "\t")),
        {"train": "d", **SHAPED},
    ),
}

POOLED = {
    "cifar-10": (
        {
            "d/data_batch_1.bin": cifar_batch(X[:5], Y[:5]),
            "d/data_batch_2.bin": cifar_batch(X[5:], Y[5:]),
            "d/test_batch.bin": cifar_batch(X[:2], Y[:2]),
        },
        {"train": "d"},
    ),
    "cifar-100": ({"train.bin": cifar_batch(X, Y + 7, Y)}, {"train": "train.bin"}),
    "coarse cifar-100": (
        {"d/train.bin": cifar_batch(X, Y, Y + 50)},
        {"train": {"path": "d", "label": "coarse_label"}},
    ),
    "images": ({**images("d/train/{label}/{i}.png"), "d/test/0/0.png": PNG}, {"train": "d"}),
}


def trained(folder, files, data):
    return run_of(job_on(folder, files, data, rounds=1, local={"batch": 3, "lr": 0.001}))


@pytest.fixture(scope="module")
def named_reference(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("npz"), {"a": npz(x=X, y=Y, client=CLIENT)}, {"train": "a"})


@pytest.fixture(scope="module")
def pooled_reference(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("npz"), {"a": npz(x=X, y=Y)}, {"train": "a", **THREE_CLIENTS})


@pytest.mark.parametrize("form", BY_CLIENT)
def test_every_format_with_clients_trains_the_same_model(tmp_path, named_reference, form):
    assert_same_model(trained(tmp_path, *BY_CLIENT[form]), named_reference, 1e-6)


@pytest.mark.parametrize("form", POOLED)
def test_every_format_without_clients_trains_the_same_model(tmp_path, pooled_reference, form):
    files, data = POOLED[form]
    assert model_bytes(trained(tmp_path, files, {**data, **THREE_CLIENTS})) == model_bytes(pooled_reference)


def test_test_data_may_be_in_another_format_and_layout(tmp_path):
    files = {"a": npz(x=X, y=Y, client=CLIENT), **images("d/{client}/{label}/{i}.png")}
    runs = [
        trained(tmp_path / f"{train}{test}", files, {"train": train, "test": test})
        for train, test in ["aa", "ad", "da"]
    ]
    assert summary(runs[0])["test"] == summary(runs[1])["test"] == summary(runs[2])["test"]


def test_a_tff_database_gives_the_matching_test_split_and_its_clients(tmp_path):
    pixels = np.ones((12, 784))
    rows = [
        *tff_rows("digits_only_train", [2, 10, 2], pixels=pixels, label=Y),
        *tff_rows("digits_only_test", [7, 8], pixels=pixels, label=Y),
        *tff_rows("all_train", CLIENT, pixels=pixels, label=Y),
        *tff_rows("all_test", CLIENT, pixels=pixels, label=Y),
    ]
    name = "odd ?#%name.sqlite"
    data = {"train": {"path": name, "split": "digits_only_train"}, "test": name}
    found = described(job_on(tmp_path, {name: tff(rows)}, data))
    assert (found["shape"], found["test"]["split"]) == ([1, 28, 28], "digits_only_test")
    assert list(found["sizes"].items()) == [("10", 1), ("2", 2)]
    assert found["test_sizes"] == {"7": 1, "8": 1}
    assert "all_test, all_train, digits_only_test" in refusal("data", job_on(tmp_path, {}, {"train": name}))


def test_cifar_takes_its_class_names_and_its_test_batch(tmp_path):
    files = {**POOLED["cifar-10"][0], "d/batches.meta.txt": "".join(f"c{i}\n" for i in range(10)) + "\n"}
    found = described(job_on(tmp_path, files, both_ways("d", partition={"clients": 2})))
    assert (found["examples"], found["test_examples"]) == (12, 2)
    assert found["class_names"] == [f"c{i}" for i in range(10)]


def test_images_of_every_kind_decode_as_pillow_does(tmp_path):
    kinds = [("png", mode, {}) for mode in ("1", "L", "LA", "P", "RGBA")]
    kinds += [("jpeg", mode, {}) for mode in ("L", "RGB", "CMYK")] + [("jpeg", "RGB", {"progressive": True})]
    encoded = [image(LAST[i], kind, mode, **options) for i, (kind, mode, options) in enumerate(kinds)]
    files = {f"d/a/{Y[i]}/{i}.{kinds[i][0]}": content for i, content in enumerate(encoded)}
    for mode, shape in [("RGB", {}), ("L", {"shape": [1, 32, 32]})]:
        x = np.stack([Image.open(BytesIO(content)).convert("RGB").convert(mode) for content in encoded])
        reference = trained(
            tmp_path / f"npz{mode}", {"a": npz(x=x, y=Y[:9], client=["a"] * 9)}, {"train": "a"}
        )
        assert model_bytes(trained(tmp_path / mode, files, {"train": "d", **shape})) == model_bytes(reference)


def test_unequal_images_are_cropped_at_the_centre_and_scaled_when_a_shape_is_stated(tmp_path):
    wide = np.zeros((8, 24), np.uint8)
    wide[:, 8:16] = 102
    files = {"d/a/0/wide.png": image(wide), "d/a/1/deep.png": image(np.full((4, 4), 102 * 257, np.uint16))}
    message = refusal("data", job_on(tmp_path, files, {"train": "d"}))
    assert "wide.png is 24 wide and 8 high" in message
    assert "set data.shape: [1, 4, 4]" in message
    shown = covey(
        "data", job_on(tmp_path, files, {"train": "d", "shape": [1, 4, 4], "divisor": 65535})
    ).stdout
    assert "1 scaled to data.shape" in shown
    assert "values:    0.4 to 0.4" in shown


def png_of_size(side):
    header = b"IHDR" + struct.pack(">II", side, side) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


def tff_with(**features):
    return {"a": tff(tff_rows("train", "ab", **features))}


def leaf_with(x, y=(0, 1)):
    return {"a": json.dumps({"user_data": {"u": {"x": x, "y": y}}})}


def xz_with_pages(count, content=TFF):
    return {"a": lzma.compress(content[:28] + struct.pack(">I", count) + content[32:], preset=0)}


ENDLESS_VIEW = """CREATE VIEW examples AS WITH RECURSIVE r(split_name) AS (SELECT 1 UNION ALL SELECT 1 FROM r)
                  SELECT * FROM r"""

DAMAGED = {
    "truncated database": ({"a": TFF[:-5000]}, "a is damaged"),
    "truncated xz": ({"a": lzma.compress(TFF, preset=0)[:-99]}, "it is truncated"),
    "xz of something else": ({"a": lzma.compress(bytes(10**6), preset=0)}, "does not hold a SQLite database"),
    "xz that claims too much": (xz_with_pages(2**31), "claims to unpack to 8.0 TiB"),
    "xz that holds too much": (xz_with_pages(2, TFF + bytes(10**6)), "more than the 8,192 bytes"),
    "another database": ({"a": database("CREATE TABLE t (a)")}, "expected a table 'examples'"),
    "an endless view": ({"a": database(ENDLESS_VIEW)}, "expected a table 'examples'"),
    "not a tf.Example": (
        {"a": tff([("train", "u", b"\x0a\x7f")])},
        "row 1 (client 'u'): it is not a tf.Example",
    ),
    "ragged tff": (tff_with(x=[[1, 2], [3]], y=[0, 1]), "row 2 (client 'b'): 'x' has 1 value"),
    "text in tff": (tff_with(snippets=["to", "be"]), "they are snippets"),
    "bright tff": (tff_with(image=[[1], [256]], label=[0, 1]), "from 0 to 255"),
    "truncated json": ({"a": leaf(FLAT, Y, CLIENT)[:500]}, "at byte 501, in the data of 'a'"),
    "NaN in leaf": (leaf_with([[1], [float("nan")]]), "has a NaN or an infinity at byte"),
    "a comma too many": ({"a": '{"users": ["u",]}'}, "a is not valid JSON at byte"),
    "deep json": ({"a": '{"a":' + "[" * 10**6}, "nested more than 16 levels"),
    "other json": ({"a": '{"rows": [1]}'}, "not a LEAF file"),
    "ragged leaf": (leaf_with([[1, 2], [3]]), "example 1 (counted from 0) of the user 'u'"),
    "text in leaf": (leaf_with(["to", "be"]), "the text 'to', expected numbers"),
    "null in leaf": (leaf_with([[1], [None]]), "has null in 'x'"),
    "too few labels": (leaf_with([[1], [2]], [0]), "2 examples in 'x', but 1 in 'y'"),
    "wrong counts": ({"a": leaf(FLAT, Y, CLIENT, num_samples=[4, 4, 10**15])}, "'c' has 4 examples"),
    "truncated batch": ({"a/train.bin": cifar_batch(X, Y)[:-1]}, "train.bin is truncated"),
    "label beyond cifar's": ({"a/data_batch_1.bin": cifar_batch(X, Y * 5)}, "label 10 in record 1"),
    "cifar for python": ({"a/data_batch_1": pickle.dumps({}, 2)}, "download CIFAR's binary version"),
    "truncated png": ({"a/0/0.png": PNG, "a/1/1.png": PNG[:-99]}, "1.png is damaged: it is truncated"),
    "truncated jpeg": ({"a/0/0.jpg": JPEG[:-99]}, "0.jpg is damaged: Premature end"),
    "png that claims too much": ({"a/0/0.png": png_of_size(99999)}, "claims 99999 x 99999 pixels"),
    "not an image": ({"a/0/0.png": "<html>"}, "is not a PNG, JPEG"),
    "two depths": ({"a/0/0.png": PNG, "a/u/0/0.png": PNG}, "images are at two depths"),
    "too deep": ({"a/1/2/3/0.png": PNG}, "more than two folders deep"),
    "splits as clients": ({"a/train/0/0.png": PNG, "a/rest/0/0.png": PNG}, "look like splits"),
    "images without classes": ({"a/0.png": PNG}, "FOLDER/CLASS/a.png"),
    "hdf5": ({"a": b"\x89HDF\r\n"}, "is damaged"),
    "unknown bytes": ({"a": b"\x01\x00\x02"}, "not in a format that Covey reads"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_refused_with_its_name_and_the_place(tmp_path, name):
    files, cause = DAMAGED[name]
    message = refusal("data", job_on(tmp_path, files, {"train": "a"}))
    assert cause in message
    assert f"{tmp_path}/a" in message


def test_signals_and_token_ids_load(tmp_path):
    def data(x):
        return covey("data", job_on(tmp_path, {"a": npz(x=x, y=Y, client=CLIENT)}, {"train": "a"}))

    assert "shape:     [1, 3, 50], float32" in data(np.zeros((12, 3, 50))).stdout
    assert "values:    0 to 255," in data(FLAT.astype(np.int64)).stdout
    assert "float32 rounds" in data(np.full((12, 1), 2**24 + 3)).stderr


def test_a_key_of_another_format_is_refused(tmp_path):
    job = job_on(tmp_path, {"a": TFF}, {"train": {"path": "a", "header": True}})
    assert "data.train.header has no meaning" in refusal("data", job)
    assert "only for tables" in refusal("data", job_on(tmp_path, {}, {"train": "a", "missing": 0}))


def test_the_spread_of_classes_is_shown_and_stays_short(tmp_path):
    job = job_on(
        tmp_path, {"a": npz(x=FLAT[:5], y=["n", "n", "n", "p", "n"], client=list("aabbb"))}, both_ways("a")
    )
    found = described(job)
    assert (found["class_sizes"], found["test_clients"]) == ([4, 1], 2)
    assert found["classes_by_client"] == {"a": {"0": 2}, "b": {"0": 2, "1": 1}}
    shown = covey("data", job).stdout
    assert "a client has 1 to 2 (median 1.5) of the classes" in shown
    assert "67% to 100%" in shown
    assert ["b", "3", "2", "1"] in [line.split() for line in shown.splitlines()]
    many = {"synthetic": {"shape": [2], "classes": 100, "clients": 3000, "examples": 2}}
    assert len(covey("data", job_on(tmp_path, {}, many)).stdout) < 2000


def test_a_stated_layout_holds_for_both_splits_of_a_database(tmp_path):
    x, y = np.random.RandomState(0).randint(0, 256, (6, 3, 4, 4)).astype(np.uint8), np.arange(6) % 2
    owners = np.array(list("aabbcc"))
    database = tff(
        [*tff_rows("train", owners, image=x, label=y), *tff_rows("test", owners, image=x, label=y)]
    )
    runs = [
        run_of(job_on(tmp_path / name, {name: content}, {"train": name, "test": name, "layout": "nchw"}))
        for name, content in (("a.sqlite", database), ("a.npz", npz(x=x, y=y, client=owners)))
    ]
    assert model_bytes(runs[0]) == model_bytes(runs[1])
    assert summary(runs[0])["test"] == summary(runs[1])["test"]


def test_training_batches_never_stand_in_for_the_test_batch(tmp_path):
    files = {"cifar/data_batch_1.bin": cifar_batch(np.zeros((2, 3, 32, 32)), np.arange(2))}
    job = job_on(tmp_path, files, {"train": "cifar", "test": "cifar", "partition": {"clients": 1}})
    assert "none for data.test" in refusal("data", job)
