"""The results as Markdown."""

import math
import statistics
from collections.abc import Iterable

from floor import Floor
from results import COVEY, Contest, Entry, Results

NOTES = """\
- Times are medians, with the quartiles or, under five samples, the range. A sample is one round or,
  for an evaluation, the typical one of a process.
- The floor is the operations that Covey really does, at the device's peak rate. `covey run --profile` counts
  the one and measures the other, beside each of Covey's turns.
- Peak memory is {memory}.
- A process's time includes start-up and loading the data. It leaves out the search for a rival's best
  settings, from which JAX and torch.compile keep what they compiled."""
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


def summary_row(contest: Contest) -> list[str]:
    covey, rival = contest.covey, contest.fastest_rival
    is_partial = any(entry.status == "failed" or entry.gaps for entry in contest.entries if entry.is_rival)
    status = next((entry.status for entry in contest.entries if entry.contestant == COVEY), "not timed")
    return [
        contest.workload + (" (a rival or one of its settings is missing)" if is_partial else ""),
        milliseconds(covey) if covey else status,
        *([rival.contestant, milliseconds(rival), ratio(rival, covey)] if rival else ["none ran", "", ""]),
        rounded(contest.floor_seconds * 1e3) if contest.floor_seconds else "",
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
        "; ".join([entry.note, *entry.gaps]),
    ]


def work_sentence(floors: list[Floor], unit: str) -> str:
    gflop = rounded(statistics.median(floor.operations for floor in floors) / 1e9)
    rates = ", ".join(rounded(floor.operations_per_second / 1e9) for floor in floors)
    return f"Covey does {gflop} GFLOP in each {unit}. The peak rate, turn by turn, was {rates} GFLOP/s."


def contest_section(contest: Contest) -> list[str]:
    unit = "evaluation" if contest.evaluates else "round"
    header = [
        "Contestant",
        f"ms/{unit}",
        "Samples",
        "Over Covey's",
        f"Process of {contest.rounds} {unit}s, s",
    ]
    return [
        f"## {contest.workload}",
        *([work_sentence(contest.floors, unit)] if contest.floors else []),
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
            (summary_row(contest) for contest in results.contests),
        ),
        NOTES.format(memory=MEMORY[machine.device]),
    ]
    for contest in results.contests:
        parts += contest_section(contest)
    return "\n\n".join(parts) + "\n"
