"""The commands in the README and the docs, for tests to run as they are written."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from federations import free_port
from harness import BUILD, PATIENCE, ROOT, environment

WITH_THIS_PYTHON = {
    "PATH": f"{Path(sys.executable).parent}:{BUILD}:{os.environ['PATH']}",
    "PYTHONDONTWRITEBYTECODE": "1",
}


def blocks(page, language="sh"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def block(page, part, language="sh"):
    """The first that holds this text. tests/cli/test_manual.py looks for calls to this."""
    return next(found for found in blocks(page, language) if part in found)


def on_loopback(script):
    script = re.sub(r"0\.0\.0\.0|fl\.example\.org", "127.0.0.1", script)
    return script.replace("8443", str(free_port()))


def like_checkout(folder):
    """Lets commands that are typed in the checkout write to this folder instead."""
    for name in ("Makefile", "deploy", "examples", "src", "tools"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "build").symlink_to(BUILD)
    return folder


def run_in_bash(script, folder, env=None, patience=PATIENCE):
    env = environment({"PATH": f"{BUILD}:{os.environ['PATH']}", "no_proxy": "*", **(env or {})})
    options = {"cwd": folder, "env": env, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(["bash", "-euc", script], **options) as shell:
        try:
            output = shell.communicate(timeout=patience)[0]
        except subprocess.TimeoutExpired:
            os.killpg(shell.pid, signal.SIGKILL)
            raise
    assert shell.returncode == 0, output
    return output
