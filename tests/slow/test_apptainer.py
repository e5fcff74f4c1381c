"""A worker in a real container. Its image is an empty tree that borrows the host's /usr."""

import json
import shutil
import signal

import numpy as np
import pytest

import fake_gpus
from bare_jobs import processes_with
from federations import SCRIPT_JOB
from harness import BUILD, covey, start, summary, wait_until, weights, write_job

pytestmark = pytest.mark.skipif(
    not shutil.which("apptainer"), reason="put $(tools/conda-env apptainer)/bin on PATH"
)

SCRIPT = """\
import os, pathlib, time
import covey, fake_gpus, numpy

assert os.path.exists("/only-in-the-image")
assert os.environ["WORDS"] == "$(touch run) `id`"
for task in covey.tasks({"w": numpy.zeros(2, "float32")}):
    fake_gpus.take(1)
    pathlib.Path(task.state_dir, "gpu").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
    time.sleep(task.config["sleep"])
    task.reply({"w": task.weights["w"] + numpy.load("/data/rows.npy")[task.index]})
"""


@pytest.fixture
def job(tmp_path):
    for folder in ("usr", "etc", "tmp", "proc", "sys", "dev", "var/tmp", "data"):
        (tmp_path / "image" / folder).mkdir(parents=True)
    for link in ("bin", "lib", "lib64"):
        (tmp_path / "image" / link).symlink_to(f"usr/{link}")
    (tmp_path / "image/only-in-the-image").touch()
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/rows.npy", np.array([[1, 2], [3, 6]], "float32"))
    (tmp_path / "train.py").write_text(SCRIPT)
    shutil.copy(fake_gpus.__file__, tmp_path)
    container = {
        "engine": "apptainer",
        "image": "image",
        "gpus": "device=1",
        "mounts": ["/usr:/usr:ro", "/etc/alternatives:/etc/alternatives:ro", "data:/data:ro"],
        # Without /tmp, so that only Covey's own mounts bring in the client, the socket and the state.
        "args": ["--no-privs", "--no-mount", "tmp,home,cwd"],
    }
    trainer = {
        "command": ["/usr/bin/python3", "train.py"],
        "container": container,
        "config": {"sleep": 0},
        "env": {"WORDS": "$(touch run) `id`"},
    }
    return write_job(tmp_path, {"rounds": 2, "clients": 2, "trainer": trainer})


@pytest.fixture
def env(tmp_path):
    return {**fake_gpus.install(tmp_path, BUILD, 8, 8), "MARK": str(tmp_path)}


def test_a_worker_trains_in_a_container_on_its_leased_gpu(tmp_path, job, env):
    assert "GPU used: yes" in covey("run", job, "--loopback", env=env).stdout
    covey("run", job, "--out", tmp_path / "run", env=env)
    assert weights(tmp_path / "run")["w"].tolist() == [4, 8]
    assert (tmp_path / "run/clients/site-2/state/gpu").read_text() == fake_gpus.uuid(1)
    assert summary(tmp_path / "run")["clients"]["site-2"]["peak_memory_bytes"] == 1 << 30
    assert processes_with(f"MARK={tmp_path}") == []


def test_the_container_dies_with_a_killed_run(tmp_path, job, env):
    process = start("run", job, "--out", tmp_path / "run", "--set", "trainer.config.sleep=1000", env=env)
    wait_until((tmp_path / "run/clients/site-1/state/gpu").exists)
    assert len(processes_with(f"MARK={tmp_path}")) >= 4
    process.send_signal(signal.SIGKILL)
    process.communicate()
    wait_until(lambda: not processes_with(f"MARK={tmp_path}"))


GUARDED = """\
import os, pathlib, tempfile

for root in (".", "/again"):
    for key in ("north/key.pem", "ca/ca-key.pem"):
        assert pathlib.Path(root, key).read_text() == ""
    for name in ("north.yaml", "north/cert.pem", "ca/invitations"):
        assert not os.access(f"{root}/{name}", os.W_OK), name
assert not os.access("train.py", os.W_OK)
assert os.listdir(pathlib.Path.home()) == [] and os.getpid() < 100
tempfile.TemporaryFile(dir="/tmp")
pathlib.Path("data/written").touch()
"""


def test_a_sites_container_is_kept_from_its_keys(federation, job):
    container = json.loads(job.read_text())["trainer"]["container"]
    container["mounts"] += [".:/again", "data:{job_dir}/data"]
    container.update(gpus="all", args=["--no-privs"])
    federation.invite("east")
    site = federation.script()
    script = federation.folder / "train.py"
    script.write_text(GUARDED + script.read_text().replace("tasks.txt", "data/tasks.txt"))
    site["trainer"].update(command=["/usr/bin/python3", "train.py"], container=container)
    server = federation.server(SCRIPT_JOB, clients=["north"])
    federation.site("north", site).ends()
    server.ends()
    assert (federation.folder / "data/written").exists()
