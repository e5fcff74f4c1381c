"""tools/check-gpu, rehearsed on the stand-in with faults planted. Nothing here asserts a time."""

import gzip
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from fake_gpus import is_alive
from gpu_check.stages import all_stages
from harness import BUILD, ROOT, environment, stand_in, wait_until
from workloads import WORKLOADS

TOOL = [sys.executable, ROOT / "tools/check-gpu"]


def write_mnist(folder, learnable=True):
    """Each class lights two rows of its own."""
    folder.mkdir(exist_ok=True)
    for part, count in (("train", 80), ("t10k", 20)):
        labels = np.arange(count, dtype=np.uint8) % 10
        rows = np.arange(28) // 2 == labels[:, None]
        images = np.repeat(rows * learnable * 255, 28).astype(np.uint8).reshape(count, 28, 28)
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    np.save(folder / "train-writers.npy", np.arange(80) // 20)
    return folder


def make_pack(folder, mnist):
    stand_in()  # which skips the test in a build without kernels
    command = [*TOOL, "--pack", "--build", BUILD, "--mnist", mnist, "--pack-folder", folder]
    return subprocess.run(command, capture_output=True, text=True)


def files_in(archive):
    with tarfile.open(archive) as tar:
        return {member.name.partition("/")[2]: tar.extractfile(member).read().decode() for member in tar}


def steps_in(archive):
    return {
        step["step"]: (step["status"], step["detail"])
        for step in json.loads(files_in(archive)["steps.json"])["steps"]
    }


@dataclass
class Machine:
    pack: Path
    out: Path

    def start(self, *arguments, patience=20, rehearse=True, **settings):
        flags = ["--pack-folder", self.pack, "--patience", str(patience), *["--rehearse"] * rehearse]
        return subprocess.Popen(
            [*TOOL, self.out, *arguments, *flags],
            env=environment({"CUDA_VISIBLE_DEVICES": None, **settings}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def call(self, *arguments, status, **options):
        """Gives what it printed, and the steps in the archives that it left."""
        earlier = self.archives()
        process = self.start(*arguments, **options)
        printed = process.communicate()[0]
        assert process.returncode == status, printed
        return printed, {
            name: step for new in self.archives() - earlier for name, step in steps_in(new).items()
        }

    def archives(self):
        return set(self.out.glob("*"))

    def plant(self, tool, script):
        (self.pack / f"programs/stand-in/{tool}.gz").write_bytes(
            gzip.compress(f"#!/bin/sh\n{script}\n".encode())
        )


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pack")
    result = make_pack(folder, write_mnist(tmp_path_factory.mktemp("mnist")))
    assert result.returncode == 0, result.stderr
    return folder


@pytest.fixture
def machine(pack, tmp_path):
    return Machine(shutil.copytree(pack, tmp_path / "pack"), tmp_path / "out")


def statuses(steps):
    return {name: status for name, (status, _) in steps.items()}


def test_the_stages_fit_their_time():
    stages = all_stages(list(WORKLOADS))
    assert max(stage.seconds for stage in stages) < 8 * 60
    assert sum(stage.seconds for stage in stages if stage.by_default) <= 15 * 60


def test_the_stages_pass_and_later_calls_add_to_the_table(machine):
    # The other rivals would compile for minutes.
    chosen = ["--workloads", "cifar-50", "--without", "jax-scan", "--without", "torch-loop-graph"]
    printed, steps = machine.call(*chosen, status=0)
    groups = {step.group for stage in all_stages(["cifar-50"]) if stage.by_default for step in stage.steps}
    assert {name.partition("/")[0] for name in steps} == groups - {"jax-scan", "torch-loop-graph"}
    assert printed.splitlines()[-1].startswith("REHEARSAL: ")
    first_call = {archive: archive.read_bytes() for archive in machine.archives()}
    assert sorted(archive.name.split("-")[:2] for archive in first_call) == [
        ["REHEARSAL", stage] for stage in ("first", "rivals", "sanitize", "speed")
    ]

    # Neither Covey nor the first rival is timed again.
    _, steps = machine.call("rivals", *chosen[:-2], status=0)
    assert list(steps) == ["torch-vmap-graph/cifar-50", "torch-loop-graph/cifar-50"]
    assert steps["torch-vmap-graph/cifar-50"] == ("passed", "in an earlier call")
    assert all(archive.read_bytes() == content for archive, content in first_call.items())
    (files,) = map(files_in, machine.archives() - set(first_call))
    assert any(name.startswith("tuning/") for name in files)
    for contestant in ("Covey", "Covey, bf16", "Covey, untuned", "PyTorch loop", "PyTorch vmap"):
        assert f"\n| {contestant} | " in files["speed/rehearsal.md"]
    for name in (
        "summary.txt",
        "speed/rehearsal.md",
        "speed/rehearsal.svg",
        "logs/torch-loop-graph.cifar-50.log",
    ):
        assert "A REHEARSAL" in files[name]


def test_a_wrong_kernel_is_named_and_can_be_switched_off(machine):
    printed, steps = machine.call("self-check", "gpus", status=1, COVEY_STAND_IN_FAULT="pooled_slab")
    assert statuses(steps) == {
        "self-check/fp32": "passed",
        "self-check/tf32": "failed",
        "self-check/bf16": "failed",
        "gpus": "passed",
    }
    assert "FAILED  self-check/tf32" in printed
    assert "to COVEY_KERNELS" in steps["self-check/tf32"][1]
    machine.call("self-check/tf32", status=0, COVEY_STAND_IN_FAULT="pooled_slab", COVEY_KERNELS="-slab_*")


def test_a_crash_is_named_and_the_rest_go_on(machine):
    _, steps = machine.call("self-check/fp32", "ops", "gpus", status=1, COVEY_STAND_IN_FAULT="crash")
    crash = ("failed", "crashed: Aborted")
    assert steps == {"self-check/fp32": crash, "ops": crash, "gpus": ("passed", "1 listed")}


def test_a_hang_is_killed_and_does_not_use_up_the_stage(machine):
    _, steps = machine.call("self-check", "gpus", status=1, patience=0.15, COVEY_STAND_IN_FAULT="hang")
    assert list(statuses(steps).values()) == ["hung", "hung", "skipped", "passed"]


def test_a_stage_ends_when_its_time_is_up(machine):
    machine.plant("compute-sanitizer", "exec sleep 1000")
    _, steps = machine.call("sanitize", status=1, patience=0.01)
    assert steps["memcheck/self-check"][0] == "hung"
    assert steps["racecheck/ops"] == ("skipped", "the stage's time ran out")


def test_nothing_outlives_its_step_even_in_a_group_of_its_own(machine, tmp_path):
    pid = tmp_path / "pid"
    machine.plant(
        "compute-sanitizer",
        f"setsid sh -c 'echo $$ > {pid}; exec sleep 1000' &\nuntil [ -s {pid} ]; do :; done",
    )
    machine.call("memcheck/job", status=0)
    assert not is_alive(int(pid.read_text()))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_what_was_found_survives_a_kill(machine, tmp_path, number):
    pid = tmp_path / "pid"
    machine.plant(
        "compute-sanitizer", f'[ "$2" = memcheck ] && shift 4 && exec "$@"\necho $$ >> {pid}; exec sleep 1000'
    )
    process = machine.start("memcheck/self-check", "racecheck", TMPDIR=str(tmp_path))
    wait_until(lambda: pid.exists() and pid.read_text())
    process.send_signal(number)
    process.communicate()
    assert process.returncode != 0
    (archive,) = machine.archives()
    assert list(statuses(steps_in(archive)).values()) == ["passed", "failed", "skipped"]
    assert "[  PASSED  ]" in files_in(archive)["logs/memcheck.self-check.log"]
    wait_until(lambda: not any(map(is_alive, pid.read_text().split())))


def test_a_missing_tool_is_no_pass(machine):
    (machine.pack / "programs/stand-in/compute-sanitizer.gz").unlink()
    printed, steps = machine.call("sanitize", status=1)
    assert set(steps.values()) == {("skipped", "needs compute-sanitizer")}
    assert "needs compute-sanitizer [self-check, job, ops]" in printed


def test_a_sanitizers_finding_fails_tests_that_pass(machine):
    machine.plant("compute-sanitizer", 'shift 4; "$@"; echo "========= ERROR SUMMARY: 3 errors"; exit 1')
    assert machine.call("memcheck/ops", status=1)[1] == {
        "memcheck/ops": ("failed", "ERROR SUMMARY: 3 errors")
    }


def test_a_skipped_test_is_no_pass(machine):
    # This card has no tensor cores, and is alone.
    _, steps = machine.call("ops", "two-gpus", status=1, COVEY_STAND_IN_CAPABILITY="75")
    assert statuses(steps) == {"ops": "skipped", "two-gpus": "skipped"}
    assert "1 of 2 tests were skipped" in steps["ops"][1]
    assert "there is only one GPU" in steps["two-gpus"][1]


def test_writers_who_learn_nothing_fail(machine):
    write_mnist(machine.pack / "mnist", learnable=False)
    status, detail = machine.call("writers/accuracy", status=1)[1]["writers/accuracy"]
    assert (status, detail[:6]) == ("failed", "10.00%")


def test_the_stand_in_is_never_taken_for_a_gpu(machine):
    assert "give --rehearse" in machine.call(status=2, rehearse=False, **stand_in())[0]
    assert not machine.archives()


def test_an_unknown_step_is_refused(machine):
    assert "there is no step 'memchek'" in machine.call("first", "memchek", status=2)[0]


def test_a_pack_that_is_too_large_or_lacks_data_is_refused(tmp_path):
    mnist = write_mnist(tmp_path / "mnist")
    os.truncate(mnist / "train-writers.npy", 50 * 2**20)
    result = make_pack(tmp_path / "pack", mnist)
    assert result.returncode == 1
    assert "must stay under 50" in result.stderr
    (mnist / "train-writers.npy").unlink()
    assert "has no train-writers.npy" in make_pack(tmp_path / "pack", mnist).stderr
