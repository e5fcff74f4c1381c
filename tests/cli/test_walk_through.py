import os
import re
import signal
import subprocess

from federations import free_port
from harness import BUILD, PATIENCE, ROOT, environment, relative_error, summary, weights


def test_the_walk_through_runs_as_written(tmp_path):
    page = (ROOT / "docs/sites.md").read_text()
    section = page[page.index("## From nothing") : page.index("## The two files")]
    # Only the port is changed, as this machine may be using that one.
    script = "\n".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL)).replace("8443", str(free_port()))
    env = environment({"PATH": f"{BUILD}:{os.environ['PATH']}", "no_proxy": "localhost"})
    options = {
        "cwd": tmp_path,
        "env": env,
        "stdout": subprocess.PIPE,
        "text": True,
        "start_new_session": True,
    }
    with subprocess.Popen(["bash", "-euc", script], **options) as shell:
        try:
            output = shell.communicate(timeout=PATIENCE)[0]
        except subprocess.TimeoutExpired:
            os.killpg(shell.pid, signal.SIGKILL)
            raise
    assert shell.returncode == 0
    assert re.search(r"^south +absent", output, re.MULTILINE)
    assert summary(tmp_path / "run")["test"]["accuracy"] > 0.5
    for folder in (tmp_path / "run", *(tmp_path / "runs").iterdir()):
        for name, expected in weights(tmp_path / "simulated").items():
            assert relative_error(weights(folder)[name], expected) < 1e-4
    assert len(list((tmp_path / "runs").iterdir())) == 3
