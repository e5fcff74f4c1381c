"""A site's own privacy budget, which no job can loosen."""

import json
import math

import numpy as np
import pytest

from federations import NAMES
from harness import covey, metrics, summary, wait_until

DATA = {"synthetic": {"shape": [6], "classes": 2, "examples": 40, "test": 200}}
ALONE = {
    "rounds": 2,
    "clients": ["north"],
    "model": "logistic",
    "data": {"shape": [6], "classes": 2},
    "evaluate": {"every": 0},
}


def private(noise, batch=40):
    return {"privacy": {"unit": "example", "noise_multiplier": noise}, "local": {"batch": batch}}


def budgeted(epsilon):
    return lambda name: {"data": DATA, "privacy": {"epsilon": epsilon}}


def spent(federation, name="north"):
    return json.loads(covey("audit", "--identity", federation.folder / name, "--json").stdout)["budget"][
        "spent"
    ]


def gaussian_epsilon(*deviations):
    """Exactly, for mechanisms that each see every example (Balle and Wang, 2018), at a delta of 1e-5."""
    shift = math.sqrt(sum(deviation**-2 for deviation in deviations))
    low, high = 0.0, 100.0
    for _ in range(60):
        middle = (low + high) / 2
        tails = [math.erfc((middle / shift + sign * shift / 2) / math.sqrt(2)) / 2 for sign in (-1, 1)]
        low, high = (middle, high) if tails[0] - math.exp(middle) * tails[1] > 1e-5 else (low, middle)
    return high


def test_every_step_and_score_of_every_job_is_charged(federation):
    federation.train(ALONE | private(3), budgeted(8))
    assert gaussian_epsilon(3, 3) <= spent(federation) < 1.002 * gaussian_epsilon(3, 3)
    run = federation.train(
        ALONE | private(7), budgeted(8), out="second", evaluate={"every": 1, "metrics": ["auc"]}
    )[0]
    expected = gaussian_epsilon(3, 3, 7, 7, 5, 5)
    assert expected <= spent(federation) < 1.002 * expected
    assert {key for key, value in summary(run)["test"].items() if value is not None} == {
        "accuracy",
        "examples",
        "spread",
    }


def test_sampled_steps_are_charged_as_the_job_accounts_them(federation):
    run = federation.train(ALONE | private(1.2, batch=4), budgeted(8))[0]
    assert spent(federation) == pytest.approx(summary(run)["epsilon"], rel=0.003)


def test_a_score_has_the_noise_that_it_is_charged_for(federation):
    job = ALONE | private(1000) | {"rounds": 50, "evaluate": {"every": 1}}
    job["local"]["lr"] = 1e-30
    run = federation.train(job, budgeted(10))[0]
    assert np.std([200 * line["test"]["accuracy"] for line in metrics(run)]) == pytest.approx(4, rel=0.4)


def test_at_the_limit_the_site_stops_and_stays_stopped(federation):
    affordable = max(count for count in range(1, 30) if gaussian_epsilon(*[4] * count) <= 3)
    job = ALONE | private(4) | {"rounds": 50}
    server = federation.server(job)
    log = federation.site("north", budgeted(3)("north")).ends(2)
    assert "will stop at its budget" in log and f"the privacy budget is spent: round {affordable + 1}" in log
    assert "its privacy budget is spent" in server.ends(1)
    assert len(metrics(federation.run)) == affordable and spent(federation) <= 3
    federation.run = federation.folder / "another"
    federation.server(job)
    assert "the privacy budget is spent: round 1" in federation.site("north", budgeted(3)("north")).ends(2)


def test_the_others_go_on_without_a_site_whose_budget_is_spent(federation):
    names = [*NAMES, "west"]
    server = federation.server(ALONE | private(4), clients=names, rounds=6, round={"grace": "1s"})
    for name in names:
        federation.site(name, budgeted(1.5 if name == "east" else 50)(name))
    server.ends()
    assert [len(line["clients"]) for line in metrics(federation.run)] == [4, 4, 3, 3, 3, 3]
    assert all(line["masked"] for line in metrics(federation.run))


def test_a_round_that_is_asked_for_again_is_charged_again(federation):
    job = ALONE | private(20) | {"rounds": 10**6}
    server = federation.server(job)
    site = federation.site("north", budgeted(500)("north"))
    wait_until(
        lambda: (
            (federation.run / "metrics.jsonl").exists()
            and (federation.run / "metrics.jsonl").stat().st_size > 0
        )
    )
    site.kill()
    server.kill()
    charges = (federation.folder / "north/budget.jsonl").read_text().count("\n")
    assert charges >= (federation.run / "metrics.jsonl").read_text().count("\n")
    federation.train(ALONE | private(20), budgeted(500), out="again")
    assert spent(federation) == pytest.approx(gaussian_epsilon(*[20] * (charges + 2)), rel=0.003)


@pytest.mark.parametrize("keys", [{}, {"privacy": {"unit": "client"}}])
def test_a_job_without_dp_sgd_is_refused(federation, keys):
    server = federation.server(ALONE | keys)
    assert "trains only by DP-SGD" in federation.site("north", budgeted(8)("north")).ends(2)
    server.says("it has a privacy budget")


@pytest.mark.parametrize("model", ["logistic", "mlp"])
def test_a_model_that_overflows_on_one_patient_does_not_show_that_she_is_there(federation, model):
    x, y = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32), np.arange(40) % 2
    x[7] = 3e38
    np.savez(federation.folder / "own.npz", x=x, y=y)
    site = {"data": {"train": "own.npz", "test": "own.npz"}, "privacy": {"epsilon": 50}}
    job = ALONE | private(1) | {"model": model, "evaluate": {"every": 1}}
    run = federation.train(job, lambda name: site, data=job["data"] | {"std": 0.1})[0]
    assert [(line["dropped"], line["test"]["examples"]) for line in metrics(run)] == [({}, 40)] * 2


def test_a_program_is_refused(federation):
    site = federation.script() | {"privacy": {"epsilon": 8}}
    assert "cannot account for what a `trainer` program does" in federation.site("north", site).ends(2)


def test_a_damaged_ledger_is_not_taken_for_an_empty_one(federation):
    federation.train(ALONE | private(3), budgeted(8))
    ledger = federation.folder / "north/budget.jsonl"
    ledger.write_text(ledger.read_text().replace("uses", "u", 1))
    assert "budget.jsonl is damaged at line 1" in federation.site("north", budgeted(8)("north")).ends(2)


def test_a_lost_ledger_does_not_start_the_budget_again(federation):
    federation.train(ALONE | private(3), budgeted(8))
    (federation.folder / "north/budget.jsonl").unlink()
    assert "budget.jsonl is missing" in federation.site("north", budgeted(8)("north")).ends(2)
    assert "is missing" in covey("audit", "--identity", federation.folder / "north", status=2).stderr


def test_statistics_have_noise_and_are_charged(federation):
    federation.server(ALONE | private(100), rounds=10**6)
    federation.site("north", budgeted(8)("north"))
    found = json.loads(covey("stats", federation.address, "--identity", federation.ca, "--json").stdout)
    assert found["noised"] and found["overall"]["examples"] == 40 and "classes" not in found["overall"]
    assert {column["count"] for column in found["overall"]["columns"]} != {40}
    assert (federation.folder / "north/budget.jsonl").read_text().count("histograms") == 1
