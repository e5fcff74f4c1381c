"""The archives of `make dist`."""

import re
import subprocess
import tarfile
import zipfile

import pytest

from federations import NAMES, NATIVE_JOB
from harness import ROOT, metrics, relative_error, weights

QEMU = ["qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu"]


def unpacked(machine, folder):
    archives = sorted((ROOT / "dist").glob(f"covey-*-linux-{machine}.tar.gz"))
    if not archives:
        pytest.skip("run `make dist` first")
    with tarfile.open(archives[-1]) as archive:
        archive.extractall(folder / machine)
    (executable,) = (folder / machine).glob("*/covey")
    return executable


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_an_executable_needs_only_glibc_2_35_and_has_every_gpus_kernels(tmp_path, machine):
    executable = unpacked(machine, tmp_path)
    needs = output_of("readelf", "--dynamic", "--version-info", executable)
    assert all(name.startswith(("libc.so", "libm.so", "ld-linux")) for name in re.findall(r"NEEDED.*\[(.*)\]", needs))
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", needs)) <= 35
    version = output_of(*(QEMU if machine == "aarch64" else []), executable, "--version")
    assert "CUDA 12." in version
    assert {"70", "75", "80", "86", "87", "89", "90", "100", "120"} <= set(re.findall(r"sm_(\d+)", version))


def test_aarch64_sites_enrol_and_train_with_an_x86_64_server(federation):
    emulated = [*QEMU, unpacked("aarch64", federation.folder)]
    simulated = federation.simulate(NATIVE_JOB)
    server = federation.server(NATIVE_JOB, program=[unpacked("x86_64", federation.folder)])
    sites = [federation.site("north")]
    for name in NAMES[1:]:
        sites.append(federation.site(name, None, "--join", federation.invite(name), identity=name, program=emulated))
    for member in (server, *sites):
        member.ends()
    assert [line["clients"] for line in metrics(federation.run)] == [NAMES] * 3
    for name, expected in weights(simulated).items():
        assert relative_error(weights(federation.run)[name], expected) < 1e-5


@pytest.mark.parametrize(("machine", "debian_name"), [("x86_64", "amd64"), ("aarch64", "arm64")])
def test_the_wheel_and_the_deb_hold_the_archives_executable_and_licences(tmp_path, machine, debian_name):
    executable = unpacked(machine, tmp_path)
    zipfile.ZipFile(max((ROOT / "dist").glob(f"covey-*-py3-none-manylinux_2_35_{machine}.whl"))).extractall(tmp_path / "wheel")
    output_of("dpkg-deb", "--extract", max((ROOT / "dist").glob(f"covey_*_{debian_name}.deb")), tmp_path / "deb")
    for name in ("covey", "THIRD-PARTY-LICENSES"):
        for package in ("wheel", "deb"):
            held = [path.read_bytes() for path in (tmp_path / package).rglob(name) if path.is_file()]
            assert executable.with_name(name).read_bytes() in held
