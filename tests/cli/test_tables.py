"""A table gives the same result however it was saved or, where it is ambiguous, a message that says why."""

import gzip
import json

import numpy as np
import pytest
import yaml

from data_files import described, job_on, npz, run_of, table
from harness import ROOT, covey, model_bytes, refusal, relative_error, summary, weights

HEADER = ["age", "site", "dose", "outcome"]
ROWS = [
    [61, "north", 1.5, "ill"],
    [47, "south", -0.25, "well"],
    [35, "north", 2.125, "well"],
    [72, "south", 3, "ill"],
    [58, "north", 0.5, "ill"],
]
CLEAN = table([HEADER, *ROWS])
SEMICOLONS = table([HEADER, *ROWS], ";").replace(".", ",")
NAMED = {"label": "outcome", "client": "site"}
NUMBERED = {"label": 4, "client": 2}
X = np.array([[row[0], row[2]] for row in ROWS])
ARRAYS = {"y": [row[3] for row in ROWS], "client": [row[1] for row in ROWS]}
SLOW = {"lr": 0.001, "batch": 2}


def table_job(folder, content, keys=NAMED, data=None, **job):
    data = {"train": {"path": "a.csv", **keys}, **(data or {})}
    return job_on(folder, {"a.csv": content}, data, local=SLOW, **job)


def array_run(folder, x=X, **arrays):
    return run_of(job_on(folder, {"a": npz(x=x, **{**ARRAYS, **arrays})}, {"train": "a"}, local=SLOW))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return model_bytes(array_run(tmp_path_factory.mktemp("reference")))


SAVED = {
    "clean": (CLEAN, NAMED),
    "byte-order mark and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n"), NAMED),
    "CR": (CLEAN.replace("\n", "\r")[:-1], NAMED),
    "UTF-16 with tabs": (CLEAN.replace(",", "\t").encode("utf-16"), NAMED),
    "big-endian UTF-16": (("\ufeff" + CLEAN.replace("ill", "ill \U0001f912")).encode("utf-16-be"), NAMED),
    "semicolons and decimal commas": (SEMICOLONS, NAMED),
    "the same with no header": (SEMICOLONS.split("\n", 1)[1], NUMBERED),
    "quoted decimal commas": ('"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1], NAMED),
    "a title": ("Trial of 2024,,,\nExported by,me,,\n,,,\n" + CLEAN, NAMED),
    "a title, and columns by number": ("sep=;\nTrial 7, final\n" + SEMICOLONS, NUMBERED),
    "a title and no header": ("Trial\n" + table(ROWS), NUMBERED),
    "empty rows and columns": (CLEAN.replace("\n", ",,\n\n,,,,,\n"), NAMED),
    "another letter case, and spaces": (table([[name.upper() for name in HEADER], *ROWS], " , "), NAMED),
    "aligned with spaces": (table([HEADER, *ROWS], "   "), NAMED),
    "pandas' index": (table([["", *HEADER], *([i, *row] for i, row in enumerate(ROWS))]), NAMED),
    "usual names": (CLEAN.replace("site", "Client").replace("outcome", "Label"), {}),
    "gzipped": (gzip.compress(CLEAN.encode()), NAMED),
    "R's write.table": (
        table([[f'"{name}"' for name in HEADER], *([f'"{2 * i}"', *row] for i, row in enumerate(ROWS))], " "),
        NAMED,
    ),
    "the same without quotes": (table([HEADER, *([i, *row] for i, row in enumerate(ROWS, 1))], "\t"), NAMED),
    "a row of units": (table([HEADER, ["years", "", "mg", ""], *ROWS]), NAMED),
    "a code block": (f"```csv\n{CLEAN}```\n", NAMED),
    "a minus sign and wide digits": (CLEAN.replace("-", "\u2212").replace("72", "\uff17\uff12"), NAMED),
    "an accountant's minus": (CLEAN.replace("-0.25", "(0.25)"), NAMED),
    "a minus behind": (CLEAN.replace("-0.25", "0.25-"), NAMED),
    "labels and clients typed in several ways": (
        CLEAN.replace("0.5,ill", "0.5,ILL\u00a0")
        .replace("35,north", "35,North")
        .replace("25,well", "25,well.", 1),
        NAMED,
    ),
    "a patient's number": (
        table([["PatientID", *HEADER], *([7**i, *row] for i, row in enumerate(ROWS))]),
        NAMED,
    ),
    "quoted notes": (
        table([[*HEADER, "notes"], *([*row, '"said ""no"",\nthen; left"'] for row in ROWS)]),
        {**NAMED, "ignore": "notes"},
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_trains_the_same_model_however_it_was_saved(tmp_path, reference, form):
    assert model_bytes(run_of(table_job(tmp_path, *SAVED[form]))) == reference


@pytest.mark.parametrize("path", ["d", "d/*.csv", ["d/south.csv", "d/north.csv"], "e/*/rows.csv"])
def test_a_file_for_each_client_trains_the_same_model(tmp_path, reference, path):
    files = {"d/README.txt": "Two sites.", "d/.hidden.csv": "?"}
    for site, order in [("north", [0, 2, 3]), ("south", [3, 2, 0])]:
        rows = [HEADER, *(row for row in ROWS if row[1] == site)]
        files[f"d/{site}.csv"] = files[f"e/{site}/rows.csv"] = table([row[i] for i in order] for row in rows)
    data = {"train": {"path": path, "label": "outcome"}, "features": ["age", "dose"]}
    run = run_of(job_on(tmp_path, files, data, local=SLOW))
    assert model_bytes(run) == reference
    assert described(run / "job.yaml")["sizes"] == {"north": 3, "south": 2}


def test_test_data_takes_its_columns_by_name_from_the_training_data(tmp_path):
    (tmp_path / "b.csv").write_text(table([*row[::-1], "x"] for row in [HEADER, *ROWS]))
    reordered = run_of(table_job(tmp_path, CLEAN, data={"test": "b.csv"}))
    same = run_of(table_job(tmp_path / "same", CLEAN, data={"test": "a.csv"}))
    assert summary(reordered)["test"] == summary(same)["test"]
    assert described(tmp_path / "job.yaml")["test_sizes"] == {"north": 3, "south": 2}


def test_data_shows_how_a_table_was_read(tmp_path):
    job = table_job(tmp_path, "Trial\n" + SEMICOLONS.replace("47", "?"), data={"missing": "median"})
    assert described(job)["train"] == {
        "format": "table",
        "files": 1,
        "features": ["age", "dose"],
        "label": ["outcome"],
        "client": "site",
        "delimiter": "semicolon",
        "decimal": "comma",
        "header": True,
        "title_rows": 1,
        "dropped_rows": 0,
        "filled": [1, 0],
        "fill_values": [59.5, 1.5],
    }
    shown = covey("data", job).stdout
    assert "semicolon as the delimiter, decimal commas, a header, 1 title row skipped" in shown
    assert "1 value filled: 1 in 'age' as 59.5" in shown


def test_guesses_and_likely_slips_are_warned_of(tmp_path):
    warnings = covey("data", table_job(tmp_path, CLEAN, {"client": "site"})).stderr
    assert "taking the last column, 'outcome', as the label" in warnings
    misspelt = CLEAN + table(ROWS * 2).replace("well", "wel", 1)
    assert "'wel' has only one training example" in covey("data", table_job(tmp_path, misspelt)).stderr


@pytest.mark.parametrize(
    ("ids", "order"), [(["10", "9.0", "9"], ["9", "10"]), (["10", "9", "09"], ["09", "10", "9"])]
)
def test_clients_are_numbers_only_if_all_are_written_as_numbers(tmp_path, ids, order):
    rows = [["a", "client", "y"], *([1, client, 0] for client in ids)]
    assert list(described(table_job(tmp_path, table(rows), {}))["sizes"]) == order


THOUSANDS = "a;client;label\n1.250;u;0\n2.500;u;1\n"


@pytest.mark.parametrize(("decimal", "mean"), [("point", 1.875), ("comma", 1875)])
def test_a_stated_decimal_mark_settles_the_doubt(tmp_path, decimal, mean):
    job = table_job(tmp_path, THOUSANDS, {"decimal": decimal}, {"standardize": "features"})
    assert described(job)["mean"] == [mean]


@pytest.mark.parametrize(("header", "examples"), [(True, 1), (False, 2)])
def test_a_stated_header_settles_the_doubt(tmp_path, header, examples):
    job = table_job(tmp_path, "0,1,2,3\n5,6,7,1\n", {"header": header, "client": 1})
    assert described(job)["examples"] == examples


REFUSED = {
    "thousands or fractions": (THOUSANDS, {}, "a.csv:2: '1.250' in column 'a' could be a fraction"),
    "two decimal marks": (SEMICOLONS.replace("0,5", "0.5"), NAMED, "a.csv:6: column 'dose' has '0.5'"),
    "a header of numbers": ("0,1,2,3\n5,6,7,1\n", {}, "a.csv:1: this row could be a header or data"),
    "a slip in the first row": ("1,x,0\n2,3,1\n4,5,0\n", {}, "a.csv:1: this row could be a header or data"),
    "unquoted decimal commas": (SEMICOLONS.replace(";", ","), NAMED, "a.csv:"),
    "a short row": (CLEAN + "Total,5\n", NAMED, "a.csv:7: the row has 2 cells, but the header has 4"),
    "an open quote": (CLEAN.replace("72", '"72'), NAMED, "a.csv:5: a quote opens here"),
    "text among numbers": (CLEAN.replace("35", "about 35"), NAMED, "a.csv:4: column 'age' has 'about 35'"),
    "text above numbers": (CLEAN.replace("61", "old"), NAMED, "a.csv:2: column 'age' has 'old'"),
    "a missing value": (CLEAN.replace("35", "NA"), NAMED, "a.csv:4: column 'age' has no value"),
    "a missing label": (CLEAN.replace("3,ill", "3,"), NAMED, "a.csv:5: column 'outcome' has no value"),
    "a huge value": (CLEAN.replace("35", "1e39"), NAMED, "too large for float32"),
    "a misspelt column": (CLEAN, {"label": "outcom"}, "did you mean 'outcome'?"),
    "a name with no header": (table(ROWS), NAMED, "it has 4 columns, and no header"),
    "one name twice": (CLEAN.replace("dose", "age"), NAMED, "columns 1 and 3 are both named 'age'"),
    "one column twice": (CLEAN, {"label": "site", "client": 2}, "column 'site' is given two uses"),
    "labels of two kinds": ("a,y\n1,0\n2,l\n", {}, "a.csv:3: column 'y' has the label 'l' after '0'"),
    "a negative label": ("a,y\n1,1\n\n2,-1\n", {}, "has the label -1 at FOLDER/a.csv:4"),
    "UTF-16 cut short": ("a,y\n1,0".encode("utf-16")[:-1], {}, "a.csv is not valid UTF-16 at byte 14"),
    "only a header": ("a,b,label\n", {}, "has no rows of data"),
    "nothing": ("\n", {}, "is empty"),
    "an endless row": (
        "1," * 10**6 + "1",
        {"delimiter": ","},
        "a.csv:1: the row has more than 1000000 cells",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_ambiguous_or_damaged_table_is_refused_with_the_place(tmp_path, name):
    content, keys, cause = REFUSED[name]
    assert cause in refusal("data", table_job(tmp_path, content, keys)).replace(str(tmp_path), "FOLDER")


@pytest.mark.parametrize(("rule", "filled"), [("mean", 56.5), ("median", 59.5), (-1, -1), ([9, 0], 9)])
def test_missing_values_are_filled_by_the_stated_rule(tmp_path, rule, filled):
    run = run_of(table_job(tmp_path, CLEAN.replace("47", "?"), data={"missing": rule}))
    assert model_bytes(run) == model_bytes(array_run(tmp_path / "b", np.where(X == 47, filled, X)))


def test_rows_with_a_missing_value_can_be_dropped(tmp_path, reference):
    job = table_job(tmp_path, CLEAN + "1,north,,ill\n2,,2,ill\n3,south,3,NaN\n", data={"missing": "drop"})
    assert described(job)["train"]["dropped_rows"] == 3
    assert model_bytes(run_of(job)) == reference


def test_features_are_standardised_by_the_training_data(tmp_path):
    job = table_job(tmp_path, CLEAN, data={"standardize": "features"})
    expected = weights(array_run(tmp_path / "b", (X - X.mean(0)) / X.std(0)))
    assert relative_error(weights(run_of(job))["fc.weight"], expected["fc.weight"]) < 1e-6


def test_a_runs_job_scores_new_data_without_the_training_data(tmp_path):
    (tmp_path / "b.csv").write_text("dose,age,outcome\n9,?,well\n7,20,well\n")
    data = {"test": "b.csv", "standardize": "features", "missing": "mean"}
    run = run_of(table_job(tmp_path, CLEAN, data=data))
    recorded = yaml.safe_load((run / "job.yaml").read_text())
    assert recorded["data"]["features"] == ["age", "dose"]
    assert recorded["data"]["missing"] == recorded["data"]["mean"] == pytest.approx(X.mean(0))
    covey("run", run / "job.yaml", "--out", run, "--resume")

    del recorded["data"]["train"]
    (tmp_path / "reuse.yaml").write_text(json.dumps(recorded))
    scored = covey("eval", tmp_path / "reuse.yaml", "--weights", run / "model.safetensors", "--json")
    assert json.loads(scored.stdout)["loss"] == summary(run)["test"]["loss"]


def test_positive_labels_make_two_classes(tmp_path, reference):
    graded = CLEAN.replace("ill", "0").replace("-0.25,well", "-0.25,2.0").replace("well", "4")
    assert model_bytes(run_of(table_job(tmp_path, graded, data={"positive": [1, 2, 3, 4]}))) == reference
    assert "none of the labels" in refusal("data", table_job(tmp_path, CLEAN, data={"positive": "sick"}))


def test_numbers_may_name_classes(tmp_path, reference):
    signs = CLEAN.replace("ill", "-1").replace("well", "1")
    assert model_bytes(run_of(table_job(tmp_path, signs, data={"classes": [-1, 1]}))) == reference


def test_the_hospitals_example_learns(tmp_path):
    covey("run", ROOT / "examples/hospitals.yaml", "--out", tmp_path / "run")
    assert summary(tmp_path / "run")["test"]["accuracy"] > 0.7


@pytest.mark.parametrize(
    ("content", "data", "warning"),
    [
        (CLEAN.replace("ill", "erhöht").encode("cp1252"), {}, "a.csv:2: the file is not in UTF-8"),
        (CLEAN + "?,north,1,ill\n", {"missing": "drop"}, "leaves out 1 of the 6 rows of data.train"),
        (
            table([HEADER, *[[1, "a", 1, i % 2] for i in range(20)], [20, "Total", 20, 10]]),
            {},
            "only 3 of the 11 classes",
        ),
    ],
    ids=["encoding", "dropped rows", "totals"],
)
def test_what_quietly_changes_the_data_is_warned_of(tmp_path, content, data, warning):
    assert warning in covey("data", table_job(tmp_path, content, data=data)).stderr


def test_yes_and_no_are_values(tmp_path):
    content = "No,site,smokes,outcome\n1,a,Yes,ill\n2,a,no,well\n"
    run = run_of(table_job(tmp_path, content, {**NAMED, "ignore": ["No"]}))
    expected = run_of(
        table_job(
            tmp_path / "numbers",
            content.replace("Yes", "1").replace("no,w", "0,w"),
            {**NAMED, "ignore": ["No"]},
        )
    )
    assert model_bytes(run) == model_bytes(expected)


@pytest.mark.parametrize(
    ("training", "held_out"),
    [
        (["train.csv"], ["Val.csv"]),
        (["a_train.csv", "b_train.csv"], ["a_test.csv"]),
        (["Training/a.csv"], ["testing/a.csv"]),
    ],
)
def test_a_folder_of_both_splits_is_not_trained_on_whole(tmp_path, training, held_out):
    files = {f"d/{name}": "x,label\n1,0\n2,1\n" for name in training} | {
        f"d/{name}": "x,label\n3,0\n" for name in held_out
    }
    partition = {"partition": {"clients": 1}} if training == ["train.csv"] else {}
    found = described(job_on(tmp_path, files, {"train": "d", "test": "d", **partition}))
    assert (found["examples"], found["test_examples"]) == (2 * len(training), 1)


@pytest.mark.parametrize(
    ("second", "data", "warning"),
    [
        (("b_test.csv", "x,label\n1,a\n"), {}, "b_test.csv, whose name suggests held-out data"),
        (("b.csv", "x,bmi,label\n1,2,a\n"), {}, "these are not used: bmi"),
        (("total.csv", "x,label\n3,a\n"), {}, "may be a spreadsheet's summary"),
        (("b.csv", "x,label\n1,a\n"), {"positive": ["a", "c"]}, "data.positive lists 'c'"),
    ],
)
def test_a_file_that_does_not_belong_is_warned_of(tmp_path, second, data, warning):
    files = {"a.csv": "x,label\n1,a\n2,b\n", second[0]: second[1]}
    assert warning in covey("data", job_on(tmp_path, files, {"train": "*.csv", **data})).stderr


def test_a_positive_label_counts_in_any_spelling(tmp_path, reference):
    job = table_job(tmp_path, CLEAN.replace("-0.25,well", "-0.25,Well"), data={"positive": ["well"]})
    assert model_bytes(run_of(job)) == reference


def test_a_class_named_by_a_number_is_matched_by_value(tmp_path):
    runs = [
        run_of(
            table_job(
                tmp_path / one, CLEAN.replace("ill", one).replace("well", zero), data={"classes": [1, 0]}
            )
        )
        for one, zero in (("1", "0"), ("1.0", "0.0"))
    ]
    assert model_bytes(runs[0]) == model_bytes(runs[1])


def test_the_test_table_is_read_as_the_training_table_is(tmp_path):
    data = {"train": {"path": "a.csv", "header": True}, "test": "a.csv", "partition": {"clients": 1}}
    found = described(job_on(tmp_path, {"a.csv": "2019,2020,2021\n1,2,0\n3,4,1\n"}, data))
    assert found["test_examples"] == found["examples"] == 2


@pytest.mark.parametrize(
    "content", ["5,,,,cat\n1,2,3,4,dog\n1,2,3,4,cat\n", "no,no,well\nyes,no,ill\nno,yes,ill\n"]
)
def test_a_first_row_of_data_is_not_taken_for_a_title_or_a_header(tmp_path, content):
    data = {"train": "a.csv", "missing": 0, "partition": {"clients": 1}}
    assert described(job_on(tmp_path, {"a.csv": content}, data))["examples"] == 3


@pytest.mark.parametrize(
    ("names", "clients"), [(["a_train", "a_test", "b"], 3), (["train", "test", "train_notes"], 1)]
)
def test_longer_names_choose_a_split_only_if_all_do(tmp_path, names, clients):
    files = {f"d/{name}.csv": "x,label\n1,0\n" for name in names}
    partition = {"partition": {"clients": 1}} if clients == 1 else {}
    assert described(job_on(tmp_path, files, {"train": "d", **partition}))["examples"] == clients
