"""Sites that are late, slow, broken or gone, and a server that dies."""

import os
import random
import signal
import sys
import time

import pytest

from federations import NAMES, NATIVE_JOB, SCRIPT_JOB
from harness import metrics, model_bytes, summary, wait_until, weights
from relays import Relay


def rounds_done(federation):
    log = federation.run / "metrics.jsonl"
    return log.read_text().count("\n") if log.exists() else 0


@pytest.mark.parametrize("seed", map(int, os.environ.get("COVEY_FAULT_SEEDS", "1").split()))
def test_kills_and_cuts_at_random_moments_leave_the_undisturbed_model(federation, seed):
    job = {**NATIVE_JOB, "rounds": 60, "model": "mlp", "server": {"momentum": 0.5}, "round": {"grace": "5s"}}
    server = federation.server(job)
    sites = [federation.site(name) for name in NAMES]
    for member in (server, *sites):
        member.ends()
    calm, federation.run = federation.run, federation.folder / "disturbed"

    chance, links = random.Random(seed), random.Random(seed)
    # The model is 170 kB, so most cuts fall within a transfer.
    with Relay(federation.port, lambda: links.uniform(1e3, 6e6)) as relay:
        federation.address = f"localhost:{relay.port}"
        server = federation.server(job)
        sites = {name: federation.site(name) for name in NAMES}
        victims = ["server", "server", "stop", *NAMES, *NAMES]
        chance.shuffle(victims)
        for victim, moment in zip(victims, sorted(chance.sample(range(40), len(victims))), strict=True):
            wait_until(lambda: rounds_done(federation) >= moment)  # noqa: B023
            time.sleep(chance.uniform(0, 0.01))
            if victim in sites:
                sites[victim].kill()
                sites[victim] = federation.site(victim)
            else:
                server.kill(signal.SIGTERM if victim == "stop" else signal.SIGKILL)
                server.process.wait()
                server = federation.server(job, "--resume")
        server.ends()
    assert relay.cuts > 0
    assert model_bytes(federation.run) == model_bytes(calm)
    assert [(line["round"], line["clients"]) for line in metrics(federation.run)] == [
        (n + 1, NAMES) for n in range(60)
    ]


def test_a_restarted_server_resumes_and_no_site_trains_again(federation):
    site = federation.script("if task.round == 2 and task.index == 1: wait_for('go')")
    job = {**SCRIPT_JOB, "clients": NAMES[:2]}
    server = federation.server(job)
    sites = [federation.site(name, site) for name in NAMES[:2]]
    wait_until(lambda: {"north train 2", "east train 2"} <= set(federation.tasks()))
    server.kill(signal.SIGTERM)
    assert "after round 1, with a checkpoint" in server.ends(143)
    sites[1].says("lost the connection")
    (federation.folder / "go").touch()
    for member in (federation.server(job, "--resume"), *sites):
        member.ends()
    assert sorted(federation.tasks()) == [
        f"{name} train {number}" for name in ("east", "north") for number in (1, 2, 3)
    ]
    found = weights(federation.run)
    assert (found["w"].tolist(), found["count"].tolist(), summary(federation.run)["resumed_from"]) == (
        [4.5] * 4,
        3,
        1,
    )


def test_the_quorum_goes_on_without_a_site_until_it_joins(federation):
    site = federation.script("if task.round == 3: wait_for('go')")
    server = federation.server(SCRIPT_JOB, round={"quorum": 2, "grace": "2s"})
    for name in NAMES[:2]:
        federation.site(name, site)
    wait_until(lambda: "north train 3" in federation.tasks())
    federation.site("south", site)
    wait_until(lambda: "south train 3" in federation.tasks())
    (federation.folder / "go").touch()
    server.ends()
    log = metrics(federation.run)
    assert [line["clients"] for line in log] == [NAMES[:2], NAMES[:2], NAMES]
    assert log[0]["dropped"] == {"south": "is not connected"}
    assert weights(federation.run)["w"].tolist() == [1.5 + 1.5 + 2] * 4


def test_a_late_site_gives_up_its_task_and_its_update_never_counts(federation):
    site = federation.script("""
        if task.round == 1 and task.index == 1: wait_for('never')
        if task.round == 1: wait_for('go')
        if task.round == 2 and task.index == 0: wait_for('caught-up')
        if task.round == 2 and task.index == 1: open('caught-up', 'w')""")
    server = federation.server(SCRIPT_JOB, clients=NAMES[:2], rounds=2, round={"quorum": 1, "grace": "2s"})
    _, east = (federation.site(name, site) for name in NAMES[:2])
    wait_until(lambda: "east train 1" in federation.tasks())
    (federation.folder / "go").touch()
    server.ends()
    assert "gave up round 1" in east.ends() and "round 1: this site was not counted" in east.log
    assert "round.grace" in metrics(federation.run)[0]["dropped"]["east"]
    assert weights(federation.run)["w"].tolist() == [1 + 1.5] * 4


def test_the_deadline_stops_a_run_that_then_resumes_with_other_sites(federation):
    server = federation.server(NATIVE_JOB, round={"deadline": "1s"})
    north = federation.site("north")
    assert "south (not connected)" in server.ends(1)
    assert summary(federation.run)["status"] == "failed"
    job = {**NATIVE_JOB, "clients": ["north"]}
    north.kill()
    north = federation.site("north")
    assert "clients was [north, east, south] and is now [north]" in federation.server(job, "--resume").ends()
    north.ends()


def test_a_failed_task_is_tried_again_and_a_wrong_shape_is_dropped(federation):
    site = federation.script("""
        if task.round == 1 and task.index == 1 and not os.path.exists('failed'):
            open('failed', 'w')
            raise ValueError('the record of Mrs Smith')
        if task.round == 2 and task.index == 1: update['w'] = np.zeros(9)""")
    server = federation.server(SCRIPT_JOB, clients=NAMES[:2])
    _, east = (federation.site(name, site) for name in NAMES[:2])
    log = server.ends()
    assert "the site 'east' failed at round 1" in log and "Smith" not in log
    assert "Mrs Smith" in east.ends()
    assert [line["clients"] for line in metrics(federation.run)] == [NAMES[:2], ["north"], NAMES[:2]]
    assert "shape [9]" in metrics(federation.run)[1]["dropped"]["east"]


def test_a_site_whose_program_cannot_start_says_so(federation):
    server = federation.server(SCRIPT_JOB, clients=["north"], round={"deadline": "3s"})
    federation.site("north", {"trainer": {"command": ["false"], "retries": 0}}).ends(1)
    assert "missing: north (refused: it could not get ready" in server.ends(1)


def test_starting_weights_with_a_nan_are_passed_over(federation):
    site = federation.script()
    script = (federation.folder / "train.py").read_text()
    (federation.folder / "bad.py").write_text(script.replace("np.zeros(4)", "np.full(4, np.nan)"))
    server = federation.server(SCRIPT_JOB, clients=NAMES[:2])
    federation.site("north", {"trainer": {"command": [sys.executable, "bad.py"]}})
    federation.site("east", site)
    assert "passing over the site 'north'" in server.ends()
    assert weights(federation.run)["w"].tolist() == [4.5] * 4


def test_an_evaluation_does_not_wait_for_a_site_that_has_gone(federation):
    site = federation.script("if task.kind == 'evaluate' and task.index == 1: wait_for('never')")
    server = federation.server(
        SCRIPT_JOB, clients=NAMES[:2], rounds=1, evaluate={"every": 1}, round={"grace": "1s"}
    )
    _, east = (federation.site(name, site) for name in NAMES[:2])
    wait_until(lambda: "east evaluate 1" in federation.tasks())
    east.kill()
    assert "lacks the site 'east': is not connected" in server.ends()


def test_a_private_server_stores_each_round_before_a_site_sees_it(federation):
    job = {**SCRIPT_JOB, "clients": ["north"], "privacy": {"clip": 1}}
    site = federation.script("if task.round == 3: wait_for('go')")
    script = federation.folder / "train.py"
    script.write_text(script.read_text().replace("np.array(0)", "np.array(0.0)"))
    server = federation.server(job)
    federation.site("north", site)
    wait_until(lambda: "north train 3" in federation.tasks())
    server.kill()
    federation.server(job, "--resume").says("resuming from round 2")


def test_heartbeats_carry_a_long_task_and_find_a_link_that_has_gone_silent(federation):
    server = federation.server(SCRIPT_JOB, "--heartbeat", "500ms", clients=["north"], rounds=1)
    with Relay(federation.port) as relay:
        federation.address = f"localhost:{relay.port}"
        site = federation.site("north", federation.script("wait_for('go')"))
        wait_until(federation.tasks)
        time.sleep(3)
        assert "lost" not in server.log + site.log
        relay.freeze()
        site.says("lost the connection")
        (federation.folder / "go").touch()
        server.ends()
    assert federation.tasks() == ["north train 1"]


def test_a_site_that_lost_power_takes_its_name_back(federation):
    server = federation.server(NATIVE_JOB, clients=NAMES[:2])
    with Relay(federation.port) as relay:
        federation.address = f"localhost:{relay.port}"
        first = federation.site("north")
        server.says("'north' is ready")
        relay.freeze()
        first.kill()
        for site in [federation.site(name) for name in NAMES[:2]]:
            site.ends()
    assert "refused" not in server.ends()


def test_a_signal_stops_a_site_in_any_state(federation):
    site = federation.script("wait_for('never')")
    waiting = federation.site("north", site).says("cannot reach")
    waiting.kill(signal.SIGTERM)
    waiting.ends(143)
    federation.server(SCRIPT_JOB, clients=["north"])
    working = federation.site("north", site)
    wait_until(federation.tasks)
    working.kill(signal.SIGTERM)
    working.ends(143)
