"""A step, the ways in which it can end, and what it runs its commands with."""

import importlib.util
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from gpu_check import processes
from gpu_check.rig import ROOT, Rig

Word = str | Path
NVIDIA_TOOLS = ("nvidia-smi", "compute-sanitizer")


class Failed(Exception):
    pass


class Skipped(Exception):
    """In whole or in part."""


class OutOfTime(Exception):
    pass


def describe_exit(status: int, printed: str) -> str:
    if status < 0:
        return f"crashed: {signal.strsignal(-status)}"
    lines = printed.strip().splitlines()
    errors = [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]
    hints = [line.strip() for line in lines if line.startswith(" hint: ")]
    return "; ".join(errors[:1] + hints[:1] if errors else [f"exit status {status}", *lines[-1:]])


@dataclass
class Shell:
    """One step's. Its commands share a deadline, a log and a scratch folder."""

    rig: Rig
    deadline: float
    log: IO[bytes]
    scratch: Path
    started: list[processes.Process] = field(default_factory=list)

    def start(self, *command: Word, out: IO[bytes] | None = None, **settings: str) -> processes.Process:
        words = list(map(str, command))
        self.note(f"$ {shlex.join([*(f'{name}={value}' for name, value in settings.items()), *words])}")
        # What a killed command leaves goes with the scratch folder.
        environment = {**self.rig.environment, "TMPDIR": str(self.scratch), **settings}
        self.started.append(processes.start(words, environment, ROOT, out or self.log, self.log))
        return self.started[-1]

    def wait(self, process: processes.Process) -> int:
        try:
            return process.wait(max(0, self.deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            raise OutOfTime from None

    def run(
        self, *command: Word, out: IO[bytes] | None = None, allowed: Collection[int] = (0,), **settings: str
    ) -> None:
        earlier = len(self.printed())
        status = self.wait(self.start(*command, out=out, **settings))
        if status not in allowed:
            raise Failed(describe_exit(status, self.printed()[earlier:]))

    def output(self, *command: Word, allowed: Collection[int] = (0,)) -> str:
        """Its standard output, which the log gets too."""
        with tempfile.TemporaryFile() as out:
            try:
                self.run(*command, out=out, allowed=allowed)
            finally:
                out.seek(0)
                self.log.write(content := out.read())
        return content.decode(errors="replace")

    def covey(self, *arguments: Word) -> None:
        self.run(self.rig.pack.covey, *arguments)

    def bench(self, script: str, *arguments: Word) -> None:
        self.run(
            sys.executable,
            f"bench/{script}",
            "--device",
            "cuda",
            *arguments,
            *["--rehearse"] * self.rig.rehearsal,
        )

    def note(self, line: str) -> None:
        self.log.write(f"{line}\n".encode())

    def printed(self) -> str:
        return Path(self.log.name).read_text(errors="replace")

    def tool(self, name: str) -> str:
        folders = os.pathsep.join([os.environ.get("PATH", ""), "/usr/local/cuda/bin"])
        if self.rig.rehearsal and name in NVIDIA_TOOLS:
            folders = str(self.rig.pack.stand_ins)
        if found := shutil.which(name, path=folders):
            return found
        raise Skipped(f"needs {name}")


def need_modules(*names: str) -> None:
    if missing := [name for name in names if importlib.util.find_spec(name) is None]:
        raise Skipped(f"needs a Python with {', '.join(missing)}")


@dataclass(frozen=True)
class Step:
    name: str  # GROUP or GROUP/CASE
    seconds: float  # its limit
    action: Callable[[Shell], str | None]  # gives what the table should say of it
    needs: tuple["Step", ...] = ()  # run first, unless they have passed on this card and build
    once: bool = False  # A stage leaves it out after it has passed on this card, whatever the build.

    @property
    def group(self) -> str:
        return self.name.partition("/")[0]

    def is_called(self, name: str) -> bool:
        return f"{self.name}/".startswith(f"{name}/")
