"""The doctor's repairs and proof on a real Python, and its conduct on a hostile tree."""

import glob
import json
import os
import random
import shutil
import subprocess

import pytest

from bare_jobs import COMMAND, run_bare, weight
from elf_files import library
from fake_machine import SITE, LiveEnvironment, Machine, codes, doctor, snapshot
from harness import ROOT, covey, refusal, stand_in, write_job

MISSING = "import tensorflow; print(tensorflow.missing)"
SEEN = "import os, tensorflow; print(tensorflow.missing, os.environ['PATH'])"


@pytest.fixture
def broken(tmp_path):
    """TensorFlow 2.16.1 with its wheels, a blocked ptxas on PATH, and a stub before the driver."""
    venv = LiveEnvironment(tmp_path)
    venv.tensorflow("2.16.1", "12.3", finds_wheels=False)
    venv.wheels("12.3", "8.9.7.29")
    venv.compiler(f"{venv.site}/nvidia/cuda_nvcc", "12.3.107")
    venv.compiler(tmp_path / "cuda", "12.3.103")
    venv.write(tmp_path / "stubs/libcuda.so.1", library("libcuda.so.1", needs=("libabsent.so",)))
    venv.write(tmp_path / "driver/libcuda.so.1", library("libcuda.so.1"))
    venv.env = {
        "PATH": f"{tmp_path}/cuda/bin:/usr/bin:/bin",
        "LD_LIBRARY_PATH": f"{tmp_path}/stubs:{tmp_path}/driver",
        "PYTHONDONTWRITEBYTECODE": "1",
        "CUDA_VISIBLE_DEVICES": None,
    }
    return venv


def python(venv, source):
    env = {name: value for name, value in venv.env.items() if value}
    return subprocess.run(
        [venv.python, "-W", "error", "-c", source], env=env, capture_output=True, text=True, check=True
    )


def test_exec_repairs_says_so_and_changes_no_file(tmp_path, broken):
    before = snapshot(tmp_path)
    assert "'libcudnn.so.8', 'libcuda.so.1']" in python(broken, MISSING).stdout
    result = covey("exec", "--", broken.python, "-c", SEEN, env=broken.env)
    assert result.stdout == f"[] {broken.site}/nvidia/cuda_nvcc/bin:{broken.env['PATH']}\n"
    assert f"took {tmp_path}/stubs off LD_LIBRARY_PATH" in result.stderr
    assert "repaired: TensorFlow 2.16.1 needs" in result.stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("start", ["#!PYTHON", "#!/bin/sh\n'''exec' \"PYTHON\" \"$0\"\n' '''"])
def test_exec_finds_a_scripts_python(tmp_path, broken, start):
    script = broken.write(tmp_path / "train", f"{start.replace('PYTHON', str(broken.python))}\n{MISSING}\n")
    assert covey("exec", "--", script, env=broken.env).stdout == "[]\n"


def test_a_script_that_chooses_its_own_python_gets_only_the_driver_repaired(tmp_path, broken):
    env = {**broken.env, "PATH": f"{broken.python.parent}:{broken.env['PATH']}"}
    show = 'echo "$LD_LIBRARY_PATH"'
    assert "cudnn" in covey("exec", "--", "sh", "-c", show, env=env).stdout
    script = broken.write(tmp_path / "run.sh", f"#!/bin/sh\ntrue other/bin/activate\n{show}\n")
    assert covey("exec", "--", script, env=env).stdout == f"{tmp_path}/driver\n"


def test_exec_takes_its_lease_through_the_repaired_driver(tmp_path, broken):
    env = stand_in()
    env["LD_LIBRARY_PATH"] = f"{tmp_path}/stubs:{env['LD_LIBRARY_PATH']}"
    assert covey(
        "exec", "--gpu-memory", "1MiB", "--", "printenv", "CUDA_VISIBLE_DEVICES", env=env
    ).stdout.startswith("GPU-a0")


def test_workers_start_repaired(tmp_path, broken):
    command = [str(broken.python), COMMAND[-1]]
    text = run_bare(
        tmp_path,
        "import tensorflow; assert not tensorflow.missing",
        "--device",
        "cpu",
        env=broken.env,
        trainer={"command": command},
    )
    assert text.count("but not where it looks") == 1
    assert weight(tmp_path) == 2


def test_a_fix_lasts_inside_one_python_and_is_undone_exactly(tmp_path, broken):
    before = snapshot(tmp_path)
    flags = ("--python", broken.python, "--quick")
    report = doctor(*flags, "--fix", env=broken.env)
    assert report["errors"] == []
    assert set(report["changed"]) == {str(path) for path in snapshot(tmp_path).keys() - before.keys()}
    assert {os.path.dirname(path) for path in report["changed"]} == {str(broken.site)}
    del broken.env["PYTHONDONTWRITEBYTECODE"]
    assert python(broken, "import sys; sys.dont_write_bytecode = True; " + SEEN).stdout.startswith(
        f"[] {broken.site}/nvidia/cuda_nvcc/bin:"
    )
    probe = "import importlib.util as u; u.find_spec('tensorflow')\n"
    probe += "print('nvidia' in open('/proc/self/maps').read())"
    # Until a framework is imported, the fix does nothing.
    assert python(broken, probe).stdout == "False\n"
    assert doctor(*flags, "--fix", env=broken.env)["changed"] == []
    assert covey("doctor", *flags, "--undo", env=broken.env).stderr.count("removed ") == 3
    assert snapshot(tmp_path) == before


LIBDEVICE = """import os, tensorflow
folder = os.environ['XLA_FLAGS'].partition('--xla_gpu_cuda_data_dir=')[2]
print(open(folder + '/nvvm/libdevice/libdevice.10.bc').read())"""


@pytest.fixture
def misplaced(tmp_path, broken):
    """libdevice is only in the active conda environment's lib, and no toolkit is where XLA looks."""
    own = glob.glob("/usr/l*/cuda*/nvvm") + glob.glob("/opt/cuda/nvvm")
    hide = "".join(f"mount -t tmpfs none {folder} && " for folder in own)
    broken.under = ["unshare", "-rm", "sh", "-c", hide + 'exec "$@"', "-"] if own else []
    if subprocess.run([*broken.under, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine's own libdevice cannot be hidden")
    broken.remove(f"{broken.site}/nvidia/cuda_nvcc/nvvm")
    broken.write(tmp_path / "conda/lib/libdevice.10.bc", "conda's")
    broken.env.update(CONDA_PREFIX=str(tmp_path / "conda"), XDG_CACHE_HOME=str(tmp_path / "cache"))
    return broken


def test_exec_keeps_its_links_in_the_cache_and_a_fix_in_the_python(tmp_path, misplaced):
    before = snapshot(tmp_path / "venv")
    options = {"env": misplaced.env, "under": misplaced.under}
    for _ in range(2):
        assert covey("exec", "--", misplaced.python, "-c", LIBDEVICE, **options).stdout == "conda's\n"
    assert snapshot(tmp_path / "venv") == before
    shutil.rmtree(tmp_path / "cache/covey/links")
    covey("doctor", "--python", misplaced.python, "--quick", "--fix", **options)
    assert python(misplaced, LIBDEVICE).stdout == "conda's\n"
    covey("doctor", "--python", misplaced.python, "--undo", **options)
    assert snapshot(tmp_path / "venv") == before


def test_exec_repairs_the_rest_where_it_cannot_make_links(tmp_path, misplaced):
    (tmp_path / "cache").write_text("not a folder")
    result = covey("exec", "--", misplaced.python, "-c", MISSING, env=misplaced.env, under=misplaced.under)
    assert result.stdout == "[]\n"
    assert "set XDG_CACHE_HOME" in result.stderr


def test_the_real_loader_finds_no_foreign_engine_after_the_repair(tmp_path):
    venv = LiveEnvironment(tmp_path)
    venv.torch("2.12.1", "13.0", cudnn="9.20.0.48")
    venv.wheels("13.0", "9.20.0.48")
    venv.cudnn_9_20()
    engine = "libcudnn_engines_tensor_ir.so.9"
    venv.versioned(tmp_path / "lib", engine, "9.23.2")
    for name in ("libcuda.so.1", "libother.so"):
        venv.write(tmp_path / "lib" / name, library(name))
    venv.env = {"LD_LIBRARY_PATH": str(tmp_path / "lib"), "PYTHONDONTWRITEBYTECODE": "1"}
    graph = venv.site / "nvidia/cudnn/lib/libcudnn_graph.so.9"
    source = f"import ctypes, torch; print(ctypes.CDLL('{graph}').opens(b'{engine}'))"
    assert python(venv, source).stdout == "1\n"
    assert covey("exec", "--", venv.python, "-c", source, env=venv.env).stdout == "0\n"


def test_a_stored_fix_still_works_and_is_undone(tmp_path):
    machine = Machine(tmp_path)
    machine.tensorflow("2.16.1", "12.3", finds_wheels=False)
    machine.wheels("12.3", "8.9.7.29")
    machine.compiler(f"{SITE}/nvidia/cuda_nvcc", "12.3.107")
    machine.compiler("/usr/local/cuda", "12.3.103")
    before = snapshot(tmp_path)
    machine.doctor("--fix")
    shutil.copy(ROOT / "tests/stored-fixes/format-1.json", machine.at(f"{SITE}/covey-fix.json"))
    assert machine.doctor()["verdict"] == "ok"
    assert codes(machine.doctor("--undo")) == ["library-not-found", "ptxas-blocked"]
    assert snapshot(tmp_path) == before
    for record in (
        "{damaged",
        json.dumps(
            {"format": 1, "modules": {}, "only_for": "", "folders": [], "links": {"/etc/ld.so.conf": ""}}
        ),
    ):
        machine.doctor("--fix")
        machine.write(f"{SITE}/covey-fix.json", record)
        machine.doctor("--undo")
        assert snapshot(tmp_path) == before
    machine.write(f"{SITE}/covey-fix.json", json.dumps({"format": 2}))
    assert "from a later release" in refusal(
        "doctor", "--root", tmp_path, "--python", machine.python, "--undo"
    )


def test_the_systems_python_is_fixed_in_the_users_folder(tmp_path):
    machine = Machine(tmp_path, site="/usr/lib/python3/dist-packages")
    machine.python = "/usr/bin/python3.11"
    machine.torch("2.5.1", "12.4")
    machine.wheels("12.4", "9.1.0.70")
    machine.env.update(LD_LIBRARY_PATH=machine.toolkit("12.3"), HOME="/home/ann")
    machine.write("/home/ann/notes")
    before = snapshot(tmp_path)
    report = machine.doctor("--fix")
    assert report["verdict"] == "ok"
    assert json.loads(machine.at(report["changed"][-3]).read_text())["only_for"] == "/usr"
    assert (
        "that is the program's doing"
        in covey("doctor", "--root", tmp_path, "--python", machine.python).stdout
    )
    assert all(path.startswith("/home/ann/.local") for path in report["changed"])
    machine.doctor("--undo")
    assert snapshot(tmp_path) == before


def test_a_sound_gpu_is_proved_and_a_wrong_one_caught(tmp_path):
    flags = ("--python", LiveEnvironment(tmp_path).python)
    report = doctor(*flags, env=stand_in())
    assert (report["verdict"], codes(report, "note")) == ("ok", ["proof-passed"])
    assert "stand-in/libcuda.so" in report["findings"][0]["evidence"][0]
    assert "name that with --python" in covey("doctor", *flags, env=stand_in()).stdout
    assert "give wrong results" in doctor(*flags, env=stand_in(fault="mma"))["errors"][0]["message"]
    assert "Fabric Manager" in doctor(*flags, env=stand_in(init_result=802))["errors"][0]["fix"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import os; print('last words', flush=True); os.abort()", "it was killed by SIGABRT"),
        (
            "import time; print('last words', flush=True); time.sleep(1000)",
            "it hung, and was stopped after 5.0s",
        ),
        ("class cuda: is_available = lambda: print('last words')", "it sees no GPU"),
    ],
)
def test_a_crash_or_a_hang_in_the_proof_is_a_finding(tmp_path, source, message):
    venv = LiveEnvironment(tmp_path)
    venv.torch("2.5.1", "12.4")
    venv.wheels("12.4", "9.1.0.70")
    venv.write(f"{venv.site}/torch/__init__.py", source)
    before = snapshot(tmp_path)
    fault = doctor("--python", venv.python, "--time-limit", 5, env=stand_in())["errors"][-1]
    assert fault["message"] == f"The proof of PyTorch 2.5.1 failed: {message}."
    assert "output: last words" in fault["evidence"]
    assert snapshot(tmp_path) == before


def test_a_run_that_stops_for_its_gpu_shows_the_finding(tmp_path):
    (tmp_path / "stubs").mkdir()
    (tmp_path / "stubs/libcuda.so.1").write_bytes(library("libcuda.so.1"))
    env = stand_in()
    env["LD_LIBRARY_PATH"] = f"{tmp_path}/stubs:{env['LD_LIBRARY_PATH']}"
    assert f"The doctor finds: {tmp_path}/stubs/libcuda.so.1 is a stub" in refusal(
        "run", write_job(tmp_path), env=env
    )


def test_damage_and_loops_are_notes(tmp_path):
    machine = Machine(tmp_path)
    machine.tensorflow("2.16.2", "12.3")
    machine.wheels("12.3", "8.9.7.29")
    machine.link("/loop", "/loop/a")
    machine.write("/etc/ld.so.cache", b"glibc-ld.so.cache1.1" + b"\xff" * 40)
    machine.write("/etc/ld.so.conf.d/again.conf", "include /etc/ld.so.conf\n")
    machine.write("/cut/libcufft.so.11", library("libcufft.so.11")[:1000])
    os.mkfifo(machine.at(f"{SITE}/pipe.pth"))
    report = machine.doctor(LD_LIBRARY_PATH="/loop:/cut")
    noted = [finding["evidence"][0] for finding in report["findings"] if finding["code"] == "unreadable"]
    assert {"/loop", "/etc/ld.so.cache", "/cut/libcufft.so.11"} <= set(noted)
    assert report["errors"][0]["code"] == "library-damaged"


@pytest.mark.skipif(os.getuid() == 0 and not shutil.which("setpriv"), reason="root reads every folder")
def test_an_unreadable_folder_is_a_note(tmp_path):
    machine = Machine(tmp_path)
    machine.write("/closed/libcuda.so.1")
    machine.at("/closed").chmod(0)
    under = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
    result = covey("doctor", "--root", tmp_path, "--env", "LD_LIBRARY_PATH=/closed", under=under)
    machine.at("/closed").chmod(0o700)
    assert "note: /closed cannot be read (Permission denied)" in result.stdout


def test_no_damage_to_a_library_crashes_it(tmp_path):
    machine = Machine(tmp_path)
    machine.torch("2.5.1", "12.4")
    machine.wheels("12.4", "9.1.0.70")
    files = {path: path.read_bytes() for path in machine.at(SITE).rglob("*.so*")}
    draw = random.Random(0)
    notes = 0
    for _ in range(40):
        for path, content in files.items():
            damaged = bytearray(content)
            # The headers and the tables come first, and the dynamic section near the end.
            for _ in range(draw.choice([0, 2, 20])):
                damaged[draw.choice([draw.randrange(1500), -draw.randrange(1, 3000)])] = draw.choice(
                    [0, 1, 128, 255]
                )
            path.write_bytes(damaged)
        notes += codes(machine.doctor(), "note").count("unreadable")
    assert notes > 10


def test_no_link_leads_outside_the_root(tmp_path):
    outside = Machine(tmp_path / "outside")
    outside.torch("2.5.1")
    machine = Machine(tmp_path / "root")
    for target in (outside.at(SITE), "../../../../outside" + SITE, "../" * 30 + str(outside.at(SITE))):
        machine.link(SITE, target)
        assert machine.doctor()["facts"]["frameworks"] == []
    machine.link(SITE, "../" * 30 + "/elsewhere")
    machine.site = "/elsewhere"
    machine.torch("2.6.0")
    assert [framework["name"] for framework in machine.doctor()["facts"]["frameworks"]] == ["PyTorch 2.6.0"]


def test_nothing_in_the_root_is_run_and_the_environment_is_not_inherited(tmp_path):
    machine = Machine(tmp_path)
    machine.python = machine.write("/pyenv/shims/python", f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    assert machine.doctor()["verdict"] == "ok"  # the tests' own CUDA_VISIBLE_DEVICES is empty
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--root", "missing"], "is not a folder"),
        (["--python", "/no/python"], "there is no program"),
        (["--env", "NAME"], "expected NAME=VALUE"),
        (["--fix", "--undo"], "excludes"),
    ],
)
def test_bad_flags(flags, message):
    assert message in refusal("doctor", *flags)
