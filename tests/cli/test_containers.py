"""What each engine is asked to do. tests/slow/test_apptainer.py runs a real one."""

import csv
import json
import os
import signal
import sys

import pytest

import fake_gpus
from bare_jobs import COMMAND, bare_job, events, run_bare, weight
from fake_gpus import uuid
from harness import BUILD, covey, refusal, start, wait_until

# Notes its arguments, and runs the command with only the variables that a container would get.
ENGINE = f"""#!{sys.executable} -S
import json, os, sys
words = sys.argv[1:]
with open(os.environ["CALLS"], "a") as calls:
    calls.write(json.dumps(words) + "\\n")
if words[0] == "rm":
    sys.exit()
inside = {{name[13:]: value for name, value in os.environ.items() if name.startswith("APPTAINERENV_")}}
inside.update(words[at + 1].split("=", 1) for at, word in enumerate(words) if word == "--env")
inside["COVEY_STAND_IN_NVML"] = os.environ.get("COVEY_STAND_IN_NVML", "")
os.chdir(words[words.index("--workdir" if words[0] == "run" else "--pwd") + 1])
command = words[next(at for at, word in enumerate(words) if word.endswith("image")) + 1 :]
os.execve(command[0], command, inside)
"""


@pytest.fixture
def engines(tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("docker", "podman", "apptainer"):
        (tmp_path / "bin" / name).write_text(ENGINE)
        (tmp_path / "bin" / name).chmod(0o755)
    return {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "CALLS": str(tmp_path / "calls")}


def calls(folder):
    return [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


def values_of(flag, words):
    return [words[at + 1] for at, word in enumerate(words) if word == flag]


def run_in(folder, env, container, *flags, **trainer):
    run_bare(
        folder,
        "",
        *flags,
        env=env,
        clients=1,
        trainer={"container": {"image": "my-image", **container}, **trainer},
    )
    assert weight(folder) == 1
    return calls(folder)[0]


@pytest.mark.parametrize(
    ("container", "count", "flag", "expected"),
    [
        ({"gpus": "device=6"}, 1, "--gpus", [f"device={uuid(6)}"]),
        ({"gpus": "device=6,7"}, 2, "--gpus", [f'"device={uuid(6)},{uuid(7)}"']),
        ({"gpus": '"device=6,7"'}, 1, "--gpus", [f"device={uuid(6)}"]),
        ({"gpus": "6,7", "engine": "podman"}, 2, "--device", ["nvidia.com/gpu=6", "nvidia.com/gpu=7"]),
    ],
)
def test_the_leased_gpus_are_passed_in(tmp_path, engines, container, count, flag, expected):
    env = {**engines, **fake_gpus.install(tmp_path, BUILD, *[8] * 8)}
    words = run_in(tmp_path, env, container, gpus_per_client=count)
    assert values_of(flag, words) == expected
    assert events(tmp_path)[0]["gpus"] == ",".join([uuid(6), uuid(7)][:count])
    assert "NVIDIA_DRIVER_CAPABILITIES=compute,utility" in words
    assert ("--security-opt=label=disable" in words) == (flag == "--device")


def test_apptainer_chooses_by_the_variable(tmp_path, engines):
    env = {**engines, **fake_gpus.install(tmp_path, BUILD, 8, 8)}
    (tmp_path / "my-image").touch()
    words = run_in(tmp_path, env, {"engine": "apptainer"}, "--gpus", "1")
    assert (words[0], "--nv" in words, events(tmp_path)[0]["gpus"]) == ("exec", True, uuid(1))
    assert words[-len(COMMAND) - 1 :] == [str(tmp_path / "my-image"), *COMMAND]


def test_a_jetson_takes_the_runtime_flag(tmp_path, engines):
    words = run_in(tmp_path, {**engines, **fake_gpus.install(tmp_path, BUILD, 0, kind="jetson")}, {})
    assert (values_of("--runtime", words), "--gpus" in words) == (["nvidia"], False)
    assert "NVIDIA_VISIBLE_DEVICES=all" in words


def test_without_gpus_a_cuda_image_gets_none(tmp_path, engines):
    words = run_in(tmp_path, engines, {})
    assert "--gpus" not in words
    assert "NVIDIA_VISIBLE_DEVICES=void" in words


def test_mounts_and_arguments(tmp_path, engines):
    folder = tmp_path / 'a,"b'
    (folder / "data").mkdir(parents=True)
    container = {
        "image": "my-image",
        "mounts": ["data:/data:ro", "{state_dir}:/state"],
        "args": ["--shm-size", "1g"],
    }
    run_bare(
        folder,
        env={**engines, "SECRET": "1"},
        clients=1,
        trainer={"container": container, "env": {"A": "b c"}},
    )
    (words,) = calls(tmp_path)
    state = folder / "run/clients/site-1/state"
    assert values_of("--volume", words) == [f"{folder}/data:/data:ro", f"{state}:/state"]
    job_dir, own_state, client = csv.reader(values_of("--mount", words))
    assert job_dir == ["type=bind", f"source={folder}", f"destination={folder}"]
    assert own_state[1] == f"source={state}"
    assert client[3] == "readonly"
    assert f"PYTHONPATH={client[1].removeprefix('source=')}" in words
    assert "A=b c" in words
    assert not any("SECRET" in word for word in words)
    assert words[-len(COMMAND) - 3 :] == ["--shm-size", "1g", "my-image", *COMMAND]


def test_loopback_checks_the_gpu_in_the_container(tmp_path, engines):
    env = {**engines, **fake_gpus.install(tmp_path, BUILD, 8)}
    trainer = {"container": {"image": "my-image"}, "env": {"PYTHONPATH": env["PYTHONPATH"]}}
    job = bare_job(tmp_path, "import fake_gpus; fake_gpus.take(1)", trainer=trainer)
    assert "GPU used: yes" in covey("run", job, "--loopback", env=env).stdout


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_container_is_removed_however_the_run_ends(tmp_path, engines, ending):
    job = bare_job(tmp_path, "time.sleep(1000)", clients=1, trainer={"container": {"image": "my-image"}})
    process = start("run", job, "--out", tmp_path / "run", env=engines)
    wait_until(lambda: events(tmp_path))
    process.send_signal(ending)
    process.communicate()
    wait_until(lambda: len(calls(tmp_path)) == 2)
    assert calls(tmp_path)[1] == ["rm", "--force", *values_of("--name", calls(tmp_path)[0])]


@pytest.mark.parametrize(
    ("container", "message"),
    [
        ({"engine": "podman"}, "trainer.container.engine: cannot run 'podman'"),
        ({"engine": "dokcer"}, "docker"),
        ({"mounts": ["missing:/data"]}, "missing does not exist"),
        ({"mounts": ["a:relative"]}, "expected SOURCE:/TARGET"),
        ({"image": "--privileged"}, "cannot start with '-'"),
    ],
)
def test_a_bad_container_is_refused(tmp_path, container, message):
    job = bare_job(tmp_path, trainer={"container": {"image": "my-image", **container}})
    assert message in refusal("run", job, env={"PATH": str(tmp_path)}, cwd=tmp_path)
