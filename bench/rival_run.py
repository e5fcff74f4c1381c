"""Runs a rival in a process of its own, and reads back what it measured."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from inputs import Inputs
from rivals import Rival

TIME_LIMIT_SECONDS = 900  # A first trial compiles every setting.


class RivalError(RuntimeError):
    pass


@dataclass(frozen=True)
class RivalRun:
    variant: str
    seconds: list[float]
    peak_bytes: int
    process_seconds: float


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "covey/bench")


def environment(inputs: Inputs) -> dict[str, str]:
    settings = {
        "PYTHONPATH": os.pathsep.join(
            filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
        ),
        "JAX_PLATFORMS": inputs.task.device,
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        # What tuning has compiled, the timed process loads, as a user's second run would.
        "JAX_COMPILATION_CACHE_DIR": str(cache_folder() / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "TORCHINDUCTOR_CACHE_DIR": str(cache_folder() / "inductor"),
    }
    if inputs.task.device == "cpu":
        # glibc would hand large tensors back to the kernel, and fault them in again at every step.
        settings |= {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
        settings |= {"CUDA_VISIBLE_DEVICES": ""}
    return {**os.environ, **settings}


def launch(inputs: Inputs, *arguments: str | Path) -> str:
    """Returns what it printed. Its workers end with it, so that they cannot slow the next contestant."""
    log = inputs.folder / "rival.log"
    command = [sys.executable, "-m", "rivals", *map(str, arguments)]
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=environment(inputs), stdout=output, stderr=output, start_new_session=True
        )
    try:
        status = process.wait(TIME_LIMIT_SECONDS)
    except subprocess.TimeoutExpired:
        raise RivalError(f"took over {TIME_LIMIT_SECONDS} s") from None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    printed = log.read_text(errors="replace").strip()
    if status != 0:
        print(printed[-3000:], file=sys.stderr)
        raise RivalError(
            printed.splitlines()[-1][:200] if printed and status > 0 else f"exit status {status}"
        )
    return printed


def run_rival(rival: Rival, inputs: Inputs, cohorts: list[list[int]], variant: str | None) -> RivalRun:
    task = replace(inputs.task, cohorts=cohorts).save(inputs.folder / f"time-{rival.name}.json")
    began = time.perf_counter()
    launch(inputs, "time", rival.name, task, *(("--variant", variant) if variant else ()))
    seconds = time.perf_counter() - began
    return RivalRun(**json.loads(task.with_suffix(".answer").read_text()), process_seconds=seconds)
