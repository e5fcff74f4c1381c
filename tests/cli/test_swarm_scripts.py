"""Scripts for Swarm Learning, with NumPy in PyTorch's place. The real frameworks have suites of their own."""

import sys
import textwrap

import pytest

import fake_gpus
from federations import NAMES, free_port
from harness import BUILD, covey, refusal, weights

JOB = {"clients": NAMES}

# Each batch adds STEP. `within` is run before each.
SCRIPT = """\
import os, sys, time
import numpy as np
from swarmlearning.pyt import SwarmCallback

class Model:
    w = np.zeros(2)
    def state_dict(self): return {{"w": self.w}}
    def load_state_dict(self, state): self.w = state["w"]

model, step = Model(), float(os.environ["STEP"])
callback = SwarmCallback(model=model, **{{"syncFrequency": 2, "minPeers": 2, **{options}}})
callback.logger.info("a script may use this")
callback.on_train_begin()
for batch in range(int(os.environ["BATCHES"])):
{within}
    model.w = model.w + step
    callback.on_batch_end()
callback.on_epoch_end(1)
callback.on_train_end()
print("ended with", model.w[0])
"""


def script(federation, step=1, batches=5, options="{}", within="pass", **keys):
    name = f"script-{len(list(federation.folder.glob('script-*')))}.py"
    (federation.folder / name).write_text(
        SCRIPT.format(options=options, within=textwrap.indent(within, "    "))
    )
    env = {"STEP": step, "BATCHES": batches}
    return {"trainer": {"api": "swarm", "command": [sys.executable, "-B", name], "env": env, **keys}}


def printed(swarm, name):
    return (swarm.out(name) / "clients" / name / "log.txt").read_text()


@pytest.mark.parametrize(
    ("options", "step"),
    [
        ("{'useAdaptiveSync': False, 'adsValData': [], 'checkinModelOnTrainEnd': 'snapshot'}", 3),
        ("{'nodeWeightage': 50 if step == 6 else 25}", 3.75),
        ("{'mergeMethod': 'coordmedian'}", 2),
        ("{'mergeMethod': 'geomedian'}", 2),
    ],
)
def test_scripts_merge_as_their_options_say(swarm, options, step):
    sites = [script(swarm, own, options=options) for own in (1, 2, 6)]
    for peer in [swarm.peer(name, JOB, site) for name, site in zip(NAMES, sites, strict=True)]:
        assert "warning" not in peer.ends()
    assert len(swarm.agreed_log(NAMES)) == 3
    final = weights(swarm.out("north"))["w"][0]
    assert final == pytest.approx(5 * step, rel=1e-4)
    assert all(f"ended with {final}" in printed(swarm, name) for name in NAMES)


def test_a_finished_script_offers_its_last_weights_and_does_not_hurry_the_rest(swarm):
    job = {"clients": NAMES, "trainer": {"api": "swarm"}, "round": {"grace": "1s"}}
    sites = [
        script(swarm, 3, 1),
        script(swarm, 6, 1),
        script(swarm, 3, 5, within="time.sleep(1.2 * (batch == 2))"),
    ]
    del sites[0]["trainer"]["api"]
    peers = [swarm.peer(name, job, site) for name, site in zip(NAMES, sites, strict=True)]
    for peer in peers:
        peer.ends()
    assert [line["clients"] for line in swarm.agreed_log(NAMES)] == [NAMES] * 3
    first = (3 + 6 + 6) / 3
    second = (3 + 6 + first + 6) / 3
    assert weights(swarm.out("north"))["w"][0] == pytest.approx((3 + 6 + second + 3) / 3)


def test_min_peers_is_the_quorum_and_must_be_the_same(swarm):
    site = script(swarm, options="{'minPeers': 3}")
    swarm.peer("north", JOB, site)
    swarm.peer("east", JOB, site).says("2 of the 3 needed")
    assert "script's minPeers (here 2)" in swarm.peer("south", JOB, script(swarm)).ends(2)
    assert "minPeers is 9" in swarm.peer("south", JOB, script(swarm, options="{'minPeers': 9}")).ends(2)


def test_rounds_end_an_endless_script_and_the_job_overrules_it(swarm):
    job = {"clients": ["north"], "rounds": 4, "round": {"quorum": 1}}
    log = swarm.peer("north", job, script(swarm, batches=10**9)).ends()
    assert "overrules the script's minPeers" in log
    assert weights(swarm.out("north"))["w"][0] == 8


def test_a_script_may_exit_early_and_one_that_crashes_stops_its_peer(swarm):
    sites = [
        script(swarm, batches=12),
        script(swarm, within="if batch == 3: sys.exit()"),
        script(swarm, within="if batch == 2: raise ValueError('no data')"),
    ]
    north, east, south = (swarm.peer(name, JOB, site) for name, site in zip(NAMES, sites, strict=True))
    assert "ValueError: no data" in south.ends(1)
    assert "without on_train_end" in east.ends() and "without on_train_end" not in north.ends()
    assert swarm.agreed_log(NAMES[:2])[-1]["clients"] == NAMES[:2]


def test_a_fault_after_the_final_model_is_reported(swarm):
    site = script(swarm, options="{'minPeers': 1}")
    with (swarm.folder / site["trainer"]["command"][-1]).open("a") as file:
        file.write("raise OSError('cannot save')\n")
    assert "cannot save" in swarm.peer("north", {"clients": ["north"]}, site).ends(1)
    assert weights(swarm.out("north"))["w"][0] == 5


def test_three_scripts_share_one_gpu(swarm):
    env = fake_gpus.install(swarm.folder, BUILD, 32)
    site = script(swarm, options="{'minPeers': 3}", within="import fake_gpus; fake_gpus.take(4)")
    for peer in [swarm.peer(name, JOB, site, env=env) for name in NAMES]:
        peer.ends()
    assert [task["used_gpu"] for task in swarm.agreed_log(NAMES)[0]["tasks"].values()] == [True] * 3
    assert weights(swarm.out("north"))["w"][0] == 5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("{'useAdaptiveSync': True}", "useAdaptiveSync=True is not covered"),
        ("{'checkinModelOnTrainEnd': 'active'}", "checkinModelOnTrainEnd='active' is not covered"),
        ("{'nodeId': []}", "nodeId is not covered"),
        ("{'syncFrequency': 0}", "syncFrequency must be"),
        ("{'nodeWeightage': 101}", "nodeWeightage must be"),
        ("{'mergeMethod': 'mode'}", "mergeMethod must be"),
    ],
)
def test_an_option_that_is_not_covered_fails_by_name(federation, options, words):
    files = (
        federation.write("job.yaml", JOB),
        federation.write("site.yaml", script(federation, options=options)),
    )
    assert words in covey("swarm", *files, "--loopback", status=1).stderr


@pytest.mark.parametrize("uses", [True, False])
def test_loopback_runs_the_whole_script_and_says_whether_it_used_the_gpu(federation, uses):
    env = fake_gpus.install(federation.folder, BUILD, 32)
    site = script(federation, within="import fake_gpus; fake_gpus.take(4)" if uses else "pass")
    site["trainer"]["env"]["SWARM_LOOPBACK"] = "TRUE"
    job, whole = federation.write("job.yaml", JOB), federation.write("whole.yaml", {**JOB, **site})
    site = federation.write("site.yaml", site)
    for command in (["swarm", job, site], ["site", site, "--loopback"], ["run", whole, "--loopback"]):
        result = covey(*command, env=env)
        assert "ended with 5.0" in result.stderr and f"GPU used: {'yes' if uses else 'no'}" in result.stdout
    assert "runs only in a swarm" in refusal("run", whole, cwd=federation.folder)
    assert "runs only in a swarm" in refusal("site", site, "--identity", "none")


@pytest.mark.parametrize(
    "keys", [{"cohort": 2}, {"evaluate": {"every": 1}}, {"server": {"weighting": "examples"}}]
)
def test_keys_that_such_scripts_cannot_follow_are_refused(federation, keys):
    files = federation.write("job.yaml", {**JOB, **keys}), federation.write("site.yaml", script(federation))
    assert "cannot be had under api: swarm" in refusal("swarm", *files, "--loopback")


def test_the_run_ends_though_one_member_cannot_be_reached(swarm):
    site, nowhere = script(swarm), f"127.0.0.1:{free_port()}"
    swarm.peer("south", JOB, site, "--no-lead", "--advertise", nowhere).says("in the swarm as")
    for peer in [swarm.peer(name, JOB, site) for name in NAMES[:2]]:
        peer.ends()
    assert len(swarm.agreed_log(NAMES[:2])) == 3
