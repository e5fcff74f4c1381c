"""Runs Covey once, and reads back what it measured."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DEFAULT_EXECUTABLE = Path(__file__).resolve().parents[1] / "build/covey"


@dataclass(frozen=True)
class Run:
    summary: dict[str, Any]
    rounds: list[dict[str, Any]]

    @property
    def device(self) -> dict[str, Any]:
        return dict(self.summary["devices"][0])


def run_covey(executable: Path, job: Path, *flags: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(executable), "run", str(job), "--out", folder, "--quiet", *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        lines = Path(folder, "metrics.jsonl").read_text().splitlines()
        return Run(json.loads(Path(folder, "summary.json").read_text()), [json.loads(line) for line in lines])
