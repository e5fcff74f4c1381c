"""The values of trainer.env reach the workers, and no file or message of the run."""

import shutil

import yaml

from bare_jobs import bare_job, weight
from federations import SCRIPT_JOB
from harness import ROOT, covey, refusal, summary

ADD_TOKEN = "value += len(os.environ['TOKEN']) - index - 1"


def files_with(folder, text):
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_a_run_keeps_only_the_names_and_resumes_with_the_values(tmp_path):
    job, run = bare_job(tmp_path, ADD_TOKEN, trainer={"env": {"TOKEN": "hush"}}), tmp_path / "run"
    resume = ["run", run / "job.yaml", "--out", run, "--resume", "--set"]
    covey("run", job, "--out", run)
    assert "warning" not in covey(*resume, "rounds=2", env={"TOKEN": "passed over"}).stderr
    assert weight(tmp_path) == 8

    job.unlink()
    assert "'TOKEN' has no value here, in " in refusal(*resume, "rounds=3")
    covey(*resume, "rounds=3", env={"TOKEN": "hush-hush"})
    assert weight(tmp_path) == 17

    text = covey(*resume, "rounds=4", "--set", "trainer.env={TOKEN: hush-2, OTHER: hush-3}").stderr
    assert "trainer.env.OTHER was unset and is now set" in text and "hush" not in text
    assert weight(tmp_path) == 23
    assert files_with(run, "hush") == []
    assert {"job.yaml", "job-until-round-3.yaml", "latest.ckpt"} <= set(files_with(run, "TOKEN"))


def test_a_run_stored_with_values_resumes_and_does_not_repeat_them(tmp_path):
    stored, run = ROOT / "tests/stored-runs/format-2-trainer", tmp_path / "run"
    shutil.copytree(stored, run)
    assert "latest.ckpt" in files_with(run, "/dev/null")
    resume = ["run", stored / "job.yaml", "--out", run, "--resume", "--set"]
    text = covey(*resume, "rounds=4", "--set", "server.lr=0.2").stderr
    assert "server.lr was 0.1" in text and "trainer.env" not in text
    assert summary(run)["resumed_from"] == 3
    assert files_with(run, "/dev/null") == ["previous.ckpt"]


def test_a_server_needs_no_values_and_stores_none(federation):
    server = federation.server(
        SCRIPT_JOB, clients=["north"], trainer={"env": {"TOKEN": "hush", "UNSET": None}}
    )
    site = federation.script("assert os.environ['OWN'] == 'hush'")
    site["trainer"]["env"] = {"OWN": None}
    federation.site("north", site, env={"OWN": "hush"}).ends()
    server.ends()
    assert files_with(federation.run, "hush") + files_with(federation.folder / "runs", "hush") == []


def test_values_in_a_run_folders_own_job_are_used_and_then_removed(tmp_path):
    job, run = bare_job(tmp_path, ADD_TOKEN, trainer={"env": {"TOKEN": "hush"}}), tmp_path / "run"
    covey("run", job, "--out", run)
    stored = yaml.safe_load((run / "job.yaml").read_text())
    stored["trainer"]["env"] = {"TOKEN": "hush"}
    (run / "job.yaml").write_text(yaml.safe_dump(stored))
    text = covey("run", run / "job.yaml", "--out", run, "--resume", "--set", "rounds=2").stderr
    assert "will no longer hold the values of trainer.env" in text
    assert (weight(tmp_path), files_with(run, "hush")) == (8, [])
