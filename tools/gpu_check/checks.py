"""Steps that use Covey as its users do, and look at what it gives."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from gpu_check.rig import ROOT
from gpu_check.step import Failed, Shell, Skipped, need_modules

LEAST_ACCURACY = 0.965  # as in tests/slow
# A linear model is all that the stand-in has time for. Chance would give 10%.
REHEARSED_WRITERS = ("--set", "model=logistic", "--set", "rounds=2")
LEAST_REHEARSED_ACCURACY = 0.25


def train(shell: Shell, job: Path, name: str, *flags: str) -> Path:
    """Gives the run folder."""
    shell.covey("run", job, "--device", "cuda", "--out", shell.scratch / name, *flags)
    shell.note((shell.scratch / name / "summary.json").read_text())
    return shell.scratch / name


def summary_of(run: Path) -> dict[str, Any]:
    return dict(json.loads((run / "summary.json").read_text()))


def describe_card(shell: Shell) -> str:
    shell.covey("--version")
    shell.note(f"Python {sys.version}")
    shell.run("uname", "-a")
    shell.run(shell.tool("nvidia-smi"), "-q")
    query = "--query-gpu=name,driver_version,memory.total"
    return shell.output(shell.tool("nvidia-smi"), query, "--format=csv,noheader").strip()


def self_check(precision: str, shell: Shell) -> None:
    """Every run on a GPU begins with it."""
    job, data = shell.scratch / "job.yaml", {"synthetic": {"shape": [4], "clients": 2, "test": 0}}
    job.write_text(json.dumps({"rounds": 1, "model": "logistic", "precision": precision, "data": data}))
    train(shell, job, "run")


def writers_job(shell: Shell) -> tuple[Path, tuple[str, ...]]:
    """examples/writers.yaml beside its data, and the flags for it."""
    if not shell.rig.pack.mnist.is_dir():
        raise Skipped("the pack has no MNIST")
    job = shell.scratch / "writers.yaml"
    if not job.exists():
        shutil.copyfile(ROOT / "examples/writers.yaml", job)
        (shell.scratch / "mnist").symlink_to(shell.rig.pack.mnist)
    return job, REHEARSED_WRITERS if shell.rig.rehearsal else ()


def writers_learn(shell: Shell) -> str:
    job, flags = writers_job(shell)
    summary = summary_of(train(shell, job, "learning", *flags))
    accuracy, least = summary["test"]["accuracy"], LEAST_REHEARSED_ACCURACY if flags else LEAST_ACCURACY
    found = (
        f"{accuracy:.2%} in {summary['precision']}, {summary['rounds']} rounds, {summary['seconds']:.1f} s"
    )
    if not accuracy >= least:
        raise Failed(f"{found}, where {least:.1%} is the least")
    return found


def writers_repeat(shell: Shell) -> str:
    job, flags = writers_job(shell)
    first, rerun = (train(shell, job, name, *flags) for name in ("first", "rerun"))
    train(shell, job, "resume", *flags, "--set", f"rounds={summary_of(first)['rounds'] // 2}")
    resume = train(shell, job, "resume", *flags, "--resume")
    for run in (rerun, resume):
        if (run / "model.safetensors").read_bytes() != (first / "model.safetensors").read_bytes():
            raise Failed(f"a {run.name} gives other bytes")
    return "a rerun and a resume give the same bytes"


def tuned_writers(shell: Shell) -> str:
    job, flags = writers_job(shell)
    shell.covey("tune", job, "--device", "cuda", *flags)
    return f"{writers_learn(shell)}; {writers_repeat(shell)}"


def list_gpus(shell: Shell) -> str:
    shell.covey("gpus")
    gpus = json.loads(shell.output(shell.rig.pack.covey, "gpus", "--json"))["gpus"]
    if not gpus or not all(0 < gpu["free_bytes"] <= gpu["total_bytes"] for gpu in gpus):
        raise Failed("it lists no GPU, or one with no free memory")
    return f"{len(gpus)} listed"


def consult_doctor(shell: Shell) -> str:
    report = json.loads(shell.output(shell.rig.pack.covey, "doctor", "--json", allowed=(0, 1)))
    excused = ["cpu-only-build"] * shell.rig.rehearsal
    for finding in report["findings"]:
        if finding["severity"] == "error" and finding["code"] not in excused:
            raise Failed(f"{finding['code']}: {finding['message']}")
    proofs = sum(finding["code"] == "proof-passed" for finding in report["findings"])
    if not proofs:
        raise Failed(f"it proved nothing, and its verdict is {report['verdict']}")
    return f"proofs passed: {proofs}"


def pytorch_example(shell: Shell) -> str:
    need_modules("torch")
    flags = ("--set", "rounds=1", "--clients", "1") if shell.rig.rehearsal else ()
    summary = summary_of(train(shell, ROOT / "examples/pytorch/job.yaml", "run", *flags))
    # Null where the driver does not say which process has what, as in most containers.
    used = [client["used_gpu"] for client in summary["clients"].values()]
    if False in used and not shell.rig.rehearsal:
        raise Failed(f"{used.count(False)} of {len(used)} clients never used the GPU")
    return f"{used.count(True)} of {len(used)} clients are known to have used the GPU"


def compare_busy_shares(shell: Shell) -> str:
    """The log has nvidia-smi's figure, every half second, among Covey's own."""
    shell.start(
        shell.tool("nvidia-smi"), "--query-gpu=utilization.gpu", "--format=csv,noheader", "-lms", "500"
    )
    run = train(shell, ROOT / "examples/synthetic.yaml", "run", *made_up_writers(shell, 100, 300))
    return f"{summary_of(run)['devices'][0]['busy']:.0%} by Covey; see the log for nvidia-smi's"


def made_up_writers(shell: Shell, cohort: int, rounds: int) -> list[str]:
    """The flags that give examples/synthetic.yaml the writers' sizes."""
    keys = f"model=fedavg-cnn cohort={cohort} data.synthetic.examples=112 local.batch=16"
    keys += f" rounds={rounds} evaluate.every=100"
    if shell.rig.rehearsal:
        keys += " model=logistic cohort=1 data.synthetic.examples=2 data.synthetic.test=2 rounds=1"
    return [word for key in keys.split() for word in ("--set", key)]
