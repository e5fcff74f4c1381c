"""What each engine is asked to do. tests/slow/test_apptainer.py runs a real one."""

import csv
import json
import os
import signal
import sys
from pathlib import Path

import pytest

import fake_gpus
from bare_jobs import COMMAND, bare_job, events, run_bare, weight
from fake_gpus import uuid
from federations import SCRIPT_JOB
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
for flag, value in zip(words, words[1:]):
    if flag == "--env-file":
        assert os.stat(value).st_mode & 0o077 == 0
        inside.update(line.split("=", 1) for line in open(value).read().splitlines())
    if flag == "--env":
        inside.update([value.split("=", 1) if "=" in value else (value, os.environ[value])])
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
    assert "--security-opt=label=disable" in words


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
        trainer={"container": container},
    )
    (words,) = calls(tmp_path)
    state = folder / "run/clients/site-1/state"
    assert values_of("--volume", words) == [f"{folder}/data:/data:ro", f"{state}:/state"]
    job_dir, own_state, client = csv.reader(values_of("--mount", words))
    assert job_dir == ["type=bind", f"source={folder}", f"destination={folder}"]
    assert own_state[1] == f"source={state}"
    assert client[3] == "readonly"
    assert f"PYTHONPATH={client[1].removeprefix('source=')}" in words
    assert not any("SECRET" in word for word in words)
    assert words[-len(COMMAND) - 3 :] == ["--shm-size", "1g", "my-image", *COMMAND]


def test_loopback_checks_the_gpu_in_the_container(tmp_path, engines):
    env = {**engines, **fake_gpus.install(tmp_path, BUILD, 8)}
    trainer = {"container": {"image": "my-image"}, "env": {"PYTHONPATH": env["PYTHONPATH"]}}
    job = bare_job(tmp_path, "import fake_gpus; fake_gpus.take(1)", trainer=trainer)
    assert "GPU used: yes" in covey("run", job, "--loopback", env=env).stdout


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_no_value_of_the_environment_is_on_a_command_line(tmp_path, engines, engine):
    values = {"A": 'secret "é" #', "B": "secret\nlines\r", "PATH": "/secret", "EMPTY": ""}
    before = f"assert {values}.items() <= os.environ.items()"
    trainer = {"container": {"image": "my-image", "engine": engine}, "env": values}
    run_bare(tmp_path, before, env=engines, clients=1, trainer=trainer)
    (words,) = calls(tmp_path)
    assert not any("secret" in word for word in words)
    assert not os.path.exists(*values_of("--env-file", words))


@pytest.mark.parametrize(
    ("args", "is_sized"), [([], True), (["--ipc=host"], False), (["--ipc", "host"], False)]
)
def test_shared_memory_is_sized_unless_it_is_the_hosts(tmp_path, engines, args, is_sized):
    half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") >> 21
    assert (
        f"--shm-size={half}m" in run_in(tmp_path, engines, {"engine": "podman", "args": args})
    ) == is_sized


def seen_inside(words, path):
    """The host's file that the container has at that path, and whether it may write there."""
    mounts = {}
    for _, source, target, *options in csv.reader(values_of("--mount", words)):
        mounts[Path(target.split("=")[1])] = Path(source.split("=")[1]), "readonly" not in options
    for source, target, *options in (volume.split(":") for volume in values_of("--volume", words)):
        mounts[Path(target)] = Path(source), "ro" not in options
    target = next(place for place in (path, *path.parents) if place in mounts)
    return mounts[target][0] / path.relative_to(target), mounts[target][1]


@pytest.mark.parametrize("engine", ["docker", "apptainer"])
def test_a_sites_container_gets_no_key_and_cannot_change_the_sites_file(federation, engines, engine):
    top, folder = federation.folder, federation.folder / "site"
    (folder / "out").mkdir(parents=True)
    (folder / "my-image").touch()
    covey("ca", "init", folder / "deep/ca")
    covey("ca", "issue", federation.ca, "east", "--out", folder / "east")
    container = {"engine": engine, "image": "my-image", "mounts": ["..:/top", "out:{job_dir}/out"]}
    file = federation.write("site/site.yaml", {"trainer": {"command": COMMAND, "container": container}})
    federation.server(SCRIPT_JOB, clients=["north"], rounds=1)
    flags = ["--identity", federation.identity("north"), "--server", federation.address]
    federation.start("site", file, *flags, env=engines).ends()
    (words,) = calls(top)
    for root in (folder, Path("/top/site")):
        for key in ("deep/ca/ca-key.pem", "east/key.pem"):
            assert seen_inside(words, root / key)[0].name == "blank"
        for name in ("site.yaml", "east/cert.pem", "deep/ca/revoked"):
            assert seen_inside(words, root / name) == (folder / name, False)
    assert seen_inside(words, Path("/top/north/key.pem"))[0].name == "blank"
    assert [seen_inside(words, folder / name)[1] for name in ("train.py", "out/file")] == [False, True]
    assert ("--contain" in words) == (engine == "apptainer")


def test_a_simulations_container_gets_no_key_either(federation, engines):
    words = run_in(federation.folder, engines, {})
    assert seen_inside(words, federation.ca / "ca-key.pem")[0].name == "blank"
    assert seen_inside(words, federation.folder / "events") == (federation.folder / "events", True)


@pytest.mark.parametrize(("ending", "engine"), [(signal.SIGINT, "docker"), (signal.SIGKILL, "podman")])
def test_the_container_is_removed_however_the_run_ends(tmp_path, engines, ending, engine):
    container = {"image": "my-image", "engine": engine}
    job = bare_job(tmp_path, "time.sleep(1000)", clients=1, trainer={"container": container})
    process = start("run", job, "--out", tmp_path / "run", env=engines)
    wait_until(lambda: events(tmp_path))
    process.send_signal(ending)
    process.communicate()
    wait_until(lambda: len(calls(tmp_path)) == 2)
    assert calls(tmp_path)[1] == ["rm", "--force", *values_of("--name", calls(tmp_path)[0])]
    assert ("--stop-timeout=0" in calls(tmp_path)[0]) == (engine == "podman")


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
