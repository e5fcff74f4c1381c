import os
import re
import signal
import subprocess

from federations import NAMES, free_port
from harness import BUILD, PATIENCE, ROOT, environment, model_bytes, relative_error, summary, weights


def blocks_between(page, first, last):
    text = (ROOT / page).read_text()
    return re.findall(r"```sh\n(.*?)```", text[text.index(first) : text.index(last)], re.DOTALL)


def run_in_bash(script, folder):
    env = environment({"PATH": f"{BUILD}:{os.environ['PATH']}", "no_proxy": "*"})
    options = {
        "cwd": folder,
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
    assert shell.returncode == 0, output
    return output


def test_the_walk_through_runs_as_written(tmp_path):
    script = "\n".join(blocks_between("docs/sites.md", "## From nothing", "## The two files"))
    # Only the port is changed, as this machine may be using that one.
    output = run_in_bash(script.replace("8443", str(free_port())), tmp_path)
    assert re.search(r"^south +absent", output, re.MULTILINE)
    assert summary(tmp_path / "run")["test"]["accuracy"] > 0.5
    for folder in (tmp_path / "run", *(tmp_path / "runs").iterdir()):
        for name, expected in weights(tmp_path / "simulated").items():
            assert relative_error(weights(folder)[name], expected) < 1e-4
    assert len(list((tmp_path / "runs").iterdir())) == 3


def test_the_swarms_demo_ends_with_three_equal_models(swarm):
    output = run_in_bash(str(ROOT / "examples/swarm/demo.sh"), swarm.folder)
    digests = re.findall(r"^([0-9a-f]{64})  runs/", output, re.MULTILINE)
    assert len(digests) == 3 and len(set(digests)) == 1
    assert summary(next(swarm.folder.glob("runs/*/east")))["test"]["accuracy"] > 0.5


def test_the_three_members_set_up_runs_with_each_at_its_own_address(swarm):
    certificates, etcd, peer = blocks_between("docs/swarm.md", "## Three real members", "## The job and")
    script = certificates
    for name in NAMES:
        own = (etcd + peer).replace("$NAME", name).replace("0.0.0.0", f"{name}.example")
        script += (
            f"cp {ROOT}/examples/swarm/*.yaml {name}\n(cd {name}\ntrap 'kill $!' EXIT\n{own}) & {name}=$!\n"
        )
    script = (
        script.replace("$name.example", "127.0.0.1 --host ${!name}") + "wait $north; wait $east; wait $south"
    )
    addresses = {name: f"127.0.0.{index + 1}" for index, name in enumerate(NAMES)}
    for name, address in addresses.items():
        script = f"{name}={address}\n" + script.replace(f"{name}.example", address)
    for port in ("2379", "2380", "8443"):
        script = script.replace(f":{port}", f":{free_port()}")
    folder = swarm.folder / "members"
    folder.mkdir()
    run_in_bash(script, folder)
    assert len({model_bytes(folder / name / f"runs/swarm-{name}") for name in NAMES}) == 1
