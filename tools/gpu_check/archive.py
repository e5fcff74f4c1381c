"""The one file that a stage leaves."""

import io
import itertools
import json
import tarfile
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from gpu_check.outcomes import Outcome, table
from gpu_check.rig import Rig

# A sanitizer can print gigabytes, and the archive has to travel back.
MOST_LOG_BYTES = 2**19


def claim(folder: Path, stem: str) -> Path:
    """A new, empty file. The time in its name keeps apart those of calls that saw different folders."""
    stem += time.strftime("-%Y%m%d-%H%M%S")
    names = (f"{stem}{f'-{count}' * (count > 1)}.tar.gz" for count in itertools.count(1))
    while True:
        path = folder / next(names)
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            return path


def both_ends(log: Path) -> bytes:
    half = MOST_LOG_BYTES // 2
    with log.open("rb") as file:
        if log.stat().st_size <= MOST_LOG_BYTES:
            return file.read()
        head = file.read(half)
        file.seek(-half, io.SEEK_END)
        return head + b"\n[the middle is left out]\n" + file.read()


class Archive:
    """It has each step's outcome and log, what `covey tune` chose, and this card's times so far."""

    def __init__(self, rig: Rig, stage: str, folder: Path, logs: Path) -> None:
        self._rig, self._logs = rig, logs
        self.path = claim(folder, f"REHEARSAL-{stage}" if rig.rehearsal else stage)
        self.outcomes: list[Outcome] = []

    def log_of(self, step: str) -> Path:
        return self._logs / f"{step.replace('/', '.')}.log"

    def _contents(self) -> dict[str, bytes]:
        rig = self._rig
        facts = {"card": asdict(rig.card), "build": rig.build, "rehearsal": rig.rehearsal}
        return {
            "summary.txt": "\n".join([rig.title, *table(self.outcomes), ""]).encode(),
            "steps.json": json.dumps({**facts, "steps": list(map(asdict, self.outcomes))}, indent=1).encode(),
            **{f"logs/{log.name}": both_ends(log) for log in self._logs.iterdir()},
            **{
                str(path.relative_to(folder.parent)): path.read_bytes()
                for folder in (rig.speeds.parent, rig.tuning)
                for path in folder.rglob("*")
                if path.is_file()
            },
        }

    def write(self) -> None:
        """A kill leaves the last whole one."""
        draft, top = self.path.with_suffix(".draft"), self.path.name.removesuffix(".tar.gz")
        with tarfile.open(draft, "w:gz", compresslevel=6) as tar:
            for name, content in sorted(self._contents().items()):
                member = tarfile.TarInfo(f"{top}/{name}")
                member.size, member.mtime = len(content), int(time.time())
                tar.addfile(member, io.BytesIO(content))
        draft.replace(self.path)
