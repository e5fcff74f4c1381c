"""Measures what Covey adds to a user's own training script, and prints a table.

The comparison with Flower and NVFlare needs both, as `tools/conda-env frameworks` has them.
"""

import argparse
import contextlib
import importlib.metadata
import importlib.util
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from covey_run import DEFAULT_EXECUTABLE, CoveyError, run_covey
from rivals.scripted import Federation, run_in_own_framework
from rivals.task import cores
from table import markdown_table, rounded

SCRIPTS = Path(__file__).resolve().parent / "light_clients"
FC_SHAPE = (64, 10)
PEERS = {"flower": ("flwr", "Flower's simulation"), "nvflare": ("nvflare", "NVFlare's simulator")}

# What was measured, its result, the target, and whether that was met.
Row = tuple[str, str, str, bool]


@dataclass(frozen=True)
class Bench:
    executable: Path
    folder: Path

    def federation(self, api: str, clients: int, rounds: int, megabytes: float = 0) -> Federation:
        """The model is `fc`, and eight more tensors that make up the size."""
        script, app = str(SCRIPTS / f"light_{api}.py"), "app" if api == "flower" else None
        federation = Federation(api, script, str(self.folder), clients, rounds, app)
        ballast = np.ones(int(megabytes * 1e6 / 8 / 4), np.float32)
        others = {f"ballast{place}": ballast for place in range(8 if megabytes else 0)}
        np.savez(federation.start, allow_pickle=False, fc=np.zeros(FC_SHAPE, np.float32), **others)
        return federation

    def round_seconds(self, federation: Federation, parallel: int) -> list[float]:
        """Without the first round, in which the workers start."""
        run = run_covey(self.executable, federation.covey_job(), "--parallel", str(parallel))
        return [line["seconds"] for line in run.rounds[1:]]

    def peak_bytes(self, federation: Federation) -> tuple[int, int]:
        """Of Covey's own process, and of the files in memory through which weights and replies pass."""
        resident = files = 0
        with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile("w+") as log:
            command = [str(self.executable), "run", str(federation.covey_job()), "--out", out, "--quiet"]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log) as process:
                while process.poll() is None:
                    # The process may end, or close a file, as it is read.
                    with contextlib.suppress(OSError):
                        resident = max(resident, resident_peak(process.pid))
                        files = max(files, memory_files(process.pid))
                    time.sleep(0.002)
            if process.returncode != 0:
                log.seek(0)
                raise CoveyError(process.returncode, log.read())
        return resident, files


def resident_peak(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))


def memory_files(pid: int) -> int:
    links = (link for link in Path(f"/proc/{pid}/fd").iterdir() if "memfd:" in str(link.readlink()))
    return sum({status.st_ino: status.st_blocks * 512 for status in map(Path.stat, links)}.values())


def in_milliseconds(seconds: list[float]) -> str:
    middle, least, most = (rounded(pick(seconds) * 1e3) for pick in (statistics.median, min, max))
    return f"{middle} ms ({least} to {most})"


def overhead(bench: Bench) -> Iterator[Row]:
    clients = 10
    for api in ("covey", *PEERS):
        rounds = bench.round_seconds(bench.federation(api, clients, 21, megabytes=6.5), parallel=1)
        tasks = [seconds / clients for seconds in rounds]
        name = f"A task with a 6.5 MB model, `api: {api}`"
        yield name, in_milliseconds(tasks), "10 ms or less", statistics.median(tasks) <= 0.01


def peers(bench: Bench) -> Iterator[Row]:
    for api, (package, title) in PEERS.items():
        if importlib.util.find_spec(package) is None:
            raise RuntimeError(f"{package} is not installed; run this in `tools/conda-env frameworks`")
        federation = bench.federation(api, clients=100, rounds=6)
        ours = bench.round_seconds(federation, parallel=cores())
        theirs, _ = run_in_own_framework(federation, timeout=1800)
        ratio = statistics.median(theirs) / statistics.median(ours)
        name = f"A round of 100 light clients, against {title} {importlib.metadata.version(package)}"
        result = f"{in_milliseconds(ours)} against {in_milliseconds(theirs)}: {rounded(ratio)}x"
        yield name, result, "5x or more", ratio >= 5


def memory(bench: Bench) -> Iterator[Row]:
    megabytes = 100
    for clients in (10, 100):
        peaks = bench.peak_bytes(bench.federation("covey", clients, 2, megabytes))
        own, files = (peak / (megabytes * 1e6) for peak in peaks)
        name = f"Covey's peak memory with {clients} clients and a {megabytes} MB model"
        yield name, f"{own:.2f} models; {files:.2f} in shared files", "4 models or less", own <= 4


def run_targets(description: str, targets: dict[str, Callable[[Bench], Iterator[Row]]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--covey", type=Path, default=DEFAULT_EXECUTABLE, help="the executable")
    parser.add_argument("--only", choices=targets, action="append", help="repeatable")
    options = parser.parse_args()

    failed = False
    print(markdown_table(["Measure", "Result", "Target", "Met"], []))
    for name in options.only or targets:
        try:
            with tempfile.TemporaryDirectory() as folder:
                for measure, result, target, met in targets[name](
                    Bench(options.covey.resolve(), Path(folder))
                ):
                    print(f"| {measure} | {result} | {target} | {'yes' if met else '**no**'} |", flush=True)
        except (RuntimeError, OSError, subprocess.TimeoutExpired) as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            failed = True
    # A missed target is a result. Only a run that fails is an error.
    sys.exit(failed)


if __name__ == "__main__":
    run_targets(__doc__, {"overhead": overhead, "peers": peers, "memory": memory})
