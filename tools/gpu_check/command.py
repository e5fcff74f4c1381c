"""Checks and times Covey on a real GPU, in stages with the most valuable first.

  tools/check-gpu --pack --mnist DIR    where Covey is built, after `make test`
  tools/check-gpu OUT first speed       where the GPU is, with this tree and build/gpu/: at most 8.5 minutes
  tools/check-gpu OUT sanitize rivals   at most 6.5 minutes
  tools/check-gpu OUT --rehearse        anywhere: the same on the stand-in, at tiny sizes

With no NAME, those four stages run. --list shows them all, and their steps. Each stage leaves one new archive
in OUT. A step that fails, hangs or is skipped is named, and makes the exit status 1; the rest go on.

Times, tuning and compiled rivals are kept for each card in build/gpu-work/, so that a later call adds to the
table, and its rivals go on where the last stopped. Variables such as COVEY_KERNELS reach every step.
"""

import argparse
import os
import signal
import sys
import tempfile
from pathlib import Path

from gpu_check.archive import Archive
from gpu_check.outcomes import Outcome, table
from gpu_check.pack import Pack, PackError, make_pack
from gpu_check.rig import ROOT, Rig
from gpu_check.runner import Runner
from gpu_check.stages import Stage, all_stages
from gpu_check.step import Step
from options import add_names
from workloads import WORKLOADS


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("out", type=Path, nargs="?", metavar="OUT", help="the folder for the archives")
    add("names", nargs="*", metavar="NAME", help="a stage, a step, or what a step's name has before a /")
    add("--without", action="append", default=[], metavar="NAME", help="leave these steps out; repeatable")
    add_names(parser, "--workloads", WORKLOADS)
    add("--patience", type=float, default=1, metavar="FACTOR", help="multiplies every time limit")
    add("--rehearse", action="store_true", help="use the stand-in, whose figures mean nothing")
    add("--list", action="store_true", help="show the stages and steps, with their limits")
    add("--pack", action="store_true", help="make the pack: stripped programs and MNIST")
    add("--pack-folder", type=Path, default=ROOT / "build/gpu", metavar="DIR", help="where it is (build/gpu)")
    add(
        "--build",
        type=Path,
        default=os.environ.get("COVEY_BUILD", ROOT / "build"),
        metavar="DIR",
        help="to pack (COVEY_BUILD, or build)",
    )
    add(
        "--mnist",
        type=Path,
        default=os.environ.get("COVEY_MNIST"),
        metavar="DIR",
        help="to pack: MNIST by writer (COVEY_MNIST)",
    )
    return parser


def is_among(step: Step, names: list[str]) -> bool:
    return any(map(step.is_called, names))


def run_stage(runner: Runner, stage: Stage, names: list[str], out: Path, archives: list[Archive]) -> None:
    is_whole = stage.name in names or (stage.by_default and not names)
    steps = [
        step for step in stage.steps if (is_whole or is_among(step, names)) and not runner.is_left_out(step)
    ]
    if not steps:
        return
    done = [step for step in steps if step.once and runner.has_passed(step) and not is_among(step, names)]
    with tempfile.TemporaryDirectory() as logs:
        archives.append(archive := Archive(runner.rig, stage.name, out, Path(logs)))
        archive.outcomes += [Outcome(step.name, "passed", "in an earlier call") for step in done]
        runner.run_stage([step for step in steps if step not in done], stage.seconds, archive)


def run_stages(runner: Runner, stages: list[Stage], names: list[str], out: Path) -> bool:
    """Returns whether every step passed."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    out.mkdir(parents=True, exist_ok=True)
    runner.rig.work.mkdir(parents=True, exist_ok=True)
    archives: list[Archive] = []
    problems = []
    try:
        for stage in stages:
            run_stage(runner, stage, names, out, archives)
    except KeyboardInterrupt:
        problems.append("the call was stopped")

    print(f"\n{runner.rig.title}")
    for archive in archives:
        print(archive.path, *table(archive.outcomes), sep="\n")
    statuses = [outcome.status for archive in archives for outcome in archive.outcomes]
    problems += [
        f"{statuses.count(each)} {each}" for each in ("failed", "hung", "skipped") if each in statuses
    ]
    print("REHEARSAL: " * runner.rig.rehearsal + ", ".join([f"{statuses.count('passed')} passed", *problems]))
    return bool(statuses) and not problems


def main() -> None:
    parser = make_parser()
    options = parser.parse_intermixed_args()
    pack, stages = Pack(options.pack_folder.resolve()), all_stages(options.workloads or list(WORKLOADS))
    if options.list:
        for stage in stages:
            print(f"{stage.name}: {stage.seconds} s{', only by name' * (not stage.by_default)}")
            print(*(f"  {step.name}: {step.seconds} s" for step in stage.steps), sep="\n")
        return
    if options.pack:
        if not options.mnist:
            parser.error("--pack needs --mnist or COVEY_MNIST; see 'MNIST by writer' in docs/data.md")
        try:
            print(f"{pack.folder}: {make_pack(pack, options.build, options.mnist) / 2**20:.1f} MiB")
        except PackError as error:
            sys.exit(f"error: {error}")
        return

    stage_names = [stage.name for stage in stages]
    steps = [step for stage in stages for step in stage.steps]
    if options.out is None or str(options.out) in stage_names:
        parser.error("name the folder for the archives first")
    for name in [name for name in options.names if name not in stage_names] + options.without:
        if not any(step.is_called(name) for step in steps):
            parser.error(f"there is no step {name!r}; see --list")
    if not options.patience > 0:
        parser.error("--patience must be above 0")
    if not pack.compressed.is_dir():
        parser.error(f"there is no pack in {pack.folder}: make one with --pack")
    pack.unpack()
    rig = Rig(pack, options.rehearse)
    if rig.card.is_stand_in and not rig.rehearsal:
        parser.error("the driver is the stand-in: give --rehearse, or take it out of LD_LIBRARY_PATH")
    runner = Runner(rig, options.patience, lambda step: is_among(step, options.without))
    sys.exit(not run_stages(runner, stages, options.names, options.out))
