"""What a site holds back from its server."""

import numpy as np
import pytest

from data_files import table
from federations import NATIVE_JOB, SYNTHETIC
from harness import assert_same_model, metrics, model_file, refusal, summary
from model_trial import STORED, Trial

ROWS = [[i * 7 % 5 / 2, ["icu", "day"][i % 2], i % 2] for i in range(30)]
JOB = {**NATIVE_JOB, "clients": ["north"], "data": {"features": ["dose"], "classes": 2}}
SITE = {"data": {"train": "a.csv"}, "allow": None}


@pytest.fixture(autouse=True)
def patients(tmp_path):
    (tmp_path / "a.csv").write_text(
        table([["", "dose", "ward", "label"], *([i, *row] for i, row in enumerate(ROWS))])
    )
    (tmp_path / "few.csv").write_text(table([["dose", "ward", "label"], *ROWS[:9]]))


@pytest.mark.parametrize(
    ("local", "train", "used"),
    [
        ({"steps": 1, "batch": 1}, "a.csv", 1),
        ({"steps": 3, "batch": 3}, "a.csv", 9),
        ({"epochs": 5}, "few.csv", 9),
    ],
)
def test_no_update_is_made_from_fewer_than_ten_examples(federation, local, train, used):
    server = federation.server(JOB, local=local)
    log = federation.site("north", {**SITE, "data": {"train": train}}).ends(2)
    assert f"an update would be made from {used} of this site's" in log
    server.says("fewer examples than its allow.min_examples")
    assert metrics(federation.run) == []
    job, site = federation.folder / "job.yaml", federation.folder / "north.yaml"
    assert "allow.min_examples is 10" in refusal("site", site, "--loopback", "--job", job)


def test_the_log_counts_the_examples_that_enter_and_no_score_is_of_fewer(federation):
    server = federation.server(JOB, local={"steps": 2, "batch": 5})
    log = federation.site("north", {**SITE, "data": {"train": "a.csv", "test": "few.csv"}}).ends()
    assert "trained on 10 examples" in log
    assert "sends no scores" in log
    server.ends()
    assert summary(federation.run)["test"] is None


@pytest.mark.parametrize("column", [1, ""])
def test_a_job_cannot_read_a_column_with_no_name(federation, column):
    federation.server(JOB, data={"features": [column], "classes": 2})
    assert "column 1, which has no name" in federation.site("north", SITE).ends(2)


@pytest.mark.parametrize("loss", [{"weights": [0, 1]}, {"ignore": 0}])
def test_examples_whose_labels_do_not_count_are_not_counted(federation, loss):
    federation.server(JOB, loss=loss, local={"epochs": 1})
    log = federation.site("north", {**SITE, "allow": {"min_examples": 16}}).ends(2)
    assert "an update would be made from 15 of this site's 30" in log


@pytest.mark.parametrize(("column", "cause"), [("ward", "is ignored"), ("", "has no name")])
def test_a_job_cannot_read_a_withheld_column_as_text(federation, column, cause):
    data = {"features": [column], "classes": 2, "text": {"vocabulary": [*"abcd"]}}
    federation.server(JOB, model="char-lstm", data=data)
    site = {"data": {"train": {"path": "a.csv", "ignore": "ward"}}}
    assert cause in federation.site("north", site).ends(2)


def test_a_job_reads_only_the_arrays_that_the_site_lists(federation):
    trial = Trial.load(STORED / "two-inputs.npz")
    trial.train.pop("client")
    np.savez(federation.folder / "train.npz", **trial.train)
    np.savez(federation.folder / "test.npz", **trial.test)
    server = federation.server(JOB, model=str(STORED / "two-inputs.pt2"), data={"test": "test.npz"})
    site = {"data": {"train": "train.npz"}, "allow": {"min_examples": 1}}
    assert "list the name under allow.arrays" in federation.site("north", site).ends(2)
    server.says("an array that its allow.arrays does not list")
    site["allow"]["arrays"] = ["Ward", "vital_signs"]
    federation.site("north", site).ends()
    server.ends()


def test_categories_are_the_jobs(federation):
    data = {"features": ["dose", "ward"], "classes": 2}
    server = federation.server(JOB, data=data)
    assert "[day, icu]" in federation.site("north", SITE).ends(2)
    server.says("data.features or data.categories")
    assert "icu" not in server.log + str(federation.status())
    server.kill()

    data |= {"categories": {"ward": ["surgery", "icu", "day"]}, "train": "a.csv"}
    federation.run = federation.folder / "second"
    server = federation.server(JOB, data=data)
    federation.site("north", SITE)
    server.ends()
    assert_same_model(federation.run, federation.simulate(JOB, data=data))


def test_the_model_keeps_the_columns_that_the_sites_bound(federation):
    server = federation.server(JOB, data={"shape": [1], "classes": 2})
    federation.site("north", {"data": {"train": {"path": "a.csv", "ignore": "ward"}}}, "--out", "out").ends()
    server.ends()
    for folder in (federation.run, federation.folder / "out"):
        assert "features: [dose]" in model_file(folder)[0]["__metadata__"]["data"]


def test_the_limit_is_not_offered_for_a_program(federation):
    site = federation.write("site.yaml", {**federation.script(), "allow": {"min_examples": 5}})
    assert "binds only the native engine" in refusal("site", site, "--loopback")


def test_the_server_says_when_no_site_has_enough_to_score(federation):
    few = {"data": {"synthetic": SYNTHETIC["synthetic"] | {"test": 3}}}
    _, (log, *_) = federation.train(
        NATIVE_JOB, lambda name: few, data={"shape": [12], "classes": 3}, evaluate={"every": 1}
    )
    assert log.count("allow.min_examples") == 1
