"""Describes the device that is timed, and the rivals' packages."""

import importlib.metadata
import json
import tempfile
from contextlib import suppress
from pathlib import Path

from covey_run import covey_output, run_covey
from results import Machine
from rivals import RIVALS
from rivals.task import cores


def device_name(executable: Path, device: str) -> str:
    if device == "cuda":  # This runs no kernel, so a wrong one is left to fail its workloads.
        gpus = json.loads(covey_output([executable, "gpus", "--json"]))["gpus"]
        return str(gpus[0]["name"]) if gpus else "no GPU"
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.yaml")
        job.write_text(json.dumps({"rounds": 1, "model": "logistic", "data": {"synthetic": {"shape": [1]}}}))
        return str(run_covey(executable, job, "--device", "cpu").device["name"])


def describe_machine(executable: Path, device: str, rehearsal: bool = False) -> Machine:
    versions = {}
    for package in dict.fromkeys(package for rival in RIVALS.values() for package in rival.packages):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return Machine(device, device_name(executable, device), cores(), versions, rehearsal)
