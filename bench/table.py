"""The results as Markdown."""

import math
import statistics
from collections.abc import Iterable

from results import Contest, Entry, Machine, Results

NOTES = """\
- Times are medians, with the quartiles or, under five samples, the range. A sample is one round or,
  for an evaluation, the typical one of a process.
- The floor is computed: the model's dense operations at the measured {gflops} GFLOP/s, or its
  compulsory bytes at the measured {gigabytes} GB/s, whichever takes longer. Skipping zeros can beat it.
- Peak memory is {memory}.
- A process's time includes start-up and loading the data. It leaves out the search for a rival's best
  settings, from which JAX keeps what it compiled."""
MEMORY = {
    "cpu": "the resident peak, summed over a contestant's processes",
    "cuda": "what a contestant's allocator took on the GPU, without the driver's share",
}


def rounded(value: float) -> str:
    """To three figures, or to a whole number."""
    digits = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{digits}f}"


def markdown_table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def milliseconds(entry: Entry) -> str:
    if len(entry.seconds) == 1:
        return rounded(entry.median * 1e3)
    low, high = entry.spread
    return f"{rounded(entry.median * 1e3)} ({rounded(low * 1e3)} to {rounded(high * 1e3)})"


def ratio(entry: Entry, covey: Entry | None) -> str:
    return f"{rounded(entry.median / covey.median)}x" if covey else ""


def summary_row(contest: Contest, machine: Machine) -> list[str]:
    covey, rival = contest.covey, contest.fastest_rival
    is_partial = any(entry.status == "failed" or entry.untried for entry in contest.entries if entry.is_rival)
    return [
        contest.workload + (" (a rival or one of its settings failed)" if is_partial else ""),
        milliseconds(covey) if covey else "failed",
        *([rival.contestant, milliseconds(rival), ratio(rival, covey)] if rival else ["none ran", "", ""]),
        rounded(machine.floor_seconds(contest) * 1e3) if contest.operations else "",
    ]


def entry_row(entry: Entry, covey: Entry | None) -> list[str]:
    if entry.status != "measured":
        return [entry.contestant, entry.status, "", "", "", "", entry.note]
    return [
        entry.contestant,
        milliseconds(entry),
        str(len(entry.seconds)),
        ratio(entry, covey),
        rounded(statistics.median(entry.process_seconds)),
        f"{entry.peak_bytes / 2**20:,.0f}",
        entry.note + "".join(f"; no trial of {variant}" for variant in entry.untried),
    ]


def contest_section(contest: Contest) -> list[str]:
    unit = "evaluation" if contest.evaluates else "round"
    header = [
        "Contestant",
        f"ms/{unit}",
        "Samples",
        "Over Covey's",
        f"Process of {contest.rounds} {unit}s, s",
    ]
    gflop, megabytes = rounded(contest.operations / 1e9), rounded(contest.compulsory_bytes / 1e6)
    work = f"Each {unit} counts {gflop} GFLOP and {megabytes} MB."
    return [
        f"## {contest.workload}",
        *([work] if contest.operations else []),
        markdown_table(
            [*header, "Peak MiB", "Settings"], (entry_row(entry, contest.covey) for entry in contest.entries)
        ),
    ]


def render_table(results: Results) -> str:
    machine = results.machine
    versions = ", ".join(f"{package} {version}" for package, version in machine.versions.items())
    parts = [
        f"# Speed on {machine.title}",
        f"Written by `bench/speed.py`, with {versions}.",
        markdown_table(
            ["Workload", "Covey, ms", "Fastest rival", "Its ms", "Covey's speed-up", "Floor, ms"],
            (summary_row(contest, machine) for contest in results.contests),
        ),
        NOTES.format(
            gflops=rounded(machine.operations_per_second / 1e9),
            gigabytes=rounded(machine.bytes_per_second / 1e9),
            memory=MEMORY[machine.device],
        ),
    ]
    for contest in results.contests:
        parts += contest_section(contest)
    return "\n\n".join(parts) + "\n"
