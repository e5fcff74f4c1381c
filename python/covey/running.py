"""Runs a job from Python, as `covey run` does."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Mapping

FOLDER_LINE = "run folder: "


class RunError(RuntimeError):
    """Its text is Covey's cause and next step. `status` is the command's exit status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Run:
    """A finished run. `metrics` has a dict for each round, as in metrics.jsonl."""

    folder: Path
    weights: Path
    report: Path
    summary: dict[str, Any] = field(repr=False)
    metrics: list[dict[str, Any]] = field(repr=False)


def find_executable() -> str:
    """The one installed with this package comes first: a notebook's PATH often lacks its environment."""
    prefixes = list(Path(__file__).resolve().parents)[2:5]
    folders = [str(prefix / "bin") for prefix in prefixes] + os.get_exec_path()
    found = shutil.which("covey", path=os.pathsep.join(folders))
    if found is None:
        raise RunError("the `covey` command is not installed\n hint: install it, or put it on PATH", 2)
    return found


def as_yaml(value: object) -> str:
    def plain(item: Any) -> object:
        if isinstance(item, os.PathLike):
            return os.path.abspath(item)
        if hasattr(item, "tolist"):
            return item.tolist()
        raise TypeError(f"a job cannot hold a {type(item).__name__}: give numbers, text, lists and dicts")

    return json.dumps(value, default=plain, ensure_ascii=False, indent=1)


def relay(stream: IO[str], last_lines: deque[str]) -> None:
    """A notebook shows only what goes through its own sys.stderr."""
    for line in stream:
        sys.stderr.write(line)
        last_lines.append(line)


def with_this_python() -> dict[str, str]:
    """The job's functions and scripts need the notebook's own packages."""
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    return {"COVEY_PYTHON": sys.executable, **os.environ, "PATH": path}


def execute(arguments: list[str]) -> Path:
    last_lines: deque[str] = deque(maxlen=40)
    with subprocess.Popen(
        [find_executable(), "run", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        env=with_this_python(),
    ) as process:
        assert process.stdout and process.stderr
        try:
            relay(process.stderr, last_lines)
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
            relay(process.stderr, last_lines)
            raise
        output = process.stdout.read()
    if process.returncode != 0:
        message = "".join(["\n", *last_lines]).rpartition("\nerror: ")[2].strip()
        raise RunError(message or f"covey ended with status {process.returncode}", process.returncode)
    return Path(output.rpartition(FOLDER_LINE)[2].rstrip("\n"))


def run(
    job: str | os.PathLike[str] | Mapping[str, Any],
    *,
    out: str | os.PathLike[str] | None = None,
    set: Mapping[str, Any] | None = None,
    resume: bool = False,
    device: str | None = None,
    gpus: str | None = None,
    clients: int | None = None,
    parallel: int | None = None,
    quiet: bool = False,
) -> Run:
    """Runs a job file, or a job given as a dict, whose paths are then relative to the current folder.

    The keywords are the command's flags, as in set={"local.lr": 0.05}.
    An interrupt writes a checkpoint first.
    """
    values = {
        "--out": out and os.fspath(out),
        "--device": device,
        "--gpus": gpus,
        "--clients": clients,
        "--parallel": parallel,
    }
    flags = [f"{flag}={value}" for flag, value in values.items() if value is not None]
    flags += [flag for flag, is_set in (("--resume", resume), ("--quiet", quiet)) if is_set]
    flags += [f"--set={key}={as_yaml(value)}" for key, value in (set or {}).items()]
    if isinstance(job, Mapping):
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", dir=".", prefix=".job-", suffix=".yaml"
        ) as file:
            file.write(as_yaml({"name": "job", **job}))
            file.flush()
            try:
                folder = execute([*flags, file.name])
            except RunError as error:
                place = rf"\S*{re.escape(os.path.basename(file.name))}(:\d+)?"
                raise RunError(re.sub(place, "the job", str(error)), error.status) from None
    else:
        folder = execute([*flags, os.path.abspath(job)])
    folder = Path(out or folder).resolve()
    with open(folder / "metrics.jsonl", encoding="utf-8") as lines:
        metrics = [json.loads(line) for line in lines]
    summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    return Run(folder, folder / "model.safetensors", folder / "report.html", summary, metrics)
