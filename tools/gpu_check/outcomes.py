"""How each step ended, and the short table of that."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["passed", "failed", "hung", "skipped"]
MOST_DETAIL = 400


@dataclass
class Outcome:
    step: str
    status: Status
    detail: str
    seconds: float = 0

    @property
    def group(self) -> str:
        return self.step.partition("/")[0]


def table(outcomes: list[Outcome]) -> list[str]:
    """Steps of one group that ended alike share a row, which names them unless they passed."""
    rows: dict[tuple[str, str, str], list[Outcome]] = {}
    for outcome in outcomes:
        rows.setdefault((outcome.group, outcome.status, outcome.detail), []).append(outcome)
    lines = []
    for (group, status, detail), alike in rows.items():
        name = alike[0].step if len(alike) == 1 else f"{group} ({len(alike)} steps)"
        detail = " ".join(detail.split())[:MOST_DETAIL]
        if len(alike) > 1 and status != "passed":
            detail += f" [{', '.join(each.step.removeprefix(f'{group}/') for each in alike)}]"
        shown = status if status == "passed" else status.upper()
        lines.append(f"  {shown:8}{name:33} {sum(each.seconds for each in alike):4.0f} s  {detail}".rstrip())
    return lines
