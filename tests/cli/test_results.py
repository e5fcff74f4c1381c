"""Validation, the best model, early stopping, `export`, `predict`, and comparing algorithms."""

import csv
import io
import json
from xml.etree import ElementTree

import numpy as np
import pytest

from harness import ROOT, covey, metrics, model_bytes, refusal, summary, untimed_metrics, weights, write_job

HOSPITALS = ROOT / "examples/hospitals"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def noisy_job(folder, **keys):
    """A model that soon learns its clients' noise."""
    random = np.random.RandomState(0)
    x = random.randn(240, 20).astype(np.float32)
    y = (x[:, 0] + random.randn(240) > 0).astype(int)
    names = np.array(["=cmd()", "b,c", "d", "e"])[np.arange(240) % 4]
    np.savez(folder / "train.npz", x=x[:160], y=y[:160], client=names[:160])
    np.savez(folder / "test.npz", x=x[160:], y=y[160:], client=names[160:])
    job = {
        "rounds": 60,
        "model": "mlp",
        "data": {"train": "train.npz", "test": "test.npz"},
        "local": {"batch": 8},
    }
    return write_job(folder, job, **keys)


@pytest.mark.parametrize("personal", [[], ["fc3.*"]])
def test_the_best_model_by_validation_is_kept_and_the_run_stops_early(tmp_path, personal):
    job = noisy_job(
        tmp_path, personal=personal, evaluate={"every": 2, "holdout": 0.25, "best": "Loss", "patience": 3}
    )
    said = covey("run", job, "--out", tmp_path / "run").stdout
    log, told = metrics(tmp_path / "run"), summary(tmp_path / "run")
    best = min((line for line in log if "validation" in line), key=lambda line: line["validation"]["loss"])
    assert 2 < best["round"] == told["best"]["round"] == len(log) - 6
    assert told["best"]["test"]["loss"] == best["test"]["loss"] and "its test scores" in said
    assert told["stopped_early"] and "stopped after 3 evaluations with no gain" in said
    assert (log[0]["examples"], best["validation"]["examples"]) == (120, 40)

    covey("run", job, "--out", tmp_path / "then", "--set", f"rounds={best['round']}")
    assert (tmp_path / "run/best.safetensors").read_bytes() == (
        tmp_path / "then/model.safetensors"
    ).read_bytes()
    own = ["--client", "d"] if personal else []
    covey("export", tmp_path / "run", "--best", *own, "--out", tmp_path / "a.safetensors")
    covey("export", tmp_path / "then", *own, "--out", tmp_path / "b.safetensors")
    assert (tmp_path / "a.safetensors").read_bytes() == (tmp_path / "b.safetensors").read_bytes()

    for rounds in (best["round"] + 2, 60):
        covey("run", job, "--out", tmp_path / "then", "--resume", "--set", f"rounds={rounds}")
    assert untimed_metrics(tmp_path / "then") == untimed_metrics(tmp_path / "run")
    assert "evaluate.holdout was 0.25" in refusal(
        "run", job, "--out", tmp_path / "run", "--resume", "--set", "evaluate.holdout=0.5"
    )


def test_a_resumed_run_that_now_asks_for_the_best_model_keeps_one(tmp_path):
    job = noisy_job(tmp_path, evaluate={"every": 2, "patience": 100}, rounds=30)
    covey("run", job, "--out", tmp_path / "run")
    covey(
        "run", job, "--out", tmp_path / "run", "--resume", "--set", "rounds=32", "--set", "evaluate.best=loss"
    )
    assert summary(tmp_path / "run")["best"]["round"] >= 30 and (tmp_path / "run/best.safetensors").exists()


def test_a_test_client_that_never_trains_is_scored_by_a_trained_model(tmp_path):
    x = np.random.RandomState(0).randn(400, 4).astype(np.float32)
    y = (x[:, 0] > 0).astype(int)
    np.savez(tmp_path / "train.npz", x=x[:200], y=y[:200], client=np.array(["a", "b"] * 100))
    np.savez(
        tmp_path / "test.npz",
        x=x[200:300].repeat(2, 0),
        y=y[200:300].repeat(2),
        client=np.array(["a", "new"] * 100),
    )
    job = {"rounds": 10, "model": "logistic", "data": {"train": "train.npz", "test": "test.npz"}}
    covey("run", write_job(tmp_path, job, algorithm="alone"), "--out", tmp_path / "run")
    rows = {row["client"]: row for row in rows_of((tmp_path / "run/clients.csv").read_text())}
    assert rows["new"]["test_loss"] == rows["a"]["test_loss"] != ""


def test_a_test_client_in_another_spelling_has_its_own_model(tmp_path):
    table = (HOSPITALS / "test.csv").read_text()
    (tmp_path / "shouted.csv").write_text(table.replace("north", "NORTH "))
    assert "north" in table
    scores = []
    for file in (HOSPITALS / "test.csv", tmp_path / "shouted.csv"):
        flags = ("--set", "algorithm=alone", "--set", f"data.test.path={file}", "--out", tmp_path / file.stem)
        assert "do not train" not in covey("run", ROOT / "examples/hospitals.yaml", *flags).stderr
        scores.append(summary(tmp_path / file.stem)["test"]["loss"])
        assert "NORTH" not in (tmp_path / file.stem / "clients.csv").read_text()
    assert scores[0] == pytest.approx(scores[1], rel=1e-6)
    weights = ("--weights", tmp_path / "test/model.safetensors")
    assert "only as they started" in refusal("eval", ROOT / "examples/hospitals.yaml", *weights)


def test_a_sweep_keeps_the_jobs_parameters_and_a_reference_ignores_the_server(tmp_path):
    keys = {"rounds": 2, "algorithm": {"name": "ditto", "pull": 1}}
    job = noisy_job(
        tmp_path, **keys, server={"optimizer": "adam", "lr": 0.001}, local={"batch": 8, "prox": 5}
    )
    covey("run", job, "--sweep", "algorithm=ditto,pooled", "--out", tmp_path / "study")
    assert "pull: 1\n" in (tmp_path / "study/algorithm=ditto/job.yaml").read_text()
    covey("run", noisy_job(tmp_path, rounds=2, algorithm="pooled"), "--out", tmp_path / "plain")
    assert summary(tmp_path / "study/algorithm=pooled")["test"] == summary(tmp_path / "plain")["test"]
    assert "write a share" in refusal("report", tmp_path / "study", "--target", "80")


def test_the_example_of_private_patients_learns_within_its_epsilon(tmp_path):
    covey("run", ROOT / "examples/private-patients.yaml", "--out", tmp_path / "run")
    assert summary(tmp_path / "run")["epsilon"] <= 4 and summary(tmp_path / "run")["test"]["auc"] > 0.7


def test_clients_are_listed_as_text_and_bytes_are_counted(tmp_path):
    job = noisy_job(
        tmp_path, rounds=2, cohort=3, algorithm="scaffold", personal=["fc3.*"], evaluate={"holdout": 0.25}
    )
    covey("run", job, "--out", tmp_path / "run")
    rows = rows_of((tmp_path / "run/clients.csv").read_text())
    assert [(row["client"], row["test_examples"], row["validation_examples"]) for row in rows][:2] == [
        ("'=cmd()", "20", "10"),
        ("b,c", "20", "10"),
    ]
    shared = sum(
        each.nbytes for name, each in weights(tmp_path / "run").items() if not name.startswith("fc3")
    )
    assert [(line["bytes_up"], line["bytes_down"]) for line in metrics(tmp_path / "run")][1] == (
        3 * shared,
        6 * shared,
    )

    assert "choose one with --client" in refusal(
        "export", tmp_path / "run", "--out", tmp_path / "x.safetensors"
    )
    assert "has no client 'z'" in refusal("predict", tmp_path / "run", tmp_path / "test.npz", "--client", "z")
    assert "the run's own file" in refusal(
        "export", tmp_path / "run", "--client", "d", "--out", tmp_path / "run/model.safetensors"
    )
    assert "only as they started" in refusal("eval", job, "--weights", tmp_path / "run/model.safetensors")
    test, predicted = (
        np.load(tmp_path / "test.npz"),
        rows_of(covey("predict", tmp_path / "run", tmp_path / "test.npz", "--client", "d").stdout),
    )
    hits = np.array([int(row["prediction"]) for row in predicted]) == test["y"]
    assert hits[test["client"] == "d"].mean() == float(rows[2]["test_accuracy"])


def test_predictions_take_the_runs_columns_scaling_and_names_and_need_no_other_data(tmp_path):
    (tmp_path / "train").mkdir()
    for file in (HOSPITALS / "train").iterdir():
        (tmp_path / "train" / file.name).write_bytes(file.read_bytes())
    covey(
        "run",
        ROOT / "examples/hospitals.yaml",
        "--set",
        f"data.train.path={tmp_path}/train",
        "--out",
        tmp_path / "run",
    )
    (tmp_path / "train").rename(tmp_path / "gone")
    given = rows_of((HOSPITALS / "test.csv").read_text())
    predicted = rows_of(covey("predict", tmp_path / "run", HOSPITALS / "test.csv").stdout)
    hits = [row["diagnosis"] == found["prediction"] for row, found in zip(given, predicted, strict=True)]
    assert np.mean(hits) == summary(tmp_path / "run")["test"]["accuracy"]
    assert predicted[1]["source"].endswith("test.csv:3")

    names = [name for name in reversed(given[0]) if name != "diagnosis"]
    lines = [
        "New patients",
        ";".join(names).upper(),
        *(";".join(row[name].replace(".", ",") for name in names) for row in given[:40]),
    ]
    (tmp_path / "new.csv").write_text("\r\n".join(lines))
    covey("predict", tmp_path / "run", tmp_path / "new.csv", "--out", tmp_path / "new.npz")
    arrays = np.load(tmp_path / "new.npz")
    assert arrays["classes"][arrays["predictions"]].tolist() == [row["prediction"] for row in predicted[:40]]
    expected = [[float(row[f"probability_{name}"]) for name in arrays["classes"]] for row in predicted[:40]]
    assert arrays["probabilities"] == pytest.approx(np.array(expected), abs=1e-6)
    assert "is the data itself" in refusal(
        "predict", tmp_path / "run", tmp_path / "new.csv", "--out", tmp_path / "new.csv"
    )


def test_a_table_without_a_header_is_predicted_with_or_without_its_labels(tmp_path):
    table = np.random.RandomState(0).randn(30, 4).round(3)
    np.savetxt(tmp_path / "all.csv", table, delimiter=",", fmt="%g")
    np.savetxt(tmp_path / "new.csv", table[:, :3], delimiter=",", fmt="%g")
    job = {
        "rounds": 2,
        "model": "logistic",
        "loss": "mse",
        "data": {"train": "all.csv", "partition": {"clients": 2}},
    }
    covey("run", write_job(tmp_path, job), "--out", tmp_path / "run")
    model = weights(tmp_path / "run")
    for name in ("all.csv", "new.csv"):
        found = [
            float(row["prediction"])
            for row in rows_of(covey("predict", tmp_path / "run", tmp_path / name).stdout)
        ]
        assert found == pytest.approx(table[:, :3] @ model["fc.weight"][0] + model["fc.bias"], abs=1e-5)


def test_the_references_are_each_client_alone_and_all_the_data_as_one(tmp_path):
    job = noisy_job(tmp_path, rounds=3, local={"batch": 8, "shuffle": False})
    covey("run", job, "--out", tmp_path / "sweep", "--sweep", "algorithm=alone,pooled")
    covey(
        "export",
        tmp_path / "sweep/algorithm=alone",
        "--client",
        "d",
        "--out",
        tmp_path / "own/model.safetensors",
    )
    train = dict(np.load(tmp_path / "train.npz"))
    for rows, found in ((train["client"] == "d", "own"), (slice(None), "sweep/algorithm=pooled")):
        np.savez(tmp_path / "train.npz", x=train["x"][rows], y=train["y"][rows], client=0 * train["y"][rows])
        covey("run", job, "--out", tmp_path / found / "one")
        for name, expected in weights(tmp_path / found / "one").items():
            assert weights(tmp_path / found)[name] == pytest.approx(expected, abs=1e-5)
    assert metrics(tmp_path / "sweep/algorithm=alone")[0]["bytes_up"] == 0


def test_a_sweep_over_algorithms_and_seeds_is_one_study(tmp_path):
    job = noisy_job(tmp_path, rounds=6, cohort=2, evaluate={"every": 1, "metrics": ["auc"]})
    sweep, files = tmp_path / "sweep", tmp_path / "sweep/report-files"
    covey(
        "run",
        job,
        "--out",
        sweep,
        "--sweep",
        "algorithm=fedavg,scaffold,alone,pooled",
        "--sweep",
        "seed=0,1,2",
    )
    assert {row["metric"] for row in rows_of((files / "scores.csv").read_text())} == {"test/auc"}
    covey("report", sweep, "--metric", "accuracy", "--target", "0.55")
    table = {row["setting"]: row for row in rows_of((files / "scores.csv").read_text())}
    assert set(table) == {"fedavg", "scaffold", "alone", "pooled"}

    runs = [sweep / f"algorithm=scaffold,seed={seed}" for seed in range(3)]
    curves = np.array([[line["test"]["accuracy"] for line in metrics(run)] for run in runs])
    reached = [int(np.argmax(curve >= 0.55)) + 1 for curve in curves if curve.max() >= 0.55]
    sent = np.cumsum([line["bytes_up"] + line["bytes_down"] for line in metrics(runs[0])])
    worst = [
        min(float(row["test_accuracy"]) for row in rows_of((run / "clients.csv").read_text())) for run in runs
    ]
    expected = {
        "test/accuracy": curves[:, -1].mean(),
        "test/accuracy std": curves[:, -1].std(ddof=1),
        "worst client": np.mean(worst),
        "reached": len(reached),
        "rounds to target": np.mean(reached),
        "bytes to target": sent[np.array(reached) - 1].mean(),
    }
    assert {name: float(table["scaffold"][name]) for name in expected} == pytest.approx(expected)
    points = [
        row
        for row in rows_of((files / "curves.csv").read_text())
        if (row["setting"], row["score"]) == ("scaffold", "test/accuracy")
    ]
    assert np.array(
        [[float(row[part]) for row in points] for part in ("mean", "least", "greatest")]
    ) == pytest.approx(np.array([curves.mean(0), curves.min(0), curves.max(0)]))
    figure = ElementTree.parse(files / "test-accuracy.svg")
    assert (
        len(figure.findall(".//{*}polygon")) == len(figure.findall(".//{*}polyline[@stroke-dasharray]")) == 2
    )
    assert "no run has the score 'r2'" in refusal("report", sweep, "--metric", "r2")
    assert (
        json.loads(covey("eval", job, "--weights", runs[0] / "model.safetensors", "--json").stdout)["auc"]
        == summary(runs[0])["test"]["auc"]
    )
    assert model_bytes(runs[0]) != model_bytes(runs[1])


@pytest.mark.parametrize(
    ("evaluate", "cause"),
    [
        ({"metrics": ["AUROC"]}, "there is no metric 'AUROC'"),
        ({"metrics": ["r2"]}, "r2 is for numbers"),
        ({"best": "confusion"}, "one number"),
        ({"best": "auc"}, "nothing to score"),
        ({"finetune": 1}, "set evaluate.holdout"),
        ({"holdout": 0.01}, "is none"),
        ({"patience": 2, "every": 0}, "evaluate.every is 0"),
    ],
)
def test_what_cannot_be_scored_is_refused(tmp_path, evaluate, cause):
    job = noisy_job(tmp_path, data={"train": "train.npz"}, evaluate=evaluate)
    assert cause in refusal("run", job, "--out", tmp_path / "run")
