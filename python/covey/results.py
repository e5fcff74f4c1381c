"""What a run or a sweep has left in its folder. The tables need pandas."""

from __future__ import annotations

import html
import importlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame


def _pandas() -> Any:
    try:
        return importlib.import_module("pandas")
    except ImportError:
        raise ImportError("results as a DataFrame need pandas; run `pip install pandas`") from None


def _in_frame(report: Path) -> str:
    """The sandbox keeps the page's styles from the notebook's."""
    page = html.escape(report.read_text(encoding="utf-8"))
    return f'<iframe sandbox title="Report" style="width:100%;height:40em;border:0" srcdoc="{page}"></iframe>'


@dataclass(frozen=True)
class Run:
    """A finished run. `metrics` has a dict for each round. A notebook shows its report."""

    folder: Path
    weights: Path
    report: Path
    summary: dict[str, Any] = field(repr=False)
    metrics: list[dict[str, Any]] = field(repr=False)

    @classmethod
    def read(cls, folder: str | Path) -> Run:
        """The run that is in this folder."""
        folder = Path(folder).resolve()
        with open(folder / "metrics.jsonl", encoding="utf-8") as lines:
            metrics = [json.loads(line) for line in lines]
        summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
        return cls(folder, folder / "model.safetensors", folder / "report.html", summary, metrics)

    def history(self) -> DataFrame:
        """A row for each round, with columns such as `round`, `train.loss` and `test.accuracy`."""
        by_client = ("clients", "dropped", "placements")
        rows = [{key: value for key, value in line.items() if key not in by_client} for line in self.metrics]
        frame: DataFrame = _pandas().json_normalize(rows, max_level=1).dropna(axis=1, how="all")
        return frame

    def clients(self) -> DataFrame:
        """Each client's last scores, as in clients.csv."""
        if not (self.folder / "clients.csv").exists():
            raise FileNotFoundError(
                "this run scored no client by name; set evaluate.holdout, or give data.test clients"
            )
        frame: DataFrame = _pandas().read_csv(self.folder / "clients.csv", converters={"client": str})
        return frame

    def _repr_html_(self) -> str:
        return _in_frame(self.report)


@dataclass(frozen=True)
class Sweep:
    """The runs of a sweep, by labels such as "algorithm=fedavg,seed=0". A notebook shows their comparison."""

    folder: Path
    report: Path
    runs: dict[str, Run] = field(repr=False)

    @classmethod
    def read(cls, folder: str | Path) -> Sweep:
        """The sweep that is in this folder."""
        folder = Path(folder).resolve()
        runs = {
            summary.parent.name: Run.read(summary.parent) for summary in sorted(folder.glob("*/summary.json"))
        }
        return cls(folder, folder / "report.html", runs)

    def history(self) -> DataFrame:
        """The runs' histories one below another, with each one's label in the column `run`."""
        parts = {label: run.history() for label, run in self.runs.items()}
        frame: DataFrame = _pandas().concat(parts, names=["run"]).reset_index("run").reset_index(drop=True)
        return frame

    def scores(self) -> DataFrame:
        """A row for each setting, with its last scores as a mean and a deviation over its seeds."""
        table = self.folder / "report-files/scores.csv"
        if not table.exists():
            raise FileNotFoundError(
                "there is nothing to compare: that takes two runs or more, with data.test or evaluate.holdout"
            )
        frame: DataFrame = _pandas().read_csv(table)
        return frame

    def _repr_html_(self) -> str:
        return _in_frame(self.report)
