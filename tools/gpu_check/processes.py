"""Starts a step's processes so that none can outlive it, and hold the GPU while the next is timed."""

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
# A process that is stuck in the driver cannot be killed, and must not hold up the rest.
SECONDS_TO_DIE = 5

Process = subprocess.Popen[bytes]
prctl = ctypes.CDLL(None).prctl


def start(
    command: Sequence[str], environment: Mapping[str, str], folder: Path, out: IO[bytes], log: IO[bytes]
) -> Process:
    # Rivals and workers make groups of their own. Once orphaned, they become this process's children.
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    return subprocess.Popen(
        command,
        env=environment,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=out,
        stderr=log,
        start_new_session=True,
        preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0),
    )


def children() -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            if int(path.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(path.parent.name))
    return found


def end_all(processes: list[Process]) -> None:
    """Kills their groups, and then whatever has left those."""
    deadline = time.monotonic() + SECONDS_TO_DIE
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(deadline - time.monotonic())
    while time.monotonic() < deadline and (orphans := children()):
        for orphan in orphans:
            os.kill(orphan, signal.SIGKILL)
            os.waitpid(orphan, os.WNOHANG)
        time.sleep(0.01)
