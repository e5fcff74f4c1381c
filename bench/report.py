"""Writes the table and the chart beside a file of results. bench/speed.py does this itself."""

import argparse
from pathlib import Path

from chart import render_chart
from results import Results
from table import render_table


def write_report(path: Path) -> None:
    results = Results.load(path)
    path.with_suffix(".md").write_text(render_table(results))
    path.with_suffix(".svg").write_text(render_chart(results))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file")
    write_report(parser.parse_args().results)
