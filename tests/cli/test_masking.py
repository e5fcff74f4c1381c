"""Masked rounds give the clear ones' model and scores, and the server learns only sums."""

import csv
import time

import numpy as np
import pytest

from fake_peers import FakeSite, refusal_of
from federations import NAMES, NATIVE_JOB, SCRIPT_JOB
from harness import covey, metrics, summary, wait_until, weights

FIVE = [*NAMES, "west", "harbour"]
CLEAR = {"allow": {"clear": "always"}}


def tables(folder, label):
    """For each site, with other numbers of rows."""
    random = np.random.default_rng(1)
    for name, rows in zip(NAMES, (90, 40, 25), strict=True):
        for part in ("train", "test"):
            x = random.normal(size=(rows, 4)).astype(np.float32)
            np.savez(folder / f"{name}-{part}.npz", x=x, y=label(x + random.normal(size=x.shape)))
    return lambda name: {"data": {"train": f"{name}-train.npz", "test": f"{name}-test.npz"}} | CLEAR


@pytest.mark.parametrize("algorithm", ["fedavg", "fednova", "scaffold", "feddyn", "ditto"])
def test_the_model_is_the_clear_ones_to_a_part_in_100000_of_the_update(federation, algorithm):
    site = tables(federation.folder, lambda x: x[:, :3].argmax(1))
    job = {
        **NATIVE_JOB,
        "rounds": 2,
        "model": "mlp",
        "data": {"shape": [4], "classes": 3},
        "algorithm": algorithm,
    }
    start = weights(federation.train(job, site, "start", local={"lr": 1e-30}, secure=False)[0])
    clear = federation.train(job, site, "clear", secure=False)[0]
    masked, logs = federation.train(job, site)
    assert "sees only their sums" in logs[0] and all("leave this site masked" in log for log in logs[1:])
    for name, found in weights(masked).items():
        update = np.linalg.norm(weights(clear)[name] - start[name])
        assert np.linalg.norm(found - weights(clear)[name]) < 1e-5 * update
    for line, expected in zip(metrics(masked), metrics(clear), strict=True):
        assert line["masked"] and "masked" not in expected
        assert (line["clients"], line["examples"]) == (NAMES, 155)
        assert line["train"] == pytest.approx(expected["train"], rel=1e-5)
        assert {
            task[key] for task in line["tasks"].values() for key in ("examples", "share", "norm", "loss")
        } == {None}


@pytest.mark.parametrize(
    ("keys", "label"),
    [
        (
            {"evaluate": {"metrics": ["auc", "f1", "balanced_accuracy", "confusion"], "holdout": 0.4}},
            lambda x: x[:, :3].argmax(1),
        ),
        (
            {"loss": "binary_cross_entropy", "evaluate": {"metrics": ["auc", "f1", "confusion"]}},
            lambda x: (x[:, 0] > 0) * 1,
        ),
        ({"loss": "mse", "evaluate": {"metrics": ["mae", "r2"]}}, lambda x: (x[:, 0] + 3).astype(np.float32)),
    ],
    ids=["classes", "binary", "numbers"],
)
def test_scores_are_summed_under_the_mask(federation, keys, label):
    site = tables(federation.folder, label)
    job = {**NATIVE_JOB, "data": {"shape": [4]} | ({} if "loss" in keys else {"classes": 3})} | keys
    clear = federation.train(job, site, "clear", secure=False)[0]
    silent = {"allow": {"own_scores": False}}
    masked = federation.train(job, lambda name: site(name) | (silent if name == "south" else {}))[0]
    for split in ("test", "validation") if "holdout" in keys["evaluate"] else ("test",):
        found, expected = summary(masked)[split], summary(clear)[split]
        assert found.pop("confusion", None) == expected.pop("confusion", None)
        assert (found.pop("spread")["clients"], expected.pop("spread")["clients"]) == (2, 3)
        assert found == pytest.approx(expected, rel=1e-4)
    rows, whole = (list(csv.DictReader((run / "clients.csv").open())) for run in (masked, clear))
    assert [(row["client"], row["test_examples"]) for row in rows] == [("north", ""), ("east", "")]
    assert float(rows[1]["test_loss"]) == pytest.approx(float(whole[1]["test_loss"]), rel=1e-5)


def test_a_scripts_metrics_and_integers_are_summed(federation):
    site = federation.script("""
        task.reply(update, examples=10**task.index,
                   metrics={"loss": 1e-9 * task.index, "each": [task.index, -1e30],
                            **({"rare": 5} if task.index else {"bad": float("nan")})})
        continue""")
    run = federation.train(SCRIPT_JOB, lambda name: site)[0]
    line = metrics(run)[-1]
    assert line["train"] == {
        "loss": pytest.approx(210e-9 / 111, rel=1e-12),
        "each": pytest.approx([210 / 111, -1e30]),
        "rare": 5,
        "examples": 111,
    }
    assert line["left_out"] == {"train": {"bad": "NaN or infinite"}}
    assert weights(run)["w"] == pytest.approx(3 * 321 / 111, rel=1e-12) and weights(run)["count"] == 3


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"clients": NAMES[:2]}, "as few as 2 sites (`clients`)"),
        ({"cohort": 2}, "as few as 2 sites (`cohort`)"),
        ({"round": {"quorum": 2}}, "as few as 2 sites (`round.quorum`)"),
        ({"server": {"aggregate": "median"}}, "`server.aggregate: median` must see each update"),
        ({"compress": {"bits": 8}}, "`compress`"),
        ({"round": {"buffer": 3}}, "`round.buffer`"),
    ],
)
def test_where_a_job_cannot_be_masked_everyone_says_why(federation, keys, reason):
    refused = federation.server(NATIVE_JOB | keys, secure=True, waits=False).ends(2)
    assert "secure: cannot be had" in refused and reason in refused
    assert all(reason in log for log in federation.train(NATIVE_JOB | keys)[1])


def test_a_site_that_cannot_mask_is_refused_and_nothing_falls_back(federation):
    federation.server(SCRIPT_JOB)
    assert "cannot mask its updates" in refusal_of(FakeSite(federation, federation.identity("north")).join)


def test_a_run_stops_rather_than_sum_two_sites(federation):
    site = federation.script('if task.index == 1 and task.round == 2: update["w"][0] = np.nan')
    server = federation.server(SCRIPT_JOB)
    for name in NAMES:
        federation.site(name, site)
    assert (
        "in round 2, only 2 sites can be in its masked sum, which needs 3 "
        "(client 'east': the update has a NaN" in server.ends(1)
    )
    assert list(weights(federation.run)["w"]) == [2] * 4


@pytest.mark.parametrize(
    ("fault", "sign"),
    [
        ('update["w"] += 1e6', "sent an update of norm about 2.1e+06"),
        ("task.reply(update, examples=10**6); continue", "claims about 1048576 examples"),
    ],
)
def test_a_faulty_site_names_itself(federation, fault, sign):
    site = federation.script(f"if task.index == 1 and task.round == 2: {fault}")
    server = federation.server(SCRIPT_JOB)
    for name in NAMES:
        federation.site(name, site)
    assert f"in round 2, client 'east' {sign}" in server.ends(1)
    assert list(weights(federation.run)["w"]) == [2] * 4


def test_a_site_that_is_gone_is_waited_for_once_and_a_fussy_one_is_left_out(federation):
    site = federation.script()
    server = federation.server(SCRIPT_JOB, rounds=6, clients=FIVE, round={"quorum": 4, "grace": "2s"})
    for name in FIVE[:4]:
        federation.site(name, site | {"allow": {"min_sites": 5 if name == "west" else 3}})
    server.ends()
    lines = metrics(federation.run)
    assert lines[0]["dropped"] == {
        "west": "joins no sum of fewer than 5 sites",
        "harbour": "is not connected",
    }
    assert lines[0]["seconds"] > 2 > sum(line["seconds"] for line in lines[1:])
    assert list(weights(federation.run)["w"]) == [12] * 4


def test_a_round_whose_signed_survivors_cannot_come_back_is_void(federation):
    site = federation.script("if task.round == 2 and not os.path.exists('again'): wait_for('go')")
    job = {**SCRIPT_JOB, "clients": FIVE[:4], "round": {"quorum": 3, "grace": "1s"}}
    server = federation.server(job)
    sites = [federation.site(name, site) for name in FIVE[:4]]
    wait_until(lambda: sum(task.endswith("train 2") for task in federation.tasks()) == 4)
    # It goes back to the checkpoint before round 1, whose survivors all four have signed.
    server.kill()
    sites[3].kill()
    (federation.folder / "go").touch()
    log = federation.server(job, "--resume").ends()
    assert "round 1 leaves the model as it was" in log and "void: 1 of them" in log
    assert summary(federation.run)["void_rounds"] == 1
    assert "1 void round" in (federation.run / "report.html").read_text()
    first, *rest = metrics(federation.run)
    assert first["clients"] == [] and "without west" in first["void"]
    assert [line["clients"] for line in rest] == [NAMES] * 2
    assert list(weights(federation.run)["w"]) == [4] * 4


def test_a_run_is_not_resumed_in_the_clear_unless_the_job_says_so(federation):
    federation.train(NATIVE_JOB)
    refused = federation.server(NATIVE_JOB, "--resume", rounds=4, round={"quorum": 2}, waits=False).ends(2)
    assert "the run's updates have been masked, and now could not be" in refused
    federation.server(NATIVE_JOB, "--resume", rounds=4, secure=False).says("updates are not masked")


def test_training_outlasts_a_servers_restart(federation):
    site = federation.script("if task.round == 1: wait_for('go')")
    server = federation.server(SCRIPT_JOB)
    sites = [federation.site(name, site) for name in NAMES]
    wait_until(lambda: len(federation.tasks()) == 3 and (federation.run / "model.safetensors").exists())
    server.kill()
    server = federation.server(SCRIPT_JOB, "--resume")
    wait_until(lambda: server.log.count("is ready") == 3)
    # Longer than a site goes on with a task that is no longer wanted.
    time.sleep(4)
    (federation.folder / "go").touch()
    server.ends()
    assert len(federation.tasks()) == 9 and not any("gave up" in member.ends() for member in sites)


def test_a_sampled_round_that_a_revoked_site_leaves_short_is_void(federation):
    federation.identity("west")
    covey("ca", "revoke", federation.ca, "west")
    server = federation.server(SCRIPT_JOB, clients=FIVE[:4], cohort=3, rounds=12, round={"grace": "100ms"})
    for name in NAMES:
        federation.site(name, federation.script())
    server.ends()
    assert {("void" in line, tuple(line["clients"])) for line in metrics(federation.run)} == {
        (True, ()),
        (False, tuple(NAMES)),
    }


def test_a_swarm_masks_and_gives_the_servers_bytes(swarm):
    job = {
        **NATIVE_JOB,
        "name": "trial",
        "clients": FIVE[:4],
        "evaluate": {"every": 2},
        "round": {"quorum": 3},
    }
    swarm.train(job)
    for peer in [swarm.peer(name, job) for name in FIVE[:4]]:
        assert "leave this site masked" in peer.ends()
    assert all(line["masked"] and line["clients"] == FIVE[:4] for line in swarm.agreed_log(FIVE[:4]))
    assert (swarm.out("east") / "model.safetensors").read_bytes() == (
        swarm.run / "model.safetensors"
    ).read_bytes()


def test_under_privacy_sites_clip_and_a_small_draw_has_noise_alone(federation):
    size, rounds = 20000, 24
    site = federation.script("update.pop('count')", size=size)
    source = federation.folder / "train.py"
    source.write_text(
        source.read_text().replace(', "count": np.array(0)', "").replace('task.weights["count"] + 1', "0")
    )
    privacy = {"clip": 2, "noise_multiplier": 0.05}
    run = federation.train(
        SCRIPT_JOB, lambda name: site, clients=FIVE, cohort=3, rounds=rounds, privacy=privacy
    )[0]
    drawn = np.bincount([int(task.split()[-1]) for task in federation.tasks()], minlength=rounds + 1)[1:]
    assert set(drawn) <= {0, 3, 4, 5} and 0 in drawn
    found = weights(run)["w"]
    assert found.mean() == pytest.approx(drawn.sum() * 2 / np.sqrt(size) / 3, abs=0.006)
    assert found.std() == pytest.approx(0.1 * np.sqrt(rounds) / 3, rel=0.025)
    assert all(set(line) == {"round", "seconds", "masked", "train", "epsilon"} for line in metrics(run))


def test_the_accountant_allows_for_rounds_that_draw_too_few(federation):
    job = {**NATIVE_JOB, "clients": FIVE, "cohort": 3, "rounds": 5, "evaluate": {"every": 0}}
    target = {"privacy": {"epsilon": 6}}
    clear = summary(federation.train(job | target, out="clear", secure=False)[0])
    federation.run = federation.folder / "clear"
    assert "sized for clear rounds" in federation.server(job | target, "--resume", waits=False).ends(2)
    masked = summary(federation.train(job | target)[0])
    assert 5.99 < masked["epsilon"] <= 6
    assert 1.5 < masked["privacy"]["noise_multiplier"] / clear["privacy"]["noise_multiplier"] < 3
