"""`data` beside `trainer`, and `covey data --out`."""

import sys

import numpy as np
import pytest

from federations import NAMES
from harness import assert_same_model, covey, metrics, refusal, weights, write_job
from shares import job_of, shares

# Its weights become the mean of each column, and of the label.
SCRIPT = """\
import numpy as np, covey
for task in covey.tasks({"mean": np.zeros(4)}):
    own = task.data("train" if task.kind == "train" else "test")
    np.savez(f"seen-{task.kind}-{task.client}.npz", **own)
    assert own["x"].dtype == np.float32 and own["y"].dtype == np.int64
    means = np.append(own["x"].mean(0), own["y"].mean())
    task.reply({"mean": means}, examples=len(own["y"]), metrics={"y": own["y"].mean()})
"""
TRAINER = {"command": [sys.executable, "-B", "train.py"], "retries": 0}
ROWS = [
    (n * 7 % 11, "day" if n % 3 else "icu", "no" if n % 4 else "yes", NAMES[n % 7 % 3]) for n in range(42)
]
X = np.array([[dose, ward == "day", ward == "icu"] for dose, ward, _, _ in ROWS], "float32")
Y = np.array([label == "yes" for _, _, label, _ in ROWS])
TERMS = {
    "categories": {"ward": ["day", "icu"]},
    "classes": ["no", "yes"],
    "mean": [5, 0, 0],
    "std": [2, 1, 1],
}
EXPECTED = np.append((X.mean(0) - [5, 0, 0]) / [2, 1, 1], Y.mean())


def write_files(folder):
    (folder / "train.py").write_text(SCRIPT)
    for name in ("all", *NAMES):
        rows = [",".join(map(str, row)) for row in ROWS if name in ("all", row[-1])]
        (folder / f"{name}.csv").write_text("\n".join(["dose,ward,label,client", *rows]))


def test_a_script_gets_its_clients_share_and_a_resumed_run_notices_other_data(tmp_path):
    write_files(tmp_path)
    job = write_job(
        tmp_path, {"rounds": 2, "trainer": TRAINER, "data": {"train": "all.csv", "test": "all.csv", **TERMS}}
    )
    covey("run", job, "--out", tmp_path / "run")
    np.testing.assert_allclose(weights(tmp_path / "run")["mean"], EXPECTED, rtol=1e-5)
    assert metrics(tmp_path / "run")[0]["clients"] == sorted(NAMES)
    for name in NAMES:
        own = np.array([row[-1] == name for row in ROWS])
        np.testing.assert_array_equal(np.load(tmp_path / f"seen-evaluate-{name}.npz")["y"], Y[own])
    covey("run", tmp_path / "run/job.yaml", "--resume", "--set", "rounds=3")
    (tmp_path / "all.csv").write_text((tmp_path / "all.csv").read_text().replace("10,", "9,"))
    assert "data" in refusal("run", job, "--out", tmp_path / "run", "--resume", "--set", "rounds=4")


def test_a_partition_is_the_native_engines_and_test_data_is_dealt_out_once(tmp_path):
    write_files(tmp_path)
    np.savez(tmp_path / "a.npz", x=X, y=Y.astype(int))
    data = {"train": "a.npz", "test": "a.npz", "partition": {"kind": "dirichlet", "clients": 4}}
    native = shares(tmp_path, data)
    covey(
        "run", write_job(tmp_path, {"rounds": 1, "trainer": TRAINER, "data": data}), "--out", tmp_path / "run"
    )
    for name in "0123":
        np.testing.assert_equal(dict(np.load(tmp_path / f"seen-train-{name}.npz")), native[name])
    assert sum(len(np.load(file)["y"]) for file in tmp_path.glob("seen-evaluate-*")) == len(Y)
    assert metrics(tmp_path / "run")[0]["test"]["y"] == pytest.approx(Y.mean())


def test_sites_read_their_own_data_by_the_jobs_terms(federation):
    write_files(federation.folder)
    job = {"rounds": 1, "clients": NAMES, "trainer": TRAINER, "data": TERMS, "evaluate": {"every": 0}}

    def site(name):
        return {"trainer": TRAINER, "data": {"train": f"{name}.csv"}, "allow": {}}

    run, logs = federation.train(job, site)
    assert "updates are masked" in logs[0]
    np.testing.assert_allclose(weights(run)["mean"], EXPECTED, rtol=1e-5)
    federation.run = federation.folder / "unstated"
    federation.server(job, data={"categories": TERMS["categories"]})
    assert "the job does not say which number each has" in federation.site("north", site("north")).ends(2)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"data": {"train": "all.csv", "augment": {"flip": True}}}, "do those in the script"),
        (
            {
                "data": {"train": "all.csv"},
                "trainer": {"command": ["python3"], "api": "flower", "app": "a:b"},
            },
            "--out DIR",
        ),
        ({"data": {"test": "all.csv"}}, "expected `train`"),
    ],
)
def test_what_cannot_reach_a_script_is_refused(tmp_path, keys, words):
    write_files(tmp_path)
    assert words in refusal(
        "run", write_job(tmp_path, {"rounds": 1, "trainer": TRAINER} | keys), cwd=tmp_path
    )


def test_a_script_that_asks_for_data_is_told_that_there_is_none(tmp_path):
    write_files(tmp_path)
    job = write_job(tmp_path, {"rounds": 1, "clients": 1, "trainer": TRAINER})
    assert "the job has no `data`" in covey("run", job, status=1, cwd=tmp_path).stderr


def test_written_shares_train_at_sites_as_in_the_simulation(federation):
    random, folder = np.random.default_rng(0), federation.folder
    np.savez(
        folder / "a.npz", x=random.integers(0, 256, (90, 5, 6, 3), dtype="uint8"), y=random.integers(0, 3, 90)
    )
    job = {
        "rounds": 2,
        "clients": NAMES,
        "model": "logistic",
        "data": {"train": "a.npz", "shape": [3, 5, 6], "classes": 3, "mean": 0.4},
    }
    covey("data", federation.write("job.yaml", job), "--out", folder / "shares")
    assert "is not empty" in refusal("data", folder / "job.yaml", "--out", folder / "shares")
    run, _ = federation.train(job, lambda name: {"data": {"train": f"shares/{name}.npz"}})
    assert_same_model(run, federation.simulate(job), 1e-4)


def test_a_clients_name_cannot_lead_out_of_the_folder(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=Y, client=["../up"] * len(Y))
    assert "cannot be the name of a file" in refusal(
        "data", job_of(tmp_path, {"train": "a.npz"}), "--out", tmp_path / "out"
    )


def test_a_job_cannot_choose_a_column_that_the_site_withholds(federation):
    write_files(federation.folder)
    federation.server(
        {"rounds": 1, "clients": NAMES, "trainer": TRAINER, "data": TERMS | {"features": ["dose", "ward"]}}
    )
    site = {"trainer": TRAINER, "data": {"train": "north.csv"}, "allow": {"columns": ["ward"]}}
    assert "the job reads the column 'dose'" in federation.site("north", site).ends(2)
