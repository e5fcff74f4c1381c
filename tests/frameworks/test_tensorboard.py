import json
import shutil
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorflow.python.summary.summary_iterator import summary_iterator

from harness import DIRECT, covey, metrics, wait_until, write_job
from manual import block


def test_tensorboard_reads_each_round_once_when_a_run_goes_back_to_an_earlier_checkpoint(tmp_path):
    job, run = write_job(tmp_path, evaluate={"every": 2}), tmp_path / "run"
    covey("run", job, "--out", run)
    shutil.copytree(run / "checkpoint", tmp_path / "earlier")
    covey("run", job, "--out", run, "--resume", "--set", "rounds=9")
    shutil.copytree(tmp_path / "earlier", run / "checkpoint", dirs_exist_ok=True)
    covey("run", job, "--out", run, "--resume", "--set", "rounds=6", "--set", "local.lr=0.5")

    events = EventAccumulator(str(run)).Reload()
    assert len(events.Tags()["scalars"]) == 5
    for split in ("train", "test"):
        for name in ("loss", "accuracy"):
            found = [(event.step, event.value) for event in events.Scalars(f"{split}/{name}")]
            logged = [line for line in metrics(run) if split in line]
            assert found == [(line["round"], pytest.approx(line[split][name])) for line in logged]
    # TensorFlow's own reader stops at a wrong checksum.
    assert [len(list(summary_iterator(str(path)))) for path in sorted(run.glob("events.*"))] == [5, 8, 5]


def test_a_run_that_diverges_before_its_second_checkpoint_has_its_events(tmp_path):
    job = write_job(tmp_path, rounds=999, local={"lr": 1, "weight_decay": 1000}, evaluate={"every": 1})
    covey("run", job, "--out", tmp_path / "run", status=1)
    steps = [event.step for event in EventAccumulator(str(tmp_path / "run")).Reload().Scalars("train/loss")]
    assert steps == [line["round"] for line in metrics(tmp_path / "run")]


def test_tensorboards_own_server_shows_a_run(federation):
    covey("run", write_job(federation.folder), "--out", federation.folder / "runs/first")
    program, *flags = block("docs/report.md", "tensorboard").split()
    where = ["--host", "127.0.0.1", "--port", federation.port]
    federation.start(*flags, *where, program=[Path(sys.executable).with_name(program)], label=program).says(
        "CTRL+C"
    )
    url = f"http://127.0.0.1:{federation.port}/data/plugin/scalars/tags"
    wait_until(lambda: "test/accuracy" in json.load(DIRECT.open(url)).get("first", {}))
