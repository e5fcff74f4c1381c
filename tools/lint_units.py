"""Copies a compilation database with one command for each file, and prints the files, the slowest first."""

import json
import sys
from pathlib import Path


def main() -> None:
    entries = {entry["file"]: entry for entry in json.loads(Path(sys.argv[1]).read_text())}
    for entry in entries.values():
        entry["command"] += " -Wno-unknown-warning-option"
    Path(sys.argv[2]).write_text(json.dumps(list(entries.values())))
    print("\n".join(sorted(entries, key=lambda file: ("/Unity/" not in file, "/tests/" not in file))))


if __name__ == "__main__":
    main()
