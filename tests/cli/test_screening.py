"""A site or a script whose update would swamp the others is named, and leaves no mark on the model."""

import sys

import numpy as np
import pytest

from federations import NAMES, SCRIPT_JOB
from harness import covey, metrics, summary, weights, write_job

# The last client does what the job's config says from round 2.
SCRIPT = """\
import numpy as np
import covey

for task in covey.tasks({"w": np.full(4, task_start)}):
    own = task.config if task.index == 2 and task.round > 1 else {}
    update = {"w": task.weights["w"] + own.get("change", 0.25)}
    task.reply(update, examples=own.get("examples", 100), metrics={"loss": task.index})
"""


def job_with(folder, start=1.0, server=None, **config):
    (folder / "train.py").write_text(SCRIPT.replace("task_start", str(start)))
    trainer = {"command": [sys.executable, "-B", "train.py"], "config": config}
    return write_job(folder, SCRIPT_JOB, trainer=trainer, server=server or {})


@pytest.mark.parametrize(
    ("config", "sign"),
    [
        ({"examples": 10**9}, "claims 1000000000 examples, and the round's median is 100"),
        ({"change": 1000}, "sent an update of norm 2e+03, and the round's median is 0.5"),
        ({"change": 1e19}, "sent an update of norm 2e+19"),
    ],
)
def test_a_faulty_script_stops_the_run_before_the_model_changes(tmp_path, config, sign):
    run = tmp_path / "run"
    job = job_with(tmp_path, **config)
    assert f"in round 2, client 'south' {sign}" in covey("run", job, "--out", run, status=1).stderr
    assert (summary(run)["status"], list(weights(run)["w"])) == ("failed", [1.25] * 4)
    covey("run", job_with(tmp_path), "--out", run, "--resume")
    assert list(weights(run)["w"]) == [1.75] * 4


@pytest.mark.parametrize(
    "keys",
    [
        {"start": 0.0, "change": 5, "examples": 2000},
        {"start": 0.0, "change": 50, "examples": 50000},
        {"start": 100.0, "change": 60},
        {"change": 1000, "server": {"aggregate": "median"}},
        {"examples": 10**9, "server": {"weighting": "uniform"}},
        {"examples": 10**9, "server": {"screen": False}},
    ],
)
def test_uneven_clients_and_rules_that_bear_them_are_left_alone(tmp_path, keys):
    covey("run", job_with(tmp_path, **keys), "--out", tmp_path / "run")
    assert [line["clients"] for line in metrics(tmp_path / "run")] == [NAMES] * 3


def test_a_faulty_site_is_named_and_each_sites_part_is_logged(federation):
    site = federation.script('if task.index == 1 and task.round == 2: update["w"] += 1e19')
    server = federation.server(SCRIPT_JOB, secure=False)
    for name in NAMES:
        federation.site(name, site)
    assert "in round 2, client 'east' sent an update of norm 2e+19" in server.ends(1)
    assert list(weights(federation.run)["w"]) == [2] * 4
    (line,) = metrics(federation.run)
    assert [task["share"] for task in line["tasks"].values()] == pytest.approx([1 / 3] * 3)
    assert [task["norm"] for task in line["tasks"].values()] == pytest.approx(np.sqrt([5, 17, 37]))


def test_the_log_has_each_scripts_share_and_loss(tmp_path):
    covey("run", job_with(tmp_path, examples=200), "--out", tmp_path / "run")
    tasks = metrics(tmp_path / "run")[-1]["tasks"].values()
    assert [(task["share"], task["norm"], task["loss"]) for task in tasks] == [
        (0.25, 0.5, 0),
        (0.25, 0.5, 1),
        (0.5, 0.5, 2),
    ]


def test_privacy_clips_a_tensor_that_became_a_buffer_on_resuming(tmp_path):
    run = tmp_path / "run"
    private = ["--out", run, "--set", "privacy={clip: 1, noise_multiplier: 0.01}"]
    job = job_with(tmp_path, change=1000)
    covey("run", job, *private, "--set", "rounds=1")
    covey("run", job, *private, "--set", "rounds=2", "--set", "server.buffers=[w]", "--resume")
    assert weights(run)["w"] == pytest.approx(1.25 + (0.25 + 0.25 + 0.5) / 3, abs=0.05)
