"""Checks that each source compiles by itself, as an editor would compile it."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/dev"


def complaints(entry: dict[str, str]) -> str:
    command = entry["command"] + " -fsyntax-only -fmax-errors=5"
    result = subprocess.run(command, shell=True, cwd=entry["directory"], capture_output=True, text=True)
    return result.stderr if result.returncode else ""


def latest_first(sources: list[str]) -> list[str]:
    """A change to a header counts as one to the source of its name."""
    log = subprocess.check_output(["git", "log", "--name-only", "--format="], cwd=ROOT, text=True)
    changed = [
        str((ROOT / name).with_suffix(".cpp")) for name in log.split() if name.endswith((".h", ".cpp"))
    ]
    return [name for name in dict.fromkeys(changed) if name in sources]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latest", type=int, metavar="N", help="only the N that were changed last")
    latest = parser.parse_args().latest
    subprocess.run(["cmake", "--preset", "dev"], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["cmake", "--build", BUILD, "--target", "covey_protos"], check=True)
    entries = {entry["file"]: entry for entry in json.loads((BUILD / "compile_commands.json").read_text())}
    chosen = [entries[name] for name in (latest_first(list(entries))[:latest] if latest else entries)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = [text for text in pool.map(complaints, chosen) if text]
    print(*failures, f"{len(chosen) - len(failures)} of {len(chosen)} sources compile alone", sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
