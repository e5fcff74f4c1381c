"""Data from pandas, Arrow, openpyxl, h5py, PyTorch, Hugging Face and flwr-datasets."""

import datetime
import json

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest

from harness import covey
from shares import THIS_PYTHON, assert_same_shares, assert_shares, job_of, refused, shares

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "dose": [1.125, 2.5, None, 1e-7, 1250.0, 3.0],
        "count": pd.array([1, None, 3, 4, 5, 6], "Int64"),
        "ward": pd.Categorical(["day", 'i,c"u', "day", "day", 'i,c"u', "day"]),
        "smokes": [True, False, True, True, False, False],
        "seen": pd.to_datetime(
            ["2020-03-04", "2021-12-01 08:30", "2020-01-02", "2022-02-03", "2020-05-06", "2020-07-08"],
            format="ISO8601",
        ),
        "outcome": ["ill", "well", "ill", "well", "well", "ill"],
        "hospital": ["Zürich"] * 3 + ["007"] * 3,
    }
)
PIXELS = RANDOM.integers(0, 256, (6, 8, 10, 3), dtype="uint8")
LABELS, OWNERS = np.arange(6) % 3, ["a"] * 3 + ["b"] * 3


def table(path, **keys):
    return {"train": {"path": path, "label": "outcome", "client": "hospital", **keys}, "missing": "mean"}


@pytest.fixture
def expected(tmp_path):
    FRAME.to_csv(tmp_path / "clean.csv", index=False)
    return shares(tmp_path, table("clean.csv"))


def test_parquet_is_as_its_csv(tmp_path, expected):
    FRAME.set_axis([5, 3, 1, 0, 2, 9]).to_parquet(tmp_path / "a.PARQUET", row_group_size=2)
    assert_same_shares(shares(tmp_path, table("a.PARQUET")), expected)
    assert "a.PARQUET:2: column 'count' has no value" in refused(
        tmp_path, table("a.PARQUET") | {"missing": "refuse"}
    )
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "a.PARQUET").read_bytes()[:-9])
    assert "cut.parquet cannot be read" in refused(tmp_path, table("cut.parquet"))


def test_a_workbook_as_people_keep_it_is_as_its_csv(tmp_path, expected):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME.to_excel(book, sheet_name="Patients", index=False, startrow=2, startcol=1)
        book.sheets["Patients"]["B1"] = "Ward list,\nspring"
        book.sheets["Patients"].insert_rows(6)
        book.book.create_sheet("Empty")
    assert_same_shares(shares(tmp_path, table("a.xlsx", decimal="comma")), expected)
    assert "a.xlsx:5: column 'count' has no value" in refused(
        tmp_path, table("a.xlsx") | {"missing": "refuse"}
    )
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    book["Empty"]["A1"] = "Notes"
    book.save(tmp_path / "a.xlsx")
    assert "2 sheets with data: Patients, Empty" in refused(tmp_path, table("a.xlsx"))
    assert_same_shares(shares(tmp_path, table("a.xlsx", sheet="patients")), expected)
    book["Patients"]["B4"] = "=1+1"
    book.save(tmp_path / "a.xlsx")
    assert "cell B4 has a formula with no saved result" in refused(
        tmp_path, table("a.xlsx", sheet="Patients")
    )


def test_a_folder_has_a_client_for_each_file_of_any_kind_but_not_for_each_shard(tmp_path):
    frame = pd.DataFrame({"a": [1.5, 2.5], "b": [datetime.date(2020, 1, 2)] * 2, "label": [0, 1]})
    for folder in ("sites", "shards"):
        (tmp_path / folder).mkdir()
    frame.to_csv(tmp_path / "sites/north.csv", index=False)
    frame.to_excel(tmp_path / "sites/east.xlsx", index=False)
    frame.to_parquet(tmp_path / "sites/south.parquet")
    found = shares(tmp_path, {"train": "sites"})
    assert_same_shares(found, dict.fromkeys(["east", "north", "south"], found["north"]))
    frame.to_csv(tmp_path / "sites/east.csv")
    assert "may be a copy of" in refused(tmp_path, {"train": "sites"})
    for name in ("train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"):
        frame.to_parquet(tmp_path / f"shards/{name}.parquet")
    assert len(shares(tmp_path, {"train": "shards", "partition": {"clients": 1}})["0"]["y"]) == 4


def test_a_dataframe_is_as_its_csv_and_follows_the_file_that_arrow_read(tmp_path, expected):
    FRAME.set_index("hospital").to_parquet(tmp_path / "a.parquet")
    source = "import pyarrow.parquet\ndef data(): return pyarrow.parquet.read_table('a.parquet').to_pandas()"
    (tmp_path / "load.py").write_text(source)
    assert_same_shares(shares(tmp_path, table("load.py:data")), expected)
    FRAME.assign(hospital="one").to_parquet(tmp_path / "a.parquet")
    assert list(shares(tmp_path, table("load.py:data"))) == ["one"]


def test_a_function_follows_a_folder_that_arrow_read(tmp_path):
    (tmp_path / "visits").mkdir()
    (tmp_path / "load.py").write_text("import pandas\ndef data(): return pandas.read_parquet('vis' + 'its')")
    for number in (1, 2):
        FRAME.assign(hospital=number).to_parquet(tmp_path / f"visits/{number}.parquet")
        assert len(shares(tmp_path, table("load.py:data"))) == number


def test_hdf5_arrays_and_groups(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("train/images", data=PIXELS, compression="gzip")
        file["train/labels"] = LABELS.astype(">i2")
        file["train/site"] = OWNERS
        file["test/images"], file["test/labels"] = PIXELS[:2], np.array([True, False])
        file["test/site"] = np.array(["a", "a"], "S3")
        file["elsewhere"] = h5py.ExternalLink("other.h5", "/x")
    found = shares(tmp_path, {"train": {"path": "a.h5", "client": "site"}, "test": "a.h5"})
    assert_shares(found, PIXELS.transpose(0, 3, 1, 2), LABELS, OWNERS)
    assert list(found["test/a"]["y"]) == [1, 0]
    (tmp_path / "cut.h5").write_bytes((tmp_path / "a.h5").read_bytes()[:900])
    assert "cut.h5 is damaged" in refused(tmp_path, {"train": "cut.h5"})
    with h5py.File(tmp_path / "outside.h5", "w") as file:
        file.create_dataset("x", (2, 3), "u1", external=[(str(tmp_path / "a.h5"), 0, 6)])
        file["y"] = [0, 1]
    assert "lies in another file" in refused(tmp_path, {"train": "outside.h5"})


def test_tensorflow_federateds_hdf5(tmp_path):
    grey = (PIXELS[..., 0] / 255).astype("float32")
    with h5py.File(tmp_path / "emnist.h5", "w") as images, h5py.File(tmp_path / "plays.h5", "w") as plays:
        for name, rows in (("a", slice(3)), ("b", slice(3, 6))):
            images[f"examples/{name}/pixels"], images[f"examples/{name}/label"] = grey[rows], LABELS[rows]
            images[f"examples/{name}/coarse_label"] = LABELS[rows] > 0
            plays[f"examples/{name}/snippets"] = [f"{name}b", "ba"]
    assert_shares(shares(tmp_path, {"train": "emnist.h5"}), grey[:, None], LABELS, OWNERS)
    assert_shares(
        shares(tmp_path, {"train": {"path": "emnist.h5", "label": "coarse_label"}}),
        grey[:, None],
        LABELS > 0,
        OWNERS,
    )
    found = shares(tmp_path, {"train": "plays.h5", "text": {"length": 3, "vocabulary": ["a", "b"]}})
    assert found["a"]["x"].tolist() == [[4, 1, 2], [4, 2, 1]] and found["b"]["y"].tolist()[0] == [2, 2, 5]


SOURCE = """\
import numpy as np
from PIL import Image

pixels, labels, owners = (np.load("arrays.npz")[name] for name in ("x", "y", "client"))

def hugging_face():
    import datasets
    images = [Image.fromarray(image) for image in pixels]
    made = datasets.Dataset.from_dict({"img": images, "label": labels, "note": ["text"] * 6, "site": owners})
    made = made.cast_column("label", datasets.ClassLabel(names=["zebra", "cat", "ant"]))
    made.to_parquet("hub.parquet")
    return datasets.DatasetDict(train=made, validation=made.select([0, 1]))

def partitioned():
    from flwr_datasets.partitioner import NaturalIdPartitioner
    partitioner = NaturalIdPartitioner("site")
    partitioner.dataset = hugging_face()["train"]
    return partitioner

def federated():
    from flwr_datasets import FederatedDataset
    from flwr_datasets.partitioner import NaturalIdPartitioner
    files, partitioners = {"train": "hub.parquet"}, {"train": NaturalIdPartitioner("site")}
    return FederatedDataset(dataset="parquet", data_files=files, shuffle=False, partitioners=partitioners)

def pytorch():
    import torch, torchvision
    for number, image in enumerate(pixels):
        folder = __import__("pathlib").Path("folder", str(labels[number]))
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    whole = torchvision.datasets.ImageFolder("folder", torchvision.transforms.PILToTensor())
    loader = torch.utils.data.DataLoader(whole, 2, sampler=torch.utils.data.SubsetRandomSampler([1, 3, 5]))
    return {"a": torch.utils.data.Subset(whole, [0, 2, 4]), "b": loader}
"""


def test_data_sets_of_images(tmp_path):
    np.savez(tmp_path / "arrays.npz", x=PIXELS, y=LABELS, client=OWNERS)
    (tmp_path / "load.py").write_text(SOURCE)
    x, env = PIXELS.transpose(0, 3, 1, 2), {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hf")}
    for path in ("load.py:hugging_face", "hub.parquet"):
        data = {"train": {"path": path, "client": "site"}, "test": path}
        assert_shares(shares(tmp_path, data, env), x, LABELS, OWNERS)
        described = covey("data", job_of(tmp_path, data), "--json", env=THIS_PYTHON | env)
        assert json.loads(described.stdout)["class_names"] == ["zebra", "cat", "ant"]
        assert "running" not in described.stderr
    for path in ("load.py:federated", "load.py:partitioned"):
        assert_shares(shares(tmp_path, {"train": path}, env), x, LABELS, [0, 0, 0, 1, 1, 1])
    assert_shares(shares(tmp_path, {"train": "load.py:pytorch"}), x, LABELS, OWNERS)
