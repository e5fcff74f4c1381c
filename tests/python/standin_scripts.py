"""Runs a script written for NVFlare or Flower, in this Python."""

import os
import subprocess
import sys
import textwrap

import numpy as np

from harness import ROOT, covey, write_job

START = {"w": np.zeros(2, np.float32)}


def run_standin(folder, api, source, *flags, start=START, status=0, env=None, trainer=None, **keys):
    """By default one round of two clients. The script is folder/script.py, and the run folder/run."""
    (folder / "script.py").write_text(source)
    trainer = {"api": api, **(trainer or {})}
    trainer.setdefault("command", [sys.executable] if "app" in trainer else [sys.executable, "script.py"])
    if start is not None:
        np.savez(folder / "start.npz", **start)
        keys["init"] = "start.npz"
    job = write_job(folder, {"rounds": 1, "clients": 2, "trainer": trainer}, **keys)
    return covey("run", job, "--out", folder / "run", *flags, status=status, env=env)


def in_python(api, source):
    """What a program prints with only the stand-in and the standard library to import."""
    paths = [ROOT / "python", ROOT / "python/standins" / api]
    result = subprocess.run(
        [sys.executable, "-B", "-S", "-c", textwrap.dedent(source)],
        env={"PYTHONPATH": os.pathsep.join(map(str, paths))},
        capture_output=True,
        text=True,
    )
    return result.stdout + result.stderr
