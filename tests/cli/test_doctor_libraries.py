"""Libraries that come from the wrong install, or are there and cannot be used: each as a tree."""

import pytest

from doctor_cases import is_cured_by_its_fix, is_fixed_and_undone, jetson, the_fault, with_torch
from elf_files import library
from fake_machine import SITE, SYSTEM, Machine, codes

CUDNN = f"{SITE}/nvidia/cudnn/lib"
ENGINE = "libcudnn_engines_tensor_ir.so.9"
TEGRA = "/usr/lib/aarch64-linux-gnu/nvidia"
TORCH = f"{SITE}/torch/lib"
THOR = "R38 (release), REVISION: 2.0"


def is_healthy(machine, **env):
    report = machine.doctor(**env)
    return (report["verdict"], codes(report, "warning")) == ("ok", [])


def with_cudnn_9_20(root):
    machine = with_torch(Machine(root, "580.65.06"), "2.12.1", "13.0", "9.20.0.48")
    machine.cudnn_9_20()
    return machine


@pytest.mark.parametrize("release", ["9.23.2", "9.20.1", None])
def test_a_system_cudnn_supplies_an_engine_that_the_wheel_left_out(tmp_path, release):
    """pytorch/pytorch#188892"""
    machine = with_cudnn_9_20(tmp_path)
    assert is_healthy(machine)
    other = f"{SYSTEM}/{ENGINE}"
    if release:
        machine.versioned(SYSTEM, ENGINE, release)
    else:
        machine.write(other, library(ENGINE))
    machine.link(other.removesuffix(".9"), ENGINE)
    fault = the_fault(machine, "library-mixed", other, f"{CUDNN}/libcudnn.so.9")
    assert is_fixed_and_undone(machine)
    assert is_cured_by_its_fix(machine, fault)
    assert ENGINE not in machine.doctor()["facts"]["frameworks"][0]["files"]


def test_cudnn_takes_a_part_by_its_bare_name_too(tmp_path):
    machine = with_cudnn_9_20(tmp_path)
    bare = machine.write(f"{SYSTEM}/{ENGINE.removesuffix('.9')}", library(ENGINE))
    assert is_cured_by_its_fix(machine, the_fault(machine, "library-mixed", bare))


def test_a_fix_makes_no_link_that_the_library_path_would_outrank(tmp_path):
    machine = with_cudnn_9_20(tmp_path)
    machine.versioned("/opt/cudnn", ENGINE, "9.23.2")
    machine.env["LD_LIBRARY_PATH"] = "/opt/cudnn"
    assert the_fault(machine, "library-mixed")["fix"] == "unset LD_LIBRARY_PATH"
    assert machine.doctor("--fix")["changed"] == []


@pytest.mark.parametrize(
    ("cudnn", "part", "other"),
    [("9.1.0.70", "libcudnn_cnn.so.9", "9.7.1"), ("8.9.2.26", "libcudnn_cnn_infer.so.8", "8.4.1")],
)
def test_a_system_cudnn_supplies_a_part_that_was_deleted(tmp_path, cudnn, part, other):
    machine = with_torch(Machine(tmp_path), cudnn=cudnn)
    machine.remove(f"{CUDNN}/{part}")
    fault = the_fault(machine, "library-mixed", machine.versioned(SYSTEM, part, other))
    assert not fault["repairable"]
    assert f"--force-reinstall --no-deps 'nvidia-cudnn-cu12=={cudnn}'" in fault["fix"]
    machine.versioned(SYSTEM, part, cudnn.rpartition(".")[0])
    assert is_healthy(machine)


def test_a_system_cudnn_that_the_wheels_never_asks_for_is_no_fault(tmp_path):
    machine = with_torch(Machine(tmp_path))
    for name in ("libcudnn.so.9", "libcudnn_cnn.so.9", ENGINE):
        machine.versioned(SYSTEM, name, "9.23.2")
    assert is_healthy(machine)


@pytest.mark.parametrize("is_configured", [True, False])
@pytest.mark.parametrize(
    ("board", "cuda", "release"),
    [
        (THOR, "13.0", "580.65.06"),  # NVIDIA/nvidia-container-toolkit#1679
        ("R36 (release), REVISION: 4.3", "12.2", "1.1"),
        ("R36 (release), REVISION: 4.3", "12.8", "570.124.06"),  # NVIDIA/nvidia-container-toolkit#1690
    ],
)
def test_a_jetsons_compat_library_is_ahead_of_its_own(tmp_path, board, cuda, release, is_configured):
    machine = jetson(tmp_path, board)
    folder = f"/usr/local/cuda-{cuda}/compat"
    compat = machine.versioned(folder, "libcuda.so.1", release)
    assert is_healthy(machine)
    if is_configured:
        machine.write("/etc/ld.so.conf.d/00-compat-1.conf", folder)
    else:
        machine.env["LD_LIBRARY_PATH"] = folder
    assert is_cured_by_its_fix(machine, the_fault(machine, "libcuda-compat", compat))
    assert machine.doctor()["facts"]["files"]["libcuda.so.1"]["path"] == f"{TEGRA}/libcuda.so.1"


@pytest.mark.parametrize(("cuda", "faults"), [("13.0", ["libcuda-compat"]), ("13.1", [])])
def test_a_compat_library_is_judged_by_its_own_note(tmp_path, cuda, faults):
    machine = jetson(tmp_path, THOR)
    note = f'NVIDIA Corporation\0{{"Format":1,"CUDA Version":"{cuda}"}}'.encode()
    machine.versioned("/opt/compat", "libcuda.so.1", "590.44.01", library("libcuda.so.1") + note)
    assert codes(machine.doctor(LD_LIBRARY_PATH="/opt/compat")) == faults


def test_a_servers_driver_is_installed_on_an_orin(tmp_path):
    machine = jetson(tmp_path)
    machine.write("/etc/ld.so.conf.d/aarch64-linux-gnu.conf", "/usr/lib/aarch64-linux-gnu\n")
    wrong = machine.versioned("/usr/lib/aarch64-linux-gnu", "libcuda.so.1", "535.183.01")
    assert is_cured_by_its_fix(machine, the_fault(machine, "libcuda-wrong", wrong))


def test_a_jetsons_upgrade_package_is_put_on_the_path_where_it_is_needed(tmp_path):
    """pytorch/pytorch#139210"""
    machine = jetson(tmp_path, "R35 (release), REVISION: 6.0")
    machine.tensorflow("2.15.0+nv24.4", "12.2", code="'sm_87'")
    machine.versioned("/usr/local/cuda-11.8/compat", "libcuda.so.1", "1.1")
    assert not the_fault(machine, "driver-too-old", LD_LIBRARY_PATH="/usr/local/cuda-11.8/compat")[
        "repairable"
    ]
    machine.versioned("/usr/local/cuda-12.2/compat", "libcuda.so.1", "1.1")
    assert is_cured_by_its_fix(machine, the_fault(machine, "driver-too-old"))
    assert machine.env["LD_LIBRARY_PATH"] == "/usr/local/cuda-12.2/compat"


@pytest.mark.parametrize(("size", "word"), [(0, "empty"), (1000, "damaged")])
def test_an_unreadable_libcuda_hides_the_drivers(tmp_path, size, word):
    machine = with_torch(Machine(tmp_path))
    bad = machine.write("/opt/lib/libcuda.so.1", library("libcuda.so.1")[:size])
    machine.env["LD_LIBRARY_PATH"] = "/opt/lib"
    fault = the_fault(machine, "libcuda-damaged", bad)
    assert f"is {word}" in fault["message"]
    assert fault["fix"] == "unset LD_LIBRARY_PATH"


def test_an_image_keeps_an_empty_libcuda_of_another_driver(tmp_path):
    """NVIDIA/libnvidia-container#50"""
    machine = with_torch(Machine(tmp_path))
    machine.write("/.dockerenv")
    empty = machine.write(f"{SYSTEM}/libcuda.so.535.54.03")
    machine.link(f"{SYSTEM}/libcuda.so.1", empty)
    fault = the_fault(machine, "libcuda-damaged", empty)
    assert is_fixed_and_undone(machine)
    assert is_cured_by_its_fix(machine, fault)
    assert machine.doctor()["facts"]["files"]["libcuda.so.1"]["version"] == "550.54.15"

    machine.remove(f"{SYSTEM}/libcuda.so.550*")
    fault = the_fault(machine, "libcuda-damaged", empty)
    assert (fault["repairable"], fault["fix"].split(" from")[0]) == (False, f"delete {empty}")


def test_the_drivers_file_has_lost_its_link(tmp_path):
    machine = Machine(tmp_path)
    machine.remove(f"{SYSTEM}/libcuda.so.1")
    assert is_cured_by_its_fix(machine, the_fault(machine, "libcuda-missing"))


def nvrtc(name, version="libnvrtc.so.12", padding=0):
    return library(name, ("nvrtcCompileProgram",), version=version, rpath="$ORIGIN") + bytes(padding)


def with_bundled_nvrtc(root, version="2.0.1+cu118"):
    machine = with_torch(Machine(root), version, "11.8", "8.7.0.84")
    name = "libnvrtc-672ee683.so.11.2"
    bundled = nvrtc(name, "libnvrtc.so.11.2")
    machine.write(f"{TORCH}/{name}", bundled)
    machine.write(
        f"{TORCH}/libcaffe2_nvrtc.so",
        library("libcaffe2_nvrtc.so", (), ((name, bundled),), ("nvrtcCompileProgram",), rpath="$ORIGIN"),
    )
    return machine, f"{TORCH}/{name}"


def test_a_second_nvrtc_takes_the_calls_meant_for_the_hashed_one(tmp_path):
    machine, bundled = with_bundled_nvrtc(tmp_path)
    assert is_healthy(machine)
    other = machine.write("/opt/lib/libnvrtc.so.11.2", nvrtc("libnvrtc.so.11.2", "libnvrtc.so.11.2", 99))
    fault = the_fault(machine, "library-duplicated", bundled, other, "LD_PRELOAD", LD_PRELOAD=other)
    assert (fault["fix"], fault["repairable"]) == ("unset LD_PRELOAD", True)
    # The symbols of another major release have another version, and take no call.
    other = machine.write("/opt/lib/libnvrtc.so.12", nvrtc("libnvrtc.so.12", padding=99))
    report = machine.doctor(LD_PRELOAD=other)
    assert (codes(report), codes(report, "warning")) == ([], ["library-duplicated"])


@pytest.mark.parametrize(
    ("name", "is_trouble"),
    [
        ("libnvrtc-b51b459d.so.12.8.93", True),
        ("libnvrtc.b51b459d.so.12", True),
        ("libnvrtc-b51b459d.so.12.4.127", False),
        ("libnvrtc-b51b459d.so.13.0.88", False),
        ("libnvjpeg.b51b459d.so.12", False),
    ],
)
def test_another_package_carries_a_second_nvrtc(tmp_path, name, is_trouble):
    machine = with_torch(Machine(tmp_path))
    own = "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    machine.distribution("nvidia-cuda-nvrtc-cu12", "12.4.127", {own: nvrtc("libnvrtc.so.12")})
    carried = machine.write(f"{SITE}/kernels.libs/{name}", nvrtc(name, padding=99))
    found = [(each["code"], each["severity"], each["evidence"]) for each in machine.doctor()["findings"]]
    assert found == [("library-duplicated", "warning", [f"{SITE}/{own}", carried])] * is_trouble


def test_nvrtcs_builtins_are_there_only_under_a_hashed_name(tmp_path):
    """pytorch/pytorch#99781"""
    machine, _ = with_bundled_nvrtc(tmp_path)
    name = "libnvrtc-builtins-2dc4bf68.so.11.8"
    fault = the_fault(machine, "library-not-found", machine.write(f"{TORCH}/{name}", library(name)))
    assert is_fixed_and_undone(machine)
    assert is_cured_by_its_fix(machine, fault)


def test_cudnn_wants_the_hashed_nvrtc_by_its_plain_name(tmp_path):
    """pytorch/pytorch#97041"""
    machine, bundled = with_bundled_nvrtc(tmp_path, "2.0.0+cu118")
    fault = the_fault(machine, "library-not-found", bundled)
    assert "needs libnvrtc.so," in fault["message"]
    assert is_fixed_and_undone(machine)
    assert is_cured_by_its_fix(machine, fault)
