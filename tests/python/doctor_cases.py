"""Machines that the doctor's cases start from, and the checks that they share."""

import shlex
import subprocess

from fake_machine import SITE, Machine, codes, snapshot

NVCC = f"{SITE}/nvidia/cuda_nvcc"


def with_tensorflow(machine, version="2.16.2", **options):
    machine.tensorflow(version, "12.3", **options)
    machine.wheels("12.3", "8.9.7.29")
    machine.compiler(NVCC, "12.3.107")
    return machine


def with_torch(machine, version="2.5.1+cu124", cuda="12.4", cudnn="9.1.0.70", **options):
    machine.torch(version, cuda, cudnn=cudnn, **options)
    machine.wheels(cuda, cudnn)
    return machine


def with_jax(machine, ptxas="12.6.85", version="0.4.35"):
    machine.jax(version, 12)
    machine.wheels("12.6", "9.5.1.17")
    machine.compiler(NVCC, ptxas)
    return machine


def jetson(root, release="R36 (release), REVISION: 4.3"):
    machine = Machine(root, driver=None, gpus=())
    machine.write("/etc/nv_tegra_release", f"# {release}, GCID: 1, BOARD: generic, EABI: aarch64\n")
    machine.write(
        "/etc/ld.so.conf.d/nvidia-tegra.conf", "/usr/lib/aarch64-linux-gnu/nvidia\n/usr/local/cuda/lib64\n"
    )
    machine.versioned("/usr/lib/aarch64-linux-gnu/nvidia", "libcuda.so.1", "1.1")
    machine.write("/dev/nvmap", mode=0o660)
    machine.toolkit("12.2", "/usr/local/cuda")
    machine.compiler("/usr/local/cuda", "12.2.140")
    machine.versioned("/usr/lib/aarch64-linux-gnu", "libcudnn.so.8", "8.9.4")
    return machine


def wsl(root):
    machine = Machine(root, driver=None, gpus=())
    machine.write("/dev/dxg", mode=0o666)
    machine.write("/proc/sys/kernel/osrelease", "5.10.102.1-microsoft-standard-WSL2\n")
    return machine


def the_fault(machine, code, *evidence, **env):
    """It must be the only error."""
    report = machine.doctor(**env)
    assert codes(report) == [code], report["findings"]
    assert set(evidence) <= set(report["errors"][0]["evidence"])
    return report["errors"][0]


def is_cured_by_its_fix(machine, fault, **env):
    """Runs the printed command in a shell, and asks again in the environment that it leaves."""
    root = shlex.quote(str(machine.root))
    in_the_tree = f'mkdir() {{ /bin/mkdir "$1" {root}"$2"; }}; ln() {{ /bin/ln "$1" "$2" {root}"$3"; }}'
    shell = subprocess.run(
        ["/bin/sh", "-ec", f"{in_the_tree}; {fault['fix']}; /usr/bin/env"],
        env={**machine.env, **env},
        capture_output=True,
        text=True,
        check=True,
    )
    machine.env = dict(
        line.split("=", 1) for line in shell.stdout.splitlines() if not line.startswith("PWD=")
    )
    return fault["repairable"] and machine.doctor()["verdict"] == "ok"


def is_fixed_and_undone(machine):
    """`--fix` must list all that it makes, inside the environment, and `--undo` must take back just that."""
    before = snapshot(machine.root)
    report = machine.doctor("--fix")
    assert {machine.at(path) for path in report["changed"]} == snapshot(machine.root).keys() - before.keys()
    assert all(path.startswith(machine.site) for path in report["changed"])
    machine.doctor("--undo")
    return report["verdict"] == "ok" and snapshot(machine.root) == before
