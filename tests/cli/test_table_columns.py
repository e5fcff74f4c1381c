"""Categories, flags, dates and row numbers in a table give the inputs that NumPy code would make of them."""

import gzip
from datetime import datetime, timedelta

import numpy as np
import pytest
import yaml

from data_files import described, job_on, npz, run_of, table
from harness import assert_same_model, covey, model_bytes, refusal, summary

ROWS = 12
LABELS = [i * 5 % 3 % 2 for i in range(ROWS)]
DOSES = [i * 7 % 5 / 2 for i in range(ROWS)]
WARDS = [["icu", "day", "None"][i % 3] for i in range(ROWS)]
DAYS = [datetime(2023, 12, 25) + timedelta(days=9 * i) for i in range(ROWS)]
ONE_CLIENT = {"partition": {"clients": 1}}
SLOW = {"lr": 0.001, "batch": 4}


def with_column(values, name="extra"):
    return table([[name, "dose", "label"], *zip(values, DOSES, LABELS, strict=True)])


def job_with(folder, values, name="extra", keys=None, **data):
    data = {"train": {"path": "a.csv", **(keys or {})}, **ONE_CLIENT, **data}
    return job_on(folder, {"a.csv": with_column(values, name)}, data, local=SLOW)


def run_on_arrays(folder, *columns):
    arrays = npz(x=np.column_stack([*columns, DOSES]).astype(float), y=LABELS)
    return run_of(job_on(folder / "arrays", {"a": arrays}, {"train": "a", **ONE_CLIENT}, local=SLOW))


def one_hot(values, names):
    return [[value == name for value in values] for name in names]


def test_text_becomes_one_input_for_each_value(tmp_path):
    run = run_of(job_with(tmp_path, ["ICU\u00a0", *WARDS[1:]]))
    assert model_bytes(run) == model_bytes(run_on_arrays(tmp_path, *one_hot(WARDS, ["None", "day", "icu"])))
    recorded = yaml.safe_load((run / "job.yaml").read_text())
    assert recorded["data"]["categories"] == {"extra": ["None", "day", "icu"]}


def test_stated_categories_keep_their_order_and_may_be_numbers(tmp_path):
    stages = [["1", "2a", "3"][i % 3] for i in range(ROWS)]
    assert "column 'extra' has '2a'" in refusal("data", job_with(tmp_path, stages))
    order = ["3", "4", "2a", "1"]
    run = run_of(job_with(tmp_path, stages, categories={"extra": order}))
    assert model_bytes(run) == model_bytes(run_on_arrays(tmp_path, *one_hot(stages, order)))
    assert "not among its categories" in refusal(
        "data", job_with(tmp_path, stages, categories={"extra": [1, 3]})
    )
    assert "not an input column" in refusal("data", job_with(tmp_path, stages, categories={"other": [1]}))


def test_a_missing_or_new_category_is_none_of_them(tmp_path):
    (tmp_path / "b.csv").write_text(with_column(["moon", *WARDS[1:]]))
    job = job_with(tmp_path, ["", *WARDS[1:]], test="b.csv", missing="mean")
    assert "moon" in covey("data", job).stderr
    run = run_of(job)
    columns = one_hot(["", *WARDS[1:]], ["None", "day", "icu"])
    assert model_bytes(run) == model_bytes(run_on_arrays(tmp_path, *columns))
    assert (
        summary(run)["test"]
        == summary(run_of(job_with(tmp_path / "same", ["", *WARDS[1:]], test="a.csv", missing=0)))["test"]
    )


@pytest.mark.parametrize("absent", ["None", "-", "<NA>", "#DIV/0!", "."])
@pytest.mark.parametrize("present", [["Y", "n"], ["1", "0"]])
def test_flags_and_the_ways_to_write_no_value(tmp_path, present, absent):
    values = [absent, *(present[i % 2] for i in range(1, ROWS))]
    assert "a.csv:2: column 'extra' has no value" in refusal("data", job_with(tmp_path, values))
    run = run_of(job_with(tmp_path, values, missing=7))
    assert model_bytes(run) == model_bytes(run_on_arrays(tmp_path, [7, *(1 - i % 2 for i in range(1, ROWS))]))


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%Y/%m/%d",
        "%d %b %Y",
        '"%B %d, %Y"',
        "%Y-%m-%dT01:00:00.000+01:00",
    ],
)
def test_a_date_is_years_since_2000_however_it_is_written(tmp_path, form):
    years = [(day - datetime(2000, 1, 1)).days / 365.2425 for day in DAYS]
    run = run_of(job_with(tmp_path, [day.strftime(form) for day in DAYS]))
    assert_same_model(run, run_on_arrays(tmp_path, years), 1e-6)


def test_dates_that_could_be_read_in_two_ways_need_their_order(tmp_path):
    values = [f"01/{1 + i:02}/2024" for i in range(ROWS)]
    assert "a.csv:3: column 'extra' has '01/02/2024', and no date shows" in refusal(
        "data", job_with(tmp_path, values)
    )

    def mean(order):
        return described(job_with(tmp_path, values, keys={"dates": order}, standardize="features"))["mean"][0]

    assert (mean("month_first"), mean("day_first")) == pytest.approx((24.015, 24.457), abs=2e-3)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([f"13/01/{50 + i}" for i in range(ROWS)], "a year of four digits"),
        (["2024-02-28"] * 11 + ["2024-02-30"], "a.csv:13: column 'extra' has '2024-02-30'"),
        (["1", "2", "2-"] * 4, "has '2-'"),
        (["5", "10", "N"] * 4, "has 'N'"),
        ([f"{i % 4} kg" for i in range(ROWS)], "has '0 kg', expected a finite number"),
        ([f"Mr {chr(97 + i) * 3}" for i in range(ROWS)], "12 different values: too many for categories"),
    ],
)
def test_text_that_is_no_category_is_refused(tmp_path, values, cause):
    assert cause in refusal("data", job_with(tmp_path, values))


def test_thousands_need_no_key_where_a_number_shows_them(tmp_path):
    values = [1234.5 + 1000 * (i % 3) for i in range(ROWS)]
    for written in ('"{:,}"', "{:_}"):
        cells = [written.format(value).replace("_", "\u202f") for value in values]
        assert described(job_with(tmp_path, cells, standardize="features"))["mean"][0] == 2234.5


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", range(1, ROWS + 1)),
        ("extra", [i * 5 % ROWS for i in range(ROWS)]),
        ("patient_id", [f"P{i}" for i in range(ROWS)]),
    ],
)
def test_row_numbers_are_no_input_unless_listed(tmp_path, name, values):
    job = job_with(tmp_path, values, name, test="a.csv")
    assert f"leaving out {name}" in covey("data", job).stderr
    run = run_of(job)
    assert model_bytes(run) == model_bytes(run_on_arrays(tmp_path))
    assert described(run / "job.yaml")["shape"] == [1]
    if name != "patient_id":
        assert described(job_with(tmp_path, values, name, features=[name, "dose"]))["shape"] == [2]


@pytest.mark.parametrize(
    ("name", "values"), [("year", range(1990, 1990 + ROWS)), ("NO", [i * 37 % 101 for i in range(ROWS)])]
)
def test_measurements_that_resemble_row_numbers_stay(tmp_path, name, values):
    assert described(job_with(tmp_path, values, name))["shape"] == [2]


def test_genotypes_are_not_merged_by_their_case(tmp_path):
    values = ["AA", "Aa", "aa"] * 4
    assert "'AA' and 'Aa', which differ only in letter case" in refusal("data", job_with(tmp_path, values))
    run = run_of(job_with(tmp_path, values, categories={"extra": values[:3]}))
    assert model_bytes(run) == model_bytes(run_on_arrays(tmp_path, *one_hot(values, values[:3])))


def test_none_means_the_same_in_every_file(tmp_path):
    files = {"d/a.csv": with_column(["None"] * ROWS), "d/b.csv": with_column(WARDS)}
    assert "only 'None' in an earlier file" in refusal(
        "data", job_on(tmp_path, files, {"train": "d", "missing": "drop"})
    )


def test_a_measurement_is_no_label(tmp_path):
    files = {"a.csv": table([["dose", "price"], *((dose, 6500 * i) for i, dose in enumerate(DOSES))])}
    data = {"train": "a.csv", **ONE_CLIENT}
    assert "71501 classes for 12 examples" in refusal("data", job_on(tmp_path, files, data))
    assert described(job_on(tmp_path, files, data, loss="mse"))["targets"] == 1


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ("Y y N n Y N", ["N", "Y"]),
        ("None mild - None", ["-", "None", "mild"]),
        ("a b c d e f g A", list("Aabcdefg")),
    ],
)
def test_spellings_of_a_label_are_one_class_but_for_an_alphabet(tmp_path, labels, names):
    files = {"a.csv": table([["dose", "label"], *((0.5, label) for label in labels.split())])}
    assert described(job_on(tmp_path, files, {"train": "a.csv", **ONE_CLIENT}))["class_names"] == names


def test_a_table_of_words_with_no_header_loses_no_row(tmp_path):
    files = {"a.data": "red,big,good\nblue,big,bad\nred,small,good\nblue,small,bad\n"}
    found = described(job_on(tmp_path, files, {"train": "a.data", **ONE_CLIENT}))
    assert (found["examples"], found["shape"]) == (4, [4])


def test_no_table_of_a_folder_is_skipped_unnamed(tmp_path):
    content = with_column(DOSES)
    files = {f"d/{name}": content for name in ("a.csv", "b.CSV", "c.txt", "old/f.csv")}
    files |= {
        "d/d.csv.gz": gzip.compress(content.encode()),
        "d/README.txt": content,
        "d/todo.txt": "Ask Ann, or Bob.",
    }
    job = job_on(tmp_path, files, {"train": "d"})
    assert list(described(job)["sizes"]) == ["a", "b", "c", "d"]
    assert "skipped todo.txt, old," in covey("data", job).stderr
    (tmp_path / "d/e.ods").write_bytes(b"PK\3\4")
    assert "cannot read with the rest: e.ods" in refusal("data", job)


def test_a_run_on_many_columns_takes_its_own_job(tmp_path):
    columns = 26000
    rows = [[f"gene_{i}" for i in range(columns)], *np.random.default_rng(0).random((4, columns)).round(3)]
    files = {"a.csv": table([*row, label] for row, label in zip(rows, ["label", 0, 1, 0, 1], strict=True))}
    run = run_of(
        job_on(
            tmp_path, files, {"train": "a.csv", "standardize": "features", "missing": "mean", **ONE_CLIENT}
        )
    )
    covey("run", run / "job.yaml", "--resume", "--set", "rounds=4")
    assert summary(run)["rounds"] == 4
