"""Carries out one request of src/app/python_converter.cpp."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from covey import seeding
from covey.user_code import UnusableFunction, call_named
from covey_data.dependencies import Dependencies
from covey_export.refusal import Refusal, explained


def convert_function(file: str, function: str, splits: dict[str, list[str]], out: Path) -> None:
    """`splits` has each folder's role and split. One call serves all, or a random split would overlap."""
    if "PYTHONHASHSEED" not in os.environ:
        os.execve(sys.executable, [sys.executable, "-B", *sys.argv], {**os.environ, "PYTHONHASHSEED": "0"})
    named = f"{file}:{function}"
    # With one seed for all jobs, what it gives can be cached.
    seeding.seed_frameworks(0)
    with Dependencies(file, out) as used:
        with explained(f"{named} fails", "fix that error", file):
            try:
                made = call_named(file, function, {}, "give it a default, since Covey passes none").value
            except UnusableFunction as error:
                raise Refusal(f"{named}: {error.args[0]}", error.args[1]) from None
        with explained(f"reading what {named} returned fails", "fix that error", file):
            from covey_data.returned import has_splits, save_returned

            if list(splits.values()) == [["test", ""], ["train", ""]] and not has_splits(made, named):
                raise Refusal(
                    f"{named} returns one data set, so data.test would be the training data",
                    "return both, as in {'train': ..., 'test': ...}; or set evaluate.holdout",
                )
            for name, (role, split) in splits.items():
                (out / name).mkdir()
                save_returned(made, named, role, split, out / name)
                (out / name / "folder.txt").write_bytes(os.getcwdb())
    (out / "sources.json").write_text(json.dumps(used.found()), encoding="utf-8")


def convert(request_file: str, out: str) -> None:
    request = json.loads(Path(request_file).read_text(encoding="utf-8"))
    kind = request.pop("kind")
    if kind == "function":
        return convert_function(**request, out=Path(out))
    if kind == "tables":
        from covey_data.tables import convert_tables

        return convert_tables(**request, out=Path(out))
    from covey_data.volumes import convert_volumes

    convert_volumes(**request, out=Path(out))
