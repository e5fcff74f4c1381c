"""What travels to the GPU's machine beside the source tree."""

import gzip
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from workloads import MNIST_FILES

MOST_BYTES = 50 * 2**20
MNIST = (*MNIST_FILES, "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz")
PROGRAMS = ("covey", "tests/covey_tests", "stand-in/libcuda.so.1")
MPI_PLUGIN = "libcovey-mpi.so"


class PackError(Exception):
    pass


@dataclass(frozen=True)
class Pack:
    """Its programs are compressed, which more than halves them."""

    folder: Path

    @property
    def mnist(self) -> Path:
        return self.folder / "mnist"

    @property
    def compressed(self) -> Path:
        return self.folder / "programs"

    @property
    def work(self) -> Path:
        """Beside it, so that a new pack can replace the whole folder."""
        return self.folder.with_name(f"{self.folder.name}-work")

    @property
    def programs(self) -> Path:
        """Laid out as a build is, so that the test suites can take it for one."""
        return self.work / "programs"

    @property
    def covey(self) -> Path:
        return self.programs / "covey"

    @property
    def tests(self) -> Path:
        return self.programs / "tests/covey_tests"

    @property
    def stand_ins(self) -> Path:
        return self.programs / "stand-in"

    def add(self, name: str, program: Path) -> None:
        target = self.compressed / f"{name}.gz"
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(gzip.compress(program.read_bytes(), compresslevel=4))

    def unpack(self) -> None:
        shutil.rmtree(self.programs, ignore_errors=True)
        for source in self.compressed.rglob("*.gz"):
            target = self.programs / source.relative_to(self.compressed).with_suffix("")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(gzip.decompress(source.read_bytes()))
            target.chmod(0o755)


def make_pack(pack: Pack, build: Path, mnist: Path) -> int:
    """Returns its size in bytes."""
    if missing := [name for name in PROGRAMS if not (build / name).is_file()]:
        raise PackError(f"{build} has no {missing[0]}: run `make test`")
    if missing := [name for name in MNIST if not (mnist / name).is_file()]:
        raise PackError(f"{mnist} has no {missing[0]}; see 'MNIST by writer' in docs/data.md")
    if "CPU-only" in subprocess.check_output([build / "covey", "--version"], text=True):
        raise PackError(f"{build} has no CUDA kernels; see 'Building for a GPU' in docs/building.md")

    (pack.compressed / f"{MPI_PLUGIN}.gz").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in (*PROGRAMS, MPI_PLUGIN):
            if (build / name).exists():
                subprocess.run(["strip", "-o", Path(scratch, "stripped"), build / name], check=True)
                pack.add(name, Path(scratch, "stripped"))
    for script in Path(__file__).with_name("stand_ins").iterdir():
        pack.add(f"stand-in/{script.name}", script)
    pack.mnist.mkdir(exist_ok=True)
    if mnist.resolve() != pack.mnist:
        for name in MNIST:
            shutil.copyfile(mnist / name, pack.mnist / name)

    size = sum(path.stat().st_size for path in pack.folder.rglob("*") if path.is_file())
    if size >= MOST_BYTES:
        raise PackError(
            f"{pack.folder} holds {size / 2**20:.1f} MiB, and must stay under {MOST_BYTES // 2**20}: "
            "build for one GPU, as with `make test ARCH=90`"
        )
    return size
