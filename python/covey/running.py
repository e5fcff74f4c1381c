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
from pathlib import Path
from typing import IO, Any, Iterable, Mapping, overload

from covey.job_objects import with_files
from covey.progress import Progress, is_in_notebook
from covey.results import Run, Sweep

FOLDER_LINE = " folder: "


class RunError(RuntimeError):
    """Its text is Covey's cause and next step. `status` is the command's exit status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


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
    progress = Progress()
    for line in stream:
        progress.show(line)
        last_lines.append(line)


def with_this_python() -> dict[str, str]:
    """The job's functions and scripts need the notebook's own packages."""
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    pace = {"COVEY_PROGRESS_SECONDS": "0.5"} if is_in_notebook() else {}
    return {"COVEY_PYTHON": sys.executable, **pace, **os.environ, "PATH": path}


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
    return Path(output.rstrip("\n").rpartition("\n")[2].partition(FOLDER_LINE)[2])


def as_typed(value: Any) -> str:
    """As one would type it, since it names a run's folder."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{as_typed(key)}: {as_typed(part)}" for key, part in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(as_typed, value)) + "]"
    text = as_yaml(value)
    return text[1:-1] if re.fullmatch(r'"[\w./][\w./:@+-]*\w"', text) else text


def swept(key: str, values: Iterable[Any]) -> str:
    if isinstance(values, str):
        raise TypeError(f"sweep: give a list of values for {key!r}, and not one text")
    return ",".join(as_typed(with_files(value, key)) for value in values)


def execute_dict(job: Mapping[str, Any], flags: list[str]) -> Path:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=".", prefix=".job-", suffix=".yaml") as file:
        file.write(as_yaml({"name": "job", **with_files(job)}))
        file.flush()
        try:
            return execute([*flags, file.name])
        except RunError as error:
            place = rf"\S*{re.escape(os.path.basename(file.name))}(:\d+)?"
            raise RunError(re.sub(place, "the job", str(error)), error.status) from None


@overload
def run(
    job: str | os.PathLike[str] | Mapping[str, Any] | None = ..., *, sweep: None = ..., **keys: Any
) -> Run: ...


@overload
def run(
    job: str | os.PathLike[str] | Mapping[str, Any] | None = ...,
    *,
    sweep: Mapping[str, Iterable[Any]],
    **keys: Any,
) -> Sweep: ...


def run(
    job: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    out: str | os.PathLike[str] | None = None,
    set: Mapping[str, Any] | None = None,
    resume: bool = False,
    device: str | None = None,
    gpus: str | None = None,
    clients: int | None = None,
    parallel: int | None = None,
    quiet: bool = False,
    **keys: Any,
) -> Run | Sweep:
    """Runs a job file, or a job given as a dict or as keywords, whose paths then start at the current folder.

        covey.run(model=net, data={"train": {"x": images, "y": labels}}, rounds=20)

    `model` may be a PyTorch module, a function that makes one, or a Keras model. `data.train` and `data.test`
    may be arrays by name, a DataFrame or a data set. `algorithm` may be a class, and `loss` a function.
    These are saved under runs/inputs. The module itself is not changed: the result has the trained weights.

    `sweep` gives the values to try for some keys, as in {"seed": [0, 1, 2]}, and the result is then a Sweep.
    The other keywords are the command's flags, as in set={"local.lr": 0.05}.
    A failure raises RunError. An interrupt writes a checkpoint first.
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
    is_file = isinstance(job, (str, os.PathLike))
    changes = {**(keys if is_file else {}), **(set or {})}
    flags += [f"--set={key}={as_yaml(with_files(value, key))}" for key, value in changes.items()]
    flags += [f"--sweep={key}={swept(key, choices)}" for key, choices in (sweep or {}).items()]
    if isinstance(job, (str, os.PathLike)):
        folder = execute([*flags, os.path.abspath(job)])
    else:
        folder = execute_dict({**(job or {}), **keys}, flags)
    return (Sweep if sweep else Run).read(Path(out or folder))
