"""Steps that work on the benchmark's workloads, through the scripts in bench/."""

import json
import statistics
from pathlib import Path

from gpu_check.step import Failed, Shell, Skipped, Word, need_modules
from rivals import RIVALS

# A rehearsal's rivals run on the CPU, where there are no graphs.
UNDERSTUDIES = {"torch-loop-graph": "torch-loop", "torch-vmap-graph": "torch-vmap"}


def write_inputs(shell: Shell) -> None:
    """Of every workload, since importing PyTorch takes longer than the rest."""
    need_modules("torch", "torchvision")
    mnist = shell.rig.pack.mnist
    shell.bench("write_inputs.py", shell.rig.inputs, *["--mnist", str(mnist)] * mnist.is_dir())


def job_of(workload: str, shell: Shell) -> Path:
    if not (shell.rig.inputs / workload / "task.json").exists():
        raise Skipped("its inputs were not written")
    return shell.rig.inputs / workload / "job.yaml"


def check(workload: str, precision: str, shell: Shell) -> None:
    shell.covey(
        "run", job_of(workload, shell), "--device", "cuda", "--check", "--set", f"precision={precision}"
    )


def tune(workload: str, shell: Shell) -> None:
    shell.covey("tune", job_of(workload, shell), "--device", "cuda")


def profile(workload: str, shell: Shell) -> None:
    shell.covey("run", job_of(workload, shell), "--device", "cuda", "--profile")


def run_speed(workload: str, shell: Shell, *flags: str) -> dict[str, float]:
    """Gives the median milliseconds of each contestant so far."""
    job_of(workload, shell)
    rig = shell.rig
    paths: list[Word] = ["--covey", rig.pack.covey, "--inputs", rig.inputs, "--out", rig.speeds]
    shell.bench("speed.py", *paths, "--workloads", workload, "--merge", "--strict", "--turns", "1", *flags)
    (contest,) = (
        each for each in json.loads(rig.speeds.read_text())["contests"] if each["workload"] == workload
    )
    measured = (entry for entry in contest["entries"] if entry["status"] == "measured")
    return {entry["contestant"]: statistics.median(entry["seconds"]) * 1e3 for entry in measured}


def time_covey(workload: str, tuned: bool, shell: Shell) -> str:
    times = run_speed(workload, shell, "--rivals", "", *["--untuned"] * (not tuned))
    if tuned:
        return f"{times['Covey']:.3f} ms, and {times['Covey, bf16']:.3f} in bf16"
    return f"{times['Covey, untuned']:.3f} ms"


def time_rival(workload: str, name: str, trial_seconds: float, shell: Shell) -> str:
    rival = RIVALS[UNDERSTUDIES.get(name, name) if shell.rig.rehearsal else name]
    need_modules(*rival.packages)
    times = run_speed(
        workload, shell, "--no-covey", "--rivals", rival.name, "--trial-seconds", str(trial_seconds)
    )
    ratio = f", {times[rival.title] / times['Covey']:.2f} times Covey's" if "Covey" in times else ""
    return f"{times[rival.title]:.3f} ms{ratio}"


def measure_target(name: str, shell: Shell) -> str:
    """A missed target is a result, and no failure."""
    try:
        shell.bench("targets.py", "--covey", shell.rig.pack.covey, "--only", name)
    except Failed:
        if failures := [line for line in shell.printed().splitlines() if "| failed: " in line]:
            raise Failed(failures[0].strip("| ")) from None
        raise
    met, missed = (shell.printed().count(f"| {word} |\n") for word in ("yes", "**no**"))
    return f"met {met} of {met + missed}"


def measure_overheads(shell: Shell) -> None:
    shell.bench("overhead.py", "--covey", shell.rig.pack.covey)
