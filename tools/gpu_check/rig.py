"""The card, the pack, and what earlier calls on this card have left."""

import hashlib
import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gpu_check.pack import Pack

ROOT = Path(__file__).resolve().parents[2]
SECONDS_TO_LIST = 15


@dataclass(frozen=True)
class Card:
    name: str
    uuid: str

    @property
    def is_stand_in(self) -> bool:
        return "stand-in" in self.name


def prepended(folder: Path, variable: str) -> str:
    return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


@dataclass(frozen=True)
class Rig:
    pack: Pack
    rehearsal: bool

    @property
    def _driver_settings(self) -> dict[str, str]:
        return (
            {"LD_LIBRARY_PATH": prepended(self.pack.stand_ins, "LD_LIBRARY_PATH")} if self.rehearsal else {}
        )

    @cached_property
    def card(self) -> Card:
        """If there is none, the steps will say why."""
        with suppress(subprocess.SubprocessError, ValueError, IndexError):
            listed = subprocess.check_output(
                [self.pack.covey, "gpus", "--json"],
                env=os.environ | self._driver_settings,
                timeout=SECONDS_TO_LIST,
            )
            gpu = json.loads(listed)["gpus"][0]
            return Card(gpu["name"], gpu["uuid"])
        return Card("no GPU that Covey could list", "unknown")

    @cached_property
    def build(self) -> str:
        """Names the executable and the kernels that it was told to use."""
        switches = os.environ.get("COVEY_KERNELS", "")
        return hashlib.sha256(self.pack.covey.read_bytes() + switches.encode()).hexdigest()[:12]

    @property
    def work(self) -> Path:
        """Times from two cards never meet."""
        return self.pack.work / ("rehearsal" if self.rehearsal else self.card.uuid.replace("/", "-"))

    @property
    def inputs(self) -> Path:
        return self.work / "inputs"

    @property
    def tuning(self) -> Path:
        return self.work / "cache/covey/tuning"

    @property
    def speeds(self) -> Path:
        """The benchmark's results, with its table and its chart beside them."""
        return self.work / "speed" / ("rehearsal.json" if self.rehearsal else "cuda.json")

    @property
    def environment(self) -> dict[str, str]:
        own = {
            "XDG_CACHE_HOME": str(self.work / "cache"),
            "PATH": prepended(Path(sys.executable).parent, "PATH"),  # Jobs and the doctor ask for python3.
            "PYTHONUNBUFFERED": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        if self.rehearsal:  # Every stand-in has the same UUID, and needs no queue.
            own["COVEY_LEASE_DIR"] = str(self.work / "leases")
        return os.environ | self._driver_settings | own

    @property
    def title(self) -> str:
        switches = f", COVEY_KERNELS={os.environ['COVEY_KERNELS']}" if os.environ.get("COVEY_KERNELS") else ""
        title = f"{self.card.name}, build {self.build}{switches}"
        return f"A REHEARSAL at tiny sizes, which says nothing of a GPU: {title}" if self.rehearsal else title
