"""What `covey run` computes, shows and leaves behind."""

import json
import os
import pty
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import yaml

from harness import (
    COVEY,
    SANITIZED,
    covey,
    environment,
    metrics,
    model_bytes,
    refusal,
    relative_error,
    summary,
    untimed_metrics,
    weights,
    write_job,
)


def test_init_writes_a_job_that_runs_and_learns(tmp_path):
    job = covey("init", "new folder", cwd=tmp_path).stdout.strip()
    result = covey("run", job, cwd=tmp_path)
    (run,) = (tmp_path / "runs").iterdir()
    assert re.fullmatch(r"new folder-\d{8}-\d{6}", run.name)
    assert result.stdout.splitlines()[-1] == f"run folder: runs/{run.name}"
    assert "runs on the CPU" in result.stderr
    assert summary(run)["test"]["accuracy"] > 0.9
    assert "already exists" in refusal("init", "new folder", cwd=tmp_path)
    assert "fashion-mnist" in refusal("init", "other", "--template", "nope", cwd=tmp_path)


def test_the_run_folder_has_the_documented_fields(tmp_path):
    run = tmp_path / "run"
    covey("run", write_job(tmp_path, rounds=5, cohort=4, evaluate={"every": 2}), "-w", run, "-t", 1)
    log = metrics(run)
    assert [line["round"] for line in log] == [1, 2, 3, 4, 5]
    assert ["test" in line for line in log] == [False, True, False, True, True]
    for line in log:
        assert (len(line["clients"]), line["dropped"], line["examples"]) == (4, {}, 20)
        assert line["clients"] == sorted(line["clients"], key=int)
        assert 0 <= line["train"]["accuracy"] <= 1

    found = summary(run)
    expected = {
        "format": 1,
        "status": "finished",
        "rounds": 5,
        "resumed_from": None,
        "precision": "fp32",
        "parallel": 1,
    }
    assert {key: found[key] for key in expected} == expected
    assert found["test"] == log[-1]["test"]
    assert found["seconds_per_round"] == pytest.approx(
        np.median([line["seconds"] for line in log]), rel=0.003
    )
    (device,) = found["devices"]
    assert (device["kind"], device["uuid"]) == ("cpu", None)
    assert 0 < device["busy"] <= 1
    assert device["peak_memory_bytes"] > 0


def test_the_saved_job_has_every_default_and_gives_the_same_run(tmp_path):
    np.savez(tmp_path / "a: b.npz", x=np.arange(600.0).reshape(200, 3) / 600, y=np.arange(200) % 2)
    covey("run", write_job(tmp_path, name="null", data={"train": "a: b.npz"}), "--out", tmp_path / "first")
    saved = yaml.safe_load((tmp_path / "first/job.yaml").read_text())
    assert saved["name"] == "null"
    assert saved["data"]["partition"] == {"kind": "iid", "clients": 100}
    assert saved["local"] == {
        "epochs": 1, "batch": 32, "shuffle": True, "optimizer": "sgd", "lr": 0.1,
        "momentum": 0, "weight_decay": 0, "prox": 0,
    }  # fmt: skip
    covey("run", tmp_path / "first/job.yaml", "--out", tmp_path / "second")
    assert model_bytes(tmp_path / "second") == model_bytes(tmp_path / "first")


def test_the_seed_alone_decides_the_result(tmp_path):
    job = write_job(tmp_path, model="mlp", cohort=5, local={"batch": 2})
    runs = {"a": [], "again": [], "one thread": ["-t", 1], "other seed": ["--set", "seed=1"]}
    for name, flags in runs.items():
        covey("run", job, "--out", tmp_path / name, *flags)
    assert (
        model_bytes(tmp_path / "again") == model_bytes(tmp_path / "a") != model_bytes(tmp_path / "other seed")
    )
    assert untimed_metrics(tmp_path / "again") == untimed_metrics(tmp_path / "a")
    for name, tensor in weights(tmp_path / "a").items():
        assert relative_error(weights(tmp_path / "one thread")[name], tensor) < 1e-6


def test_cohorts_are_uniform_and_without_replacement(tmp_path):
    covey("run", write_job(tmp_path, rounds=1500, cohort=2), "--out", tmp_path / "run")
    pairs = Counter(tuple(line["clients"]) for line in metrics(tmp_path / "run"))
    assert len(pairs) == 15
    # Chi-squared with 14 degrees of freedom passes 36.1 once in a thousand.
    assert sum((count - 100) ** 2 / 100 for count in pairs.values()) < 36.1


def test_a_clients_draws_follow_its_name_not_its_place(tmp_path):
    random = np.random.RandomState(0)
    x, y = random.randn(12, 4), random.randint(0, 2, 12)
    # The other client overflows and is dropped, so the model is the same client's in both runs.
    x[:3] = 3e38
    for other in ("a", "z"):
        np.savez(tmp_path / "train.npz", x=x, y=y, client=[other] * 3 + ["m"] * 9)
        job = write_job(tmp_path, model="mlp", data={"train": "train.npz"}, local={"batch": 2})
        result = covey("run", job, "--out", tmp_path / other)
        assert f"dropped client '{other}'" in result.stderr
        line = metrics(tmp_path / other)[0]
        assert (line["clients"], list(line["dropped"]), line["examples"]) == (["m"], [other], 9)
    assert model_bytes(tmp_path / "a") == model_bytes(tmp_path / "z")


def test_glorot_follows_keras(tmp_path):
    data = {"synthetic": {"shape": [3, 8, 8], "clients": 1, "examples": 1, "test": 0}}
    job = write_job(tmp_path, model="fedavg-cnn", initializer="glorot", data=data, server={"lr": 1e-30})
    covey("run", job, "--out", tmp_path / "run")
    found = weights(tmp_path / "run")
    assert abs(found["conv2.weight"]).max() == pytest.approx(np.sqrt(6 / (25 * 32 + 25 * 64)), rel=1e-3)
    assert abs(found["fc1.weight"]).max() == pytest.approx(np.sqrt(6 / (256 + 512)), rel=1e-3)
    assert abs(found["fc1.bias"]).max() < 1e-20


@pytest.mark.parametrize(
    ("keys", "culprit"),
    [
        ({"model": "mlp", "local": {"lr": 1e9, "batch": 1}}, "local.lr"),
        ({"server": {"lr": 3e38}, "local": {"lr": 99}}, "server.lr"),
    ],
)
def test_a_run_that_diverges_says_so_and_keeps_a_finite_model(tmp_path, keys, culprit):
    message = covey("run", write_job(tmp_path, rounds=50, **keys), "--out", tmp_path / "run", status=1).stderr
    assert "diverged" in message
    assert f"lower learning rate, such as --set {culprit}=" in message
    assert summary(tmp_path / "run")["status"] == "failed"
    assert all(np.isfinite(tensor).all() for tensor in weights(tmp_path / "run").values())


def test_a_loss_that_is_huge_but_finite_is_warned_of(tmp_path):
    result = covey("run", write_job(tmp_path, local={"lr": 1e5}), "--out", tmp_path / "run", "--quiet")
    assert result.stderr.count("seems to have diverged") == 1


def test_eval_gives_the_runs_own_score(tmp_path):
    job = write_job(tmp_path)
    covey("run", job, "--out", tmp_path / "run")
    model = tmp_path / "run/model.safetensors"
    assert (
        json.loads(covey("eval", job, "--weights", model, "--json").stdout)
        == summary(tmp_path / "run")["test"]
    )
    assert "'fc1.weight'" in refusal("eval", job, "--weights", model, "--set", "model=mlp")
    assert "shape [4, 12], found float32 of shape [3, 12]" in refusal(
        "eval", job, "--weights", model, "--set", "data.synthetic.classes=4"
    )
    assert "no test data" in refusal("eval", job, "--weights", model, "--set", "data.synthetic.test=0")


def test_evaluation_can_be_turned_off(tmp_path):
    covey("run", write_job(tmp_path, evaluate={"every": 0}), "--out", tmp_path / "run")
    assert all("test" not in line for line in metrics(tmp_path / "run"))
    assert summary(tmp_path / "run")["test"] is None


def test_progress_is_a_few_plain_lines_off_a_terminal(tmp_path):
    job = write_job(tmp_path, rounds=2000)
    text = covey("run", job, "--out", tmp_path / "run").stderr
    lines = [line for line in text.splitlines() if line.startswith("round ")]
    assert 2 <= len(lines) <= 2 + summary(tmp_path / "run")["seconds"] / 5
    assert re.fullmatch(
        r"round 2000/2000 \| [\d.]+/s \| 0.0s left \| test accuracy [\d.]+% \| CPU busy \d+%", lines[-1]
    )
    assert "\x1b" not in text
    assert covey("run", job, "--out", tmp_path / "quiet", "--quiet").stderr == ""


def test_progress_is_one_live_line_on_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    command = [COVEY, "run", write_job(tmp_path), "--out", tmp_path / "run"]
    subprocess.run(command, stderr=theirs, env=environment({"TERM": "xterm"}), check=True)
    assert re.search(rb"round 1/3 [^\n]*\r\x1b\[Kround", os.read(ours, 1 << 16))


@pytest.mark.skipif(SANITIZED, reason="the sanitizer holds on to freed memory")
def test_memory_does_not_grow_with_the_rounds(tmp_path):
    # The resident peak will not do: the executable's own pages in it differ by 800 kB between equal runs.
    peaks = []
    for rounds in (3000, 30000):
        job = write_job(tmp_path, rounds=rounds, cohort=3)
        command = [COVEY, "run", job, "--quiet", "--out", tmp_path / str(rounds)]
        sizes = []
        with subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL) as run:
            while run.poll() is None:
                sizes += re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text())
                time.sleep(0.002)
        assert run.returncode == 0
        peaks.append(1024 * max(map(int, sizes)))
    assert peaks[1] - peaks[0] < 1 << 20


def test_a_million_clients_train(tmp_path):
    data = {"synthetic": {"shape": [4], "classes": 2, "examples": 5}}
    covey("run", write_job(tmp_path, data=data, cohort=10), "-n", 1000000, "--out", tmp_path / "run")
    assert max(int(name) for line in metrics(tmp_path / "run") for name in line["clients"]) > 500000


@pytest.mark.skipif(SANITIZED, reason="the sanitizers are shared libraries")
def test_the_executable_needs_only_glibc_2_35():
    libraries = re.findall(r"^\s*(\S+)", subprocess.check_output(["ldd", COVEY], text=True), re.MULTILINE)
    assert all(re.search(r"^(linux-vdso|libm|libc)\.so|/ld-linux", name) for name in libraries), libraries
    versions = re.findall(r"GLIBC_2\.(\d+)", subprocess.check_output(["objdump", "-T", COVEY], text=True))
    assert max(map(int, versions)) <= 35
