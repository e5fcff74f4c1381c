"""The flags that speed.py and write_inputs.py share."""

import argparse
from collections.abc import Collection
from functools import partial
from pathlib import Path

from workloads import ALL_WORKLOADS, MNIST_FILES, WORKLOADS, Workload, rehearsal_of


def names_among(known: Collection[str], listed: str) -> list[str]:
    names = list(dict.fromkeys(filter(None, listed.split(","))))
    if unknown := [name for name in names if name not in known]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(known)}")
    return names


def add_names(
    parser: argparse.ArgumentParser, flag: str, known: Collection[str], more_help: str = ""
) -> None:
    parser.add_argument(
        flag, type=partial(names_among, known), metavar="A,B", help=f"of {', '.join(known)}{more_help}"
    )


def add_workload_options(parser: argparse.ArgumentParser) -> None:
    add_names(parser, "--workloads", ALL_WORKLOADS)
    parser.add_argument(
        "--mnist", type=Path, help="a folder with MNIST and train-writers.npy, for the real writers"
    )
    parser.add_argument(
        "--rehearse", action="store_true", help="tiny sizes, for the stand-in, with the rivals on the CPU"
    )


def chosen_workloads(
    parser: argparse.ArgumentParser, options: argparse.Namespace, needs_data: bool = True
) -> list[Workload]:
    names = options.workloads or [name for name, each in WORKLOADS.items() if options.mnist or not each.real]
    workloads = [ALL_WORKLOADS[name] for name in names]
    if needs_data and not options.mnist and any(workload.real for workload in workloads):
        parser.error("the real writers need --mnist")
    if options.mnist and (missing := [name for name in MNIST_FILES if not (options.mnist / name).is_file()]):
        parser.error(f"--mnist: {options.mnist} has no {missing[0]}; see 'MNIST by writer' in docs/data.md")
    return list(map(rehearsal_of, workloads)) if options.rehearse else workloads
