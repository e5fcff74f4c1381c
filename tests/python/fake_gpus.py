"""GPUs that exist only as files, for the stand-in NVML and for the scripts that pretend to use them.

`cards` has a line for each: its UUID, its MiB and its kind. That is `card`, `exclusive`, `jetson`, or
`instance`, of the card before it. An `opaque` card cannot list its processes, a `silent` one lists none, a
`foreign` one gives them wrong numbers, and a `lingering` one is opaque and frees their memory late.

A file in `use` is named after a process, and
holds a UUID and the MiB that the process has there for as long as it lives.
"""

import fcntl
import os
from pathlib import Path


def uuid(index):
    """As the stand-in for the driver gives them."""
    byte = f"{0xA0 + index:x}"
    return "GPU-" + "-".join(byte * count for count in (4, 2, 2, 2, 6))


def install(folder, build, *gib, kind="card", lines=()):
    """Returns the environment in which Covey sees cards of these sizes."""
    (folder / "gpus/use").mkdir(parents=True)
    cards = [f"{uuid(index)} {round(size * 1024)} {kind}" for index, size in enumerate(gib)]
    (folder / "gpus/cards").write_text("\n".join([*cards, *lines]) + "\n")
    return {
        "LD_LIBRARY_PATH": str(build / "stand-in-nvml"),
        "COVEY_STAND_IN_NVML": str(folder / "gpus"),
        "COVEY_LEASE_DIR": str(folder / "leases"),
        "CUDA_VISIBLE_DEVICES": None,
        "PYTHONPATH": str(Path(__file__).parent),
    }


def is_alive(pid):
    try:
        return bool(Path(f"/proc/{pid}/maps").read_text())
    except OSError:
        return False


def take(gib, card=None, folder=None):
    """Sets this process's use of its first GPU, or fails as PyTorch does."""
    folder = Path(folder or os.environ["COVEY_STAND_IN_NVML"])
    card = card or os.environ["CUDA_VISIBLE_DEVICES"].split(",")[0]
    own = folder / "use" / str(os.getpid())
    with open(folder / "cards") as cards:
        fcntl.flock(cards, fcntl.LOCK_EX)
        free = next(int(line.split()[1]) for line in cards if line.startswith(card))
        for other in (folder / "use").iterdir():
            other_card, mib = other.read_text().split()
            if other != own and other_card == card and is_alive(other.stem):
                free -= int(mib)
        if gib * 1024 > free:
            (folder / "failures").touch()
            raise RuntimeError(f"CUDA out of memory. Tried to allocate {gib} GiB")
        (folder / own.name).write_text(f"{card} {round(gib * 1024)}")
        (folder / own.name).rename(own)
