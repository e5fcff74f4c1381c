"""`covey stats`, in a simulation and over sites, and what a job learns from it."""

import json
import sys

import numpy as np
import pytest
import yaml

from federations import NAMES, SCRIPT_JOB
from harness import assert_same_model, covey, metrics, write_job

COLUMNS = ["age", "glucose", "weight"]
DATA = {"features": [*COLUMNS, "ward"], "categories": {"ward": ["day", "icu"]}, "classes": 2}
JOB = {
    "rounds": 3,
    "clients": NAMES,
    "model": "logistic",
    "data": DATA | {"missing": "mean", "standardize": "features"},
}


def write_tables(folder, change=lambda name, x: None, sizes=(120, 60, 40)):
    """Returns each site's numbers, with a NaN for a gap."""
    random, tables, all_rows = np.random.default_rng(3), {}, []
    for name, rows in zip(NAMES, sizes, strict=True):
        x = np.stack(
            [random.integers(30, 90, rows), random.lognormal(1.7, 0.25, rows), random.normal(78, 11, rows)], 1
        ).round(2)
        x[random.random(rows) < 0.15, 1] = np.nan
        change(name, x)
        tables[name] = x
        cells = [
            [
                *("" if np.isnan(value) else f"{value:g}" for value in row),
                random.choice(["day", "icu"]),
                int(row[0] > 60),
            ]
            for row in x
        ]
        lines = [",".join(map(str, row)) for row in cells]
        (folder / f"{name}.csv").write_text("\n".join(["age,glucose,weight,ward,label", *lines]))
        all_rows += [f"{line},{name}" for line in lines]
    (folder / "all.csv").write_text("\n".join(["age,glucose,weight,ward,label,client", *all_rows]))
    return tables


def own_file(name):
    return {"data": {"train": {"path": f"{name}.csv", "label": "label"}}, "allow": {}}


def with_all_data(job):
    return job | {"data": job["data"] | {"train": {"path": "all.csv", "label": "label"}}}


def check_columns(found, x):
    assert found["examples"] == len(x)
    assert [column["name"] for column in found["columns"]] == [*COLUMNS, "ward=day", "ward=icu"]
    for column, values in zip(found["columns"], x.T, strict=False):
        present = values[~np.isnan(values)].astype(np.float32)
        assert (column["count"], column["missing"]) == (len(present), len(values) - len(present))
        assert [column["mean"], column["std"]] == pytest.approx([present.mean(), present.std()], rel=1e-6)
        edges = column["histogram"]["edges"]
        assert column["histogram"]["counts"] == list(
            np.histogram(present.clip(edges[0], edges[-1] - 1e-3), edges)[0]
        )
    assert [entry["count"] for entry in found["classes"]] == [sum(x[:, 0] <= 60), sum(x[:, 0] > 60)]


def test_a_simulations_statistics_are_numpys(tmp_path):
    tables = write_tables(tmp_path)
    job = write_job(tmp_path, with_all_data(JOB | {"data": DATA}))
    found = json.loads(covey("stats", job, "--json").stdout)
    check_columns(found["overall"], np.concatenate(list(tables.values())))
    for client in found["clients"]:
        check_columns(client, tables[client["name"]])
    assert found["findings"] == []
    assert "all 3 clients: 220 examples" in covey("stats", job).stdout


@pytest.mark.parametrize("secure", [True, False])
def test_sites_learn_the_simulations_scaling_and_means(federation, secure):
    tables = write_tables(federation.folder)
    simulated = federation.simulate(with_all_data(JOB))
    run, logs = federation.train(JOB, own_file, secure=secure)
    assert not any("warning" in log for log in logs)
    learnt, expected = (
        yaml.safe_load((folder / "job.yaml").read_text())["data"] for folder in (run, simulated)
    )
    for key in ("mean", "std", "missing"):
        assert np.float64(learnt[key])[:3] == pytest.approx(np.float64(expected[key])[:3], rel=1e-6)
    assert_same_model(run, simulated)

    server = federation.server(JOB, "--resume", secure=secure, rounds=10**6)
    found = json.loads(
        covey("stats", federation.address, "--identity", federation.folder / "east", "--json").stdout
    )
    check_columns(found["overall"], np.concatenate(list(tables.values())))
    assert found["clients"] == [] and "resuming from round 3" in server.log


def in_milligrams(name, x):
    x[:, 1] *= 18 if name == "east" else 1


def with_nines(name, x):
    x[:3, 2] = 9999 if name == "south" else x[:3, 2]


@pytest.mark.parametrize("data", [JOB["data"], DATA | {"missing": 0}], ids=["learnt", "stated"])
@pytest.mark.parametrize(
    ("change", "site", "words"),
    [
        (in_milligrams, "east", "'glucose' is about 20 times larger"),
        (with_nines, "south", "'weight' has 9999"),
    ],
)
def test_a_site_with_an_odd_column_is_named_before_round_1(federation, data, change, site, words):
    write_tables(federation.folder, change)
    job = JOB | {"data": data}
    findings = json.loads(covey("stats", write_job(federation.folder, with_all_data(job)), "--json").stdout)[
        "findings"
    ]
    assert [(finding["client"], words in finding["text"]) for finding in findings] == [(site, True)]
    server = federation.server(job)
    for name in NAMES:
        federation.site(name, own_file(name))
    assert f"before round 1, the site '{site}' finds that its column {words}" in server.ends(1)
    assert server.log.count("warning") == 1
    federation.server(job, "--resume", server={"screen": False}).ends()
    assert len(metrics(federation.run)) == 3


def test_a_milder_difference_is_only_warned_of_and_shown_to_its_own_site(federation):
    def in_pounds(name, x):
        x[:, 2] *= 2.2 if name == "north" else 1

    write_tables(federation.folder, in_pounds)
    server = federation.server(JOB, data=DATA | {"missing": 0, "std": 100}, rounds=10**6)
    for name in NAMES:
        federation.site(name, own_file(name))
    shown = [
        covey("stats", federation.address, "--identity", federation.folder / name).stdout
        for name in ("ca", "north", "east")
    ]
    assert ["'north': its column 'weight' is about 2 times larger" in text for text in shown] == [
        True,
        True,
        False,
    ]
    assert "may be in other units" in server.log and server.is_running


def emptied(name, x):
    x[:, 1] = np.nan if name == "east" else x[:, 1]


def with_minus_ones(name, x):
    x[:5, 2] = -1 if name == "east" else x[:5, 2]


def counted_from_one(name, x):
    x[:, 2] = (x[:, 2] > 78) + int(name == "east")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (emptied, "'glucose' is empty in every row"),
        (with_minus_ones, "'weight' has -1 among positive values"),
        (counted_from_one, "'weight' has 1 and 2, where the others have 0 and 1"),
    ],
)
def test_a_doubtful_column_is_named(tmp_path, change, words):
    write_tables(tmp_path, change)
    findings = json.loads(covey("stats", write_job(tmp_path, with_all_data(JOB)), "--json").stdout)[
        "findings"
    ]
    assert [finding["client"] for finding in findings] == ["east"] and words in str(findings)


def test_a_site_checks_its_own_columns_where_no_statistics_are_taken(tmp_path):
    write_tables(tmp_path, with_nines)
    site = write_job(tmp_path, {"data": {"train": "south.csv", "missing": 0}})
    assert "its column 'weight' has 9999" in covey("site", site, "--loopback").stderr


def test_sites_with_programs_do_not_pass_for_cover(federation):
    write_tables(federation.folder)
    server = federation.server(JOB, data=DATA | {"missing": 0})
    script = federation.folder / "idle.py"
    script.write_text("import covey\nfor task in covey.tasks():\n    task.reply(task.weights, examples=1)\n")
    for name in NAMES:
        federation.site(
            name,
            own_file(name) if name == "north" else {"trainer": {"command": [sys.executable, str(script)]}},
        )
    assert "no statistics of the sites' data: only 1 site can be in its masked sum" in server.ends()
    assert not (federation.run / "statistics.json").exists()


def test_a_column_with_too_few_values_stays_at_its_site(federation):
    def mostly_missing(name, x):
        x[9:, 2] = np.nan if name == "south" else x[9:, 2]

    tables = write_tables(federation.folder, mostly_missing)
    run = federation.train(JOB, own_file)[0]
    weight = json.loads((run / "statistics.json").read_text())["overall"]["columns"][2]
    assert (weight["count"], weight["missing"], sum(weight["histogram"]["counts"])) == (180, 31, 180)
    assert weight["mean"] == pytest.approx(np.concatenate([tables["north"], tables["east"]])[:, 2].mean())


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (SCRIPT_JOB, "train with programs"),
        (JOB | {"data": DATA, "privacy": {}}, "would void this job's privacy"),
    ],
)
def test_where_there_can_be_no_statistics_the_reason_is_given(federation, job, words):
    federation.server(job)
    assert words in covey("stats", federation.address, "--identity", federation.ca, status=2).stderr
    assert "--identity is required" in covey("stats", federation.address, status=2).stderr
