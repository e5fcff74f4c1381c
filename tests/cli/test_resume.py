"""A run survives kills, signals, a full disk and damage, and is never overwritten."""

import os
import random
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import xxhash

from harness import (
    ROOT,
    SMALL_JOB,
    covey,
    metrics,
    model_bytes,
    refusal,
    relative_error,
    start,
    summary,
    untimed_metrics,
    wait_until,
    weights,
    write_job,
)

# With dropout, shuffling and both kinds of momentum, every piece of state matters.
JOB = {
    "rounds": 20,
    "cohort": 3,
    "model": "dropout-cnn",
    "data": {"synthetic": {"shape": [1, 6, 6], "classes": 3, "clients": 8, "examples": 5, "test": 9}},
    "local": {"batch": 3, "lr": 0.01, "momentum": 0.5},
    "server": {"momentum": 0.5},
    "evaluate": {"every": 5},
}
FOREVER = ("--set", "rounds=100000000")


@pytest.fixture
def job(tmp_path):
    return write_job(tmp_path, JOB)


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


def logged(run):
    path = run / "metrics.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def finish_and_compare(job, run, rounds):
    """Resumes the run, checks it against an unbroken one, and returns what resuming printed."""
    unbroken = run.with_name("unbroken")
    result = covey("run", job, "--out", run, "--resume", "--set", f"rounds={rounds}")
    covey("run", job, "--out", unbroken, "--set", f"rounds={rounds}")
    assert model_bytes(run) == model_bytes(unbroken)
    assert untimed_metrics(run) == untimed_metrics(unbroken)
    assert f"resuming from round {summary(run)['resumed_from']}\n" in result.stderr
    return result.stderr


def test_more_rounds_continue_a_finished_run(job, run):
    covey("run", job, "--out", run)
    finish_and_compare(job, run, 30)
    assert summary(run)["resumed_from"] == 20


def test_resuming_a_finished_run_changes_nothing(job, run):
    covey("run", job, "--out", run)
    before = summary(run)
    finish_and_compare(job, run, 20)
    assert (summary(run)["test"], summary(run)["seconds_per_round"]) == (
        before["test"],
        before["seconds_per_round"],
    )


def test_resuming_nothing_starts_at_round_0(job, run):
    finish_and_compare(job, run, 20)
    assert summary(run)["resumed_from"] == 0


def test_resume_without_out_takes_the_newest_run(tmp_path, job):
    assert "no run named" in refusal("run", job, "--resume", cwd=tmp_path)
    for _ in range(2):
        covey("run", job, cwd=tmp_path)
    covey("run", job, "--resume", "--set", "rounds=25", cwd=tmp_path)
    assert [logged(folder) for folder in sorted((tmp_path / "runs").iterdir())] == [20, 25]
    assert "has other settings" in refusal(
        "run", job, "--resume", "--set", "rounds=25", "--set", "cohort=2", cwd=tmp_path
    )


def test_finishing_a_stopped_run_scores_its_last_model(job, run):
    covey("run", job, "--out", run, "--set", "evaluate.every=0")
    covey("run", job, "--out", run, "--resume")
    covey("run", job, "--out", run.with_name("unbroken"))
    assert summary(run)["test"] == summary(run.with_name("unbroken"))["test"]


def test_closed_output_streams_do_not_end_up_in_the_log(job, run):
    covey("run", job, "--out", run, preexec_fn=lambda: os.closerange(0, 3))
    assert len(metrics(run)) == 20


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_writes_a_checkpoint(job, run, stop):
    process = start("run", job, "--out", run, *FOREVER)
    wait_until(lambda: logged(run) > 3)
    process.send_signal(stop)
    assert "--resume" in process.communicate()[1]
    assert process.returncode == 128 + stop
    stopped_at = logged(run)
    assert (summary(run)["status"], summary(run)["rounds"]) == ("stopped", stopped_at)
    finish_and_compare(job, run, stopped_at + 7)
    assert summary(run)["resumed_from"] == stopped_at


def test_a_signal_is_heard_inside_an_endless_round(tmp_path, run):
    process = start(
        "run", write_job(tmp_path, JOB, cohort=1, local={"epochs": 1000000, "lr": 1e-6}), "--out", run
    )
    wait_until((run / "model.safetensors").exists)
    process.terminate()
    process.communicate(timeout=20)
    assert (process.returncode, summary(run)["rounds"]) == (143, 0)


def test_checkpoints_are_written_while_a_run_goes_on(tmp_path, run):
    job = write_job(tmp_path, JOB)
    process = start("run", job, "--out", run, *FOREVER)
    wait_until(
        lambda: (run / "checkpoint/previous.ckpt").exists() and (run / "checkpoint/latest.ckpt").exists()
    )
    process.kill()
    process.communicate()
    finish_and_compare(job, run, logged(run) + 2)
    assert summary(run)["resumed_from"] > 0


def test_kills_at_random_moments_lose_nothing(job, run):
    chance = random.Random(1)
    began = time.monotonic()
    covey("run", job, "--out", run.with_name("timed"))
    duration = time.monotonic() - began
    rounds = 0
    for _ in range(30):
        rounds += 5
        process = start("run", job, "--out", run, "--resume", "--set", f"rounds={rounds}")
        time.sleep(chance.uniform(0, 1.5) * duration)
        process.kill()
        message = process.communicate()[1]
        assert process.returncode in (0, -signal.SIGKILL), message
    finish_and_compare(job, run, rounds)


@pytest.mark.parametrize("call", ["write", "fdatasync", "rename", "ftruncate"])
def test_a_kill_at_every_step_of_writing_loses_nothing(tmp_path, job, call):
    if (
        shutil.which("strace") is None
        or subprocess.run(["strace", "true"], capture_output=True).returncode != 0
    ):
        pytest.skip("strace is missing, or may not trace here")
    covey("run", job, "--out", tmp_path / "base", "--set", "rounds=5")
    for number in range(1, 5):
        run = shutil.copytree(tmp_path / "base", tmp_path / str(number) / "run")
        killer = ["strace", "-f", "-o", "/dev/null", "-e", f"inject=/^{call}:signal=KILL:when={number}"]
        process = start("run", job, "--out", run, "--resume", "--quiet", "--set", "rounds=10", under=killer)
        process.communicate()
        assert number > 1 or process.returncode == -signal.SIGKILL
        finish_and_compare(job, run, 10)
        assert summary(run)["resumed_from"] in (5, 10)


def flip_a_bit(content):
    return content[:5000] + bytes([content[5000] ^ 1]) + content[5001:]


def rewritten(content, old, new):
    """With a checksum that fits."""
    body = content[16:].replace(old, new)
    return content[:8] + xxhash.xxh3_64_intdigest(body).to_bytes(8, "little") + body


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (flip_a_bit, "its checksum does not match"),
        (lambda content: content[:-1], "its checksum does not match"),
        (lambda content: b"", "it is empty or cut short"),
        (lambda content: b"version https://git-lfs", "it does not start as a checkpoint does"),
        (lambda content: rewritten(content, b"log_bytes", b"log_bites"), "key 'log_bytes' not found"),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(job, run, damage, cause):
    covey("run", job, "--out", run, "--set", "rounds=10")
    covey("run", job, "--out", run, "--resume")
    latest = run / "checkpoint/latest.ckpt"
    latest.write_bytes(damage(latest.read_bytes()))
    sound = (run / "checkpoint/previous.ckpt").read_bytes()
    assert re.search(f"latest.ckpt is damaged: .*{cause}", finish_and_compare(job, run, 25))
    assert summary(run)["resumed_from"] == 10
    assert (run / "checkpoint/previous.ckpt").read_bytes() == sound


def test_a_checkpoint_of_format_1_is_refused_and_left_alone(job, run):
    covey("run", job, "--out", run)
    latest = run / "checkpoint/latest.ckpt"
    old = rewritten(latest.read_bytes(), b'"format":"2"', b'"format":"1"')
    latest.write_bytes(old)
    printed = refusal("run", job, "--out", run, "--resume")
    assert "latest.ckpt has format '1', and this version of Covey reads formats 2 and 3" in printed
    assert "init set to this run's model.safetensors" in printed
    assert latest.read_bytes() == old


def test_an_unreadable_checkpoint_gives_way_too(job, run):
    covey("run", job, "--out", run)
    (run / "checkpoint/latest.ckpt").unlink()
    (run / "checkpoint/latest.ckpt").symlink_to("/dev/null")
    assert "cannot read" in finish_and_compare(job, run, 25)


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(flip_a_bit(path.read_bytes()))])
def test_a_run_with_no_sound_checkpoint_is_left_alone(job, run, lose):
    covey("run", job, "--out", run)
    for path in list((run / "checkpoint").iterdir()):
        lose(path)
    assert "every checkpoint" in refusal("run", job, "--out", run, "--resume")
    assert logged(run) == 20


@pytest.mark.parametrize(
    ("base", "most_bytes"), [(JOB, 50000), ({**SMALL_JOB, "rounds": 20}, 6000)], ids=["checkpoint", "log"]
)
def test_a_full_disk_leaves_the_last_checkpoint_usable(tmp_path, run, base, most_bytes):
    job = write_job(tmp_path, base)
    covey("run", job, "--out", run)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    message = covey(
        "run", job, "--out", run, "--resume", "--set", "rounds=40", status=1, preexec_fn=limit_file_size
    ).stderr
    assert "free some disk space" in message
    assert summary(run)["status"] == "failed"
    assert list(run.rglob("*.partial")) == []
    assert len(metrics(run)) >= 20
    finish_and_compare(job, run, 40)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("model=mlp", "model was dropout-cnn and is now mlp"),
        ("data.synthetic.examples=6", "data has changed"),
        ("data.mean=0.5", "data has changed"),
        ("seed=1", "seed was 0"),
        ("rounds=19", "it has run 20 rounds"),
    ],
)
def test_another_job_cannot_resume_the_run(job, run, change, named):
    covey("run", job, "--out", run)
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    assert named in refusal("run", job, "--out", run, "--resume", "--set", change)
    assert {path: path.read_bytes() for path in run.rglob("*") if path.is_file()} == before


def test_data_is_known_by_content_not_by_path(tmp_path, run):
    x, y = np.eye(4), np.arange(4)
    np.savez(tmp_path / "a.npz", x=x, y=y, client=y)
    np.savez_compressed(tmp_path / "b.npz", x=x, y=y, client=y)
    job = write_job(tmp_path, data={"train": "a.npz"})
    covey("run", job, "--out", run)
    covey("run", job, "--out", run, "--resume", "--set", "data.train=b.npz")
    x[3, 0] = 1e-9
    np.savez(tmp_path / "a.npz", x=x, y=y, client=y)
    assert "data has changed" in refusal("run", job, "--out", run, "--resume")


def test_a_changed_rate_is_allowed_and_put_on_record(job, run):
    covey("run", job, "--out", run)
    earlier = (run / "job.yaml").read_text()
    result = covey("run", job, "--out", run, "--resume", "--set", "rounds=21", "--set", "local.lr=0.5")
    assert "from round 21, local.lr was 0.01 and is now 0.5" in result.stderr
    assert (run / "job-until-round-20.yaml").read_text() == earlier


def test_a_folder_is_never_overwritten(tmp_path, job, run):
    covey("run", job, "--out", run)
    assert "already holds a run" in refusal("run", job, "--out", run)
    for flags in ([], ["--resume"]):
        assert "would overwrite" in refusal("run", job, "--out", tmp_path, *flags)


def test_two_runs_cannot_share_a_folder(job, run):
    process = start("run", job, "--out", run, *FOREVER)
    try:
        wait_until(lambda: logged(run) > 0)
        assert "in use by another run" in refusal("run", job, "--out", run, "--resume")
    finally:
        process.kill()
        process.communicate()


def test_of_runs_started_together_only_one_gets_the_folder(job, run):
    processes = [start("run", job, "--out", run) for _ in range(4)]
    for process in processes:
        process.communicate()
    assert sorted(process.returncode for process in processes) == [0, 2, 2, 2]
    assert [line["round"] for line in metrics(run)] == list(range(1, 21))


def test_a_runs_own_job_resumes_that_run_and_not_the_newest(tmp_path):
    job = write_job(tmp_path)
    for _ in range(2):
        covey("run", job, cwd=tmp_path)
    old, new = sorted((tmp_path / "runs").iterdir())
    covey("run", old / "job.yaml", "--resume", "--set", "rounds=5", cwd=tmp_path)
    assert (summary(old)["rounds"], summary(new)["rounds"]) == (5, 3)


@pytest.mark.parametrize(
    "saved",
    [lambda log: log.replace(b"\n", b"\r\n"), lambda log: b"\xef\xbb\xbf" + log, bytes.rstrip],
    ids=["CRLF", "mark", "no last end"],
)
def test_a_log_that_an_editor_has_saved_loses_no_line(tmp_path, run, saved):
    job = write_job(tmp_path)
    covey("run", job, "--out", run)
    before = metrics(run)
    (run / "metrics.jsonl").write_bytes(saved((run / "metrics.jsonl").read_bytes()))
    covey("run", job, "--out", run, "--resume", "--set", "rounds=4")
    assert metrics(run)[:-1] == before


@pytest.mark.parametrize("stored", sorted((ROOT / "tests/stored-runs").iterdir()), ids=lambda path: path.name)
def test_a_stored_run_still_resumes(tmp_path, run, stored):
    shutil.copytree(stored, run)
    job = stored / "job.yaml"
    covey("run", job, "--out", run, "--resume", "--set", "rounds=6")
    covey("run", job, "--out", tmp_path / "unbroken", "--set", "rounds=6")
    assert summary(run)["resumed_from"] == 3
    if "epsilon" in metrics(run)[-1]:  # a private run's draws are its own
        assert metrics(run)[-1]["epsilon"] == pytest.approx(metrics(tmp_path / "unbroken")[-1]["epsilon"])
        return
    assert [line["clients"] for line in metrics(run)] == [
        line["clients"] for line in metrics(tmp_path / "unbroken")
    ]
    for name, tensor in weights(tmp_path / "unbroken").items():
        assert relative_error(weights(run)[name], tensor) < 1e-5
