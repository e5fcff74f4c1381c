"""Runs scripts that use the Python client, in this Python, and brings back what they saw."""

import json
import os
import pickle
import sys
import textwrap
from pathlib import Path

from harness import ROOT, covey, metrics, model_file, write_job

PRELUDE = """\
import pickle
import covey

def keep(value):
    with open("kept.pickle", "wb") as file:
        pickle.dump(value, file)

def error_of(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except Exception as error:
        return f"{type(error).__name__}: {error}"

"""


def run_script(folder, source, *, status=0, trainer=None, **keys):
    """By default one round of two clients, in one process, and an evaluation. The run is folder/run."""
    (folder / "train.py").write_text(PRELUDE + textwrap.dedent(source))
    trainer = {"command": [sys.executable, "train.py"], **(trainer or {})}
    job = write_job(folder, {"rounds": 1, "clients": 2, "trainer": trainer}, **keys)
    return covey("run", job, "--out", folder / "run", "--parallel", 1, status=status)


def kept(folder):
    """What the script last passed to keep()."""
    return pickle.loads((folder / "kept.pickle").read_bytes())


def structure(run):
    text = model_file(run)[0]["__metadata__"].get("structure")
    return text and json.loads(text)


def run_example(name, out):
    """Returns the evaluation after two rounds. The example's python3 is this Python."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    job = ROOT / "examples" / name / "job.yaml"
    covey("run", job, "--out", out, "--parallel", 1, "--set", "rounds=2", env={"PATH": path})
    return metrics(out)[-1]["test"]
