"""Each way of installing, as the manual gives it, into a folder outside the checkout.

The packages hold the executable that `make test` built. With COVEY_FROM_SOURCE=1, pip compiles its own.
"""

import os
import platform
import re
import shutil
import subprocess
import sys

import pytest

from harness import BUILD, ROOT, summary
from manual import block, run_in_bash
from ranks import MPI_SETTINGS, require_mpi

PREBUILT = {"SKBUILD_CMAKE_DEFINE": "" if os.environ.get("COVEY_FROM_SOURCE") else f"COVEY_PREBUILT={BUILD}"}


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def in_checkout(script, folder):
    script = (
        script.replace(" dist", f" {folder}/dist").replace(" ~/", f" {folder}/").replace("build", str(BUILD))
    )
    return run_in_bash(script, ROOT, {"PATH": f"{folder}/venv/bin:{os.environ['PATH']}", **PREBUILT}, 3600)


def in_clean_shell(script, prefix, folder, **variables):
    env = {
        "PATH": f"{prefix}/bin:/usr/bin:/bin",
        "HOME": str(folder),
        "CUDA_VISIBLE_DEVICES": "",
        **variables,
    }
    return call("bash", "-ec", script, cwd=folder, env=env)


def check_installed(prefix, folder, python):
    assert in_clean_shell("command -v covey", prefix, folder) == f"{prefix}/bin/covey\n"
    assert "test accuracy" in in_clean_shell(block("docs/install.md", "covey init"), prefix, folder)
    # As in a notebook, whose PATH lacks its environment.
    source = "import covey; print(len(covey.run('demo/job.yaml', set={'rounds': 2}).metrics))"
    assert in_clean_shell(f'{python} -c "{source}"', folder, folder) == "2\n"
    assert next(prefix.rglob("covey/py.typed"))
    assert (prefix / "share/bash-completion/completions/covey").exists()
    require_mpi()
    in_clean_shell(
        "mpirun -n 2 covey run demo/job.yaml --set rounds=1 -w two", prefix, folder, **MPI_SETTINGS
    )
    assert len(summary(folder / "two")["devices"]) == 2


def check_pip(script, folder):
    call(sys.executable, "-m", "venv", folder / "venv")
    in_checkout(script, folder)
    check_installed(folder / "venv", folder, folder / "venv/bin/python")
    assert call(folder / "venv/bin/pip", "freeze").count("\n") == 1
    call(folder / "venv/bin/pip", "uninstall", "-y", "covey")
    assert not [
        path
        for path in (folder / "venv").rglob("*")
        if path.is_file() and "covey" in str(path.relative_to(folder))
    ]


def test_a_wheel(tmp_path):
    check_pip(block("docs/install.md", "pip wheel"), tmp_path)
    assert len(list(tmp_path.glob("dist/covey-*-py3-none-linux_*.whl"))) == 1


def test_a_wheel_for_a_registry(tmp_path):
    (tmp_path / "built").mkdir()
    call("strip", "-o", tmp_path / "built/covey", BUILD / "covey")
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    python, machine = tmp_path / "venv/bin/python", platform.machine()
    call(
        ROOT / "tools/make-wheel", tmp_path / "built", machine, tmp_path, env={**os.environ, "PYTHON": python}
    )
    (wheel,) = tmp_path.glob(f"covey-*-py3-none-manylinux_2_35_{machine}.whl")
    call(python, "-m", "pip", "install", "auditwheel", wheel)
    verdict = " ".join(call(python, "-m", "auditwheel", "show", wheel).split())
    assert int(re.search(rf'platform tag: "manylinux_2_(\d+)_{machine}"', verdict)[1]) <= 35
    assert "test accuracy" in in_clean_shell(
        block("docs/install.md", "covey init"), tmp_path / "venv", tmp_path
    )


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_a_git_url(tmp_path):
    check_pip(block("docs/install.md", "git+file"), tmp_path)


def test_cmake_install(tmp_path):
    in_checkout(block("docs/install.md", "cmake --install"), tmp_path)
    check_installed(
        tmp_path / ".local", tmp_path, f"PYTHONPATH={tmp_path}/.local/lib/python3/dist-packages python3"
    )


def test_a_deb(tmp_path):
    (tmp_path / "root/var/lib/dpkg").mkdir(parents=True)
    # That root has no libc6 of its own.
    dpkg = f"dpkg --root={tmp_path}/root --log=/dev/null --force-depends --force-not-root"
    in_checkout(block("docs/install.md", "cpack").replace("sudo dpkg", dpkg), tmp_path)
    assert call("dpkg-deb", "--field", *tmp_path.glob("dist/*.deb"), "Depends") == "libc6 (>= 2.35)\n"
    check_installed(
        tmp_path / "root/usr", tmp_path, f"PYTHONPATH={tmp_path}/root/usr/lib/python3/dist-packages python3"
    )


# Each prints what its shell would offer for the line in $LINE.
OFFERS = {
    "bash": 'source <(covey completion bash); read -ra COMP_WORDS <<< "$LINE";'
    "COMP_CWORD=$((${#COMP_WORDS[@]} - 1));"
    '_covey; printf "%s\\n" "${COMPREPLY[@]}"',
    "zsh": "autoload -U compinit; compinit -u -D; source <(covey completion zsh);"
    "words=(${=LINE}); CURRENT=$#words;"
    "compadd() { print -l -- ${(P)2} }; _files() { print job.yaml }; $_comps[covey]",
    "fish": "covey completion fish | source; complete -C $LINE",
}


@pytest.mark.parametrize("shell", OFFERS)
def test_completion(tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (tmp_path / "job.yaml").touch()
    for line, expected in {
        "covey r": ["report", "run"],
        "covey ca i": ["init", "invite", "issue"],
        "covey run job.yaml --res": ["--resume"],
        "covey run --device c": ["cpu", "cuda"],
        "covey run --device=cp": ["--device=cpu"],
        "covey init x --template s": ["synthetic"],
        "covey completion z": ["zsh"],
        # bash turns to files by itself when it is offered nothing.
        "covey run j": [] if shell == "bash" else ["job.yaml"],
    }.items():
        env = {"PATH": f"{BUILD}:/usr/bin:/bin", "HOME": str(tmp_path), "LINE": line}
        assert sorted(call(shell, "-c", OFFERS[shell], cwd=tmp_path, env=env).split()) == expected, line
