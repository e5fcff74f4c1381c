"""Checks that each source compiles by itself, as editors need. With arguments, checks only those sources."""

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


def main() -> None:
    subprocess.run(["cmake", "--preset", "dev"], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["cmake", "--build", BUILD, "--target", "covey_protos"], check=True)
    entries = {entry["file"]: entry for entry in json.loads((BUILD / "compile_commands.json").read_text())}
    chosen = [entries[str(Path(name).resolve())] for name in sys.argv[1:]] or list(entries.values())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = [text for text in pool.map(complaints, chosen) if text]
    print(*failures, f"{len(chosen) - len(failures)} of {len(chosen)} sources compile alone", sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
