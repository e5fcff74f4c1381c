"""Jobs for bare_worker.py, and what they leave."""

import sys
from pathlib import Path

import bare_worker

from harness import covey, weights, write_job

COMMAND = [sys.executable, "-B", "-S", bare_worker.__file__]


def bare_job(folder, before="", trainer=None, **keys):
    folder.mkdir(exist_ok=True)
    trainer = {"command": COMMAND, "config": {"before": before}, **(trainer or {})}
    return write_job(
        folder, {"rounds": 1, "clients": 3, "trainer": trainer, "evaluate": {"every": 0}}, **keys
    )


def run_bare(folder, before="", *flags, status=0, env=None, **keys):
    """The run is folder/run. Returns what it wrote to stderr."""
    job = bare_job(folder, before, **keys)
    return covey("run", job, "--out", folder / "run", *flags, status=status, env=env).stderr


def weight(folder):
    return float(weights(folder / "run")["w"])


def events(folder, kind=None):
    return [event for event in bare_worker.events(folder / "events") if kind in (None, event["event"])]


def most_at_once(noted, gpu=None):
    """The most tasks that were between their beginning and their end."""
    running = most = 0
    for event in noted:
        if gpu in (None, event["gpus"]):
            running += 1 if event["event"] == "begin" else -1
            most = max(most, running)
    return most


def processes_with(mark):
    """Those whose environment holds the mark."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if mark.encode() in (process / "environ").read_bytes():
                found.append(int(process.name))
        except OSError:
            continue
    return found
