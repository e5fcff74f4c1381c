"""Faults from public reports, and their kin, each as a tree. Healthy machines come last."""

import pytest

from doctor_cases import (
    NVCC,
    is_cured_by_its_fix,
    is_fixed_and_undone,
    jetson,
    the_fault,
    with_jax,
    with_tensorflow,
    with_torch,
    wsl,
)
from elf_files import library
from fake_machine import SITE, SYSTEM, Machine, codes, nvidia_library

H100 = ["NVIDIA H100 80GB HBM3"]


def test_tensorflow_does_not_look_in_its_wheels(tmp_path):
    """tensorflow/tensorflow#63362"""
    machine = with_tensorflow(Machine(tmp_path, "550.67", ["Quadro RTX 4000"]), "2.16.1", finds_wheels=False)
    fault = the_fault(machine, "library-not-found", f"{SITE}/nvidia/cudnn/lib/libcudnn.so.8")
    assert is_cured_by_its_fix(machine, fault)
    needed = ("cublas", "cuda_runtime", "cudnn", "cufft", "cusolver", "cusparse")
    assert sorted(machine.env["LD_LIBRARY_PATH"].split(":")) == [
        f"{SITE}/nvidia/{part}/lib" for part in needed
    ]


@pytest.mark.parametrize("path", ["/usr/local/cuda/bin:/usr/bin", "/usr/bin"])
def test_a_blocked_ptxas_outranks_the_wheels(tmp_path, path):
    """tensorflow/tensorflow#68966"""
    machine = with_tensorflow(Machine(tmp_path))
    bad = machine.compiler("/usr/local/cuda", "12.3.103")
    fault = the_fault(machine, "ptxas-blocked", bad, f"{NVCC}/bin/ptxas", PATH=path)
    assert is_cured_by_its_fix(machine, fault, PATH=path)


def test_tensorflow_and_torch_of_two_cudas_in_one_environment(tmp_path):
    """recommenders-team/recommenders#2379"""
    machine = with_torch(
        Machine(tmp_path, "580.65.06", ["NVIDIA A800-SXM4-80GB"]), "2.11.0", "13.0", "9.15.0"
    )
    machine.tensorflow("2.20.0", "12.5", "9")
    first = machine.doctor()["errors"][0]
    assert (first["code"], first["repairable"]) == ("library-missing", False)
    assert "'tensorflow[and-cuda]==2.20.0' 'torch<2.11'" in first["fix"]

    machine.wheels("12.5", "9.15.0")
    machine.compiler(NVCC, "12.9.86")
    report = machine.doctor()
    assert set(codes(report)) == {"wheels-collide"}
    assert all(fault["message"].startswith("PyTorch") for fault in report["errors"])
    assert report["errors"][1]["evidence"][0] == f"{SITE}/nvidia/nccl/lib/libnccl.so.2"


def test_an_old_nvjitlink_on_the_path_hides_the_wheels(tmp_path):
    """pytorch/pytorch#111469"""
    machine = with_torch(Machine(tmp_path, "545.23.08"))
    path = machine.toolkit("12.3")
    fault = the_fault(
        machine, "library-shadowed", f"{path}/libnvJitLink.so.12", "LD_LIBRARY_PATH", LD_LIBRARY_PATH=path
    )
    assert "__nvJitLinkComplete_12_4" in fault["message"]
    assert is_cured_by_its_fix(machine, fault, LD_LIBRARY_PATH=path)
    assert machine.env["LD_LIBRARY_PATH"] == f"{SITE}/nvidia/nvjitlink/lib:{path}"


def test_a_preload_is_taken_away(tmp_path):
    machine = with_torch(Machine(tmp_path))
    old = machine.toolkit("12.3") + "/libnvJitLink.so.12"
    assert (
        the_fault(machine, "library-shadowed", old, "LD_PRELOAD", LD_PRELOAD=old)["fix"] == "unset LD_PRELOAD"
    )


def test_a_wheel_that_is_itself_too_old(tmp_path):
    machine = with_torch(Machine(tmp_path))
    old = machine.write(
        f"{SITE}/nvidia/nvjitlink/lib/libnvJitLink.so.12", nvidia_library("libnvJitLink.so.12", "12.1")
    )
    fault = the_fault(machine, "library-too-old", old)
    assert (
        fault["fix"] == "/venv/bin/python -m pip install --force-reinstall --no-deps 'nvidia-nvjitlink-cu12'"
    )


def test_a_cuda_13_build_on_a_cuda_12_driver(tmp_path):
    """pytorch/pytorch#162531"""
    fault = the_fault(
        with_torch(Machine(tmp_path, "570.133.20"), "2.11.0+cu130", "13.0"),
        "driver-too-old",
        f"{SITE}/torch/version.py",
    )
    assert "580" in fault["fix"]
    assert fault["fix"].endswith("whl/cu126")


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize(
    ("gpu", "version", "code"),
    [
        ("Tesla V100-SXM2-32GB", "2.11.0", "sm_75 sm_80 sm_120"),
        ("NVIDIA GeForce GTX 1080 Ti", "2.8.0", "sm_70 sm_75 sm_120"),
    ],
)
def test_a_generation_dropped_from_the_wheel(tmp_path, gpu, version, code, is_listed):
    """labomics/midas#30"""
    machine = with_torch(
        Machine(tmp_path, "570.133.20", [gpu]), version, "12.8", code=code if is_listed else ""
    )
    assert the_fault(machine, "no-code-for-gpu")["fix"].endswith("whl/cu126")


def test_a_gpu_newer_than_the_build(tmp_path):
    machine = with_torch(Machine(tmp_path, "570.133.20", ["NVIDIA GeForce RTX 5090"]))
    assert the_fault(machine, "no-code-for-gpu")["fix"].endswith("whl/cu128")


def test_the_uvm_node_is_missing(tmp_path):
    """pytorch/pytorch#49081"""
    machine = with_torch(Machine(tmp_path))
    machine.write("/run/.containerenv")
    machine.remove("/dev/nvidia-uvm")
    assert (
        "on the host, run `sudo nvidia-modprobe -c 0 -u`"
        in the_fault(machine, "device-node-missing", "/dev/nvidia-uvm")["fix"]
    )


def test_fabric_manager_is_not_serving(tmp_path):
    """dstackai/dstack#2348"""
    machine = Machine(tmp_path, "535.216.01", H100 * 8)
    machine.write("/dev/nvidia-nvswitch0")
    machine.write(
        "/var/log/fabricmanager.log",
        "[ERROR] fabric manager NVIDIA GPU driver interface version 535.183.01 ...\n",
    )
    assert "is 535.183.01 while the driver is 535.216.01" in the_fault(machine, "fabric-manager")["message"]
    machine.write("/proc/812/comm", "nv-fabricmanage\n")
    assert machine.doctor()["verdict"] == "ok"


def test_cudnn_of_too_old_a_minor_release(tmp_path):
    """jax-ml/jax#6517"""
    machine = Machine(tmp_path)
    machine.jax("0.1.65+cuda112")
    machine.env["LD_LIBRARY_PATH"] = machine.toolkit("11.2")
    machine.compiler("/usr/local/cuda-11.2", "11.2.152")
    old = machine.versioned(SYSTEM, "libcudnn.so.8", "8.0.5")
    assert "is 8.0.5, where it needs 8.1 or later" in the_fault(machine, "library-too-old", old)["message"]
    machine.versioned(SYSTEM, "libcudnn.so.8", "8.1.0")
    assert machine.doctor()["verdict"] == "ok"


def test_parts_of_cudnn_from_two_releases(tmp_path):
    machine = with_torch(Machine(tmp_path))
    other = machine.versioned("/opt/cudnn", "libcudnn_cnn.so.9", "9.7.1")
    fault = the_fault(machine, "library-shadowed", other, LD_LIBRARY_PATH="/opt/cudnn")
    assert "is 9.7.1, while its libcudnn.so.9 is 9.1.0.70" in fault["message"]
    assert is_cured_by_its_fix(machine, fault, LD_LIBRARY_PATH="/opt/cudnn")


def test_a_library_of_another_cuda_under_the_same_name(tmp_path):
    machine = with_tensorflow(Machine(tmp_path))
    path = machine.toolkit("13.0")
    assert (
        "is for CUDA 13 and not 12"
        in the_fault(machine, "library-shadowed", f"{path}/libcusparse.so.12", LD_LIBRARY_PATH=path)[
            "message"
        ]
    )


def test_a_ptxas_that_miscompiles(tmp_path):
    """jax-ml/jax#25091"""
    fault = the_fault(
        with_jax(Machine(tmp_path / "hopper", gpus=H100), "12.6.77"), "ptxas-miscompiles", f"{NVCC}/bin/ptxas"
    )
    assert "'nvidia-cuda-nvcc-cu12>=12.8'" in fault["fix"]
    assert with_jax(Machine(tmp_path / "ampere"), "12.6.77").doctor()["verdict"] == "ok"


def test_a_stale_cuda_root_misleads_jax(tmp_path):
    machine = with_jax(Machine(tmp_path))
    old = machine.compiler("/opt/old", "11.8.89")
    fault = the_fault(machine, "ptxas-too-old", old, "CUDA_ROOT", CUDA_ROOT="/opt/old")
    assert is_cured_by_its_fix(machine, fault, CUDA_ROOT="/opt/old")


@pytest.mark.parametrize(
    ("version", "old", "path"),
    [
        ("0.4.38", "12.1.66", "/usr/local/cuda/bin"),  # jax-ml/jax#25718
        ("0.4.38", "12.2.140", "/usr/bin"),
        ("0.4.18", "11.5.119", "/usr/local/cuda/bin"),  # jax-ml/jax#17976
    ],
)
def test_jax_takes_an_old_ptxas_in_spite_of_its_wheel(tmp_path, version, old, path):
    machine = with_jax(Machine(tmp_path), version=version)
    machine.env["PATH"] = path
    bad = machine.compiler("/usr/local/cuda", old)
    fault = the_fault(machine, "ptxas-too-old", bad, f"{NVCC}/bin/ptxas")
    assert is_fixed_and_undone(machine)
    assert is_cured_by_its_fix(machine, fault)
    assert machine.doctor()["facts"]["frameworks"][0]["files"]["ptxas"]["path"] == f"{NVCC}/bin/ptxas"


@pytest.mark.parametrize(
    ("version", "other"), [("0.4.36", "12.1.66"), ("0.5.0", "12.1.66"), ("0.4.38", "12.4.131")]
)
def test_a_ptxas_on_the_path_that_jax_passes_over_or_can_use(tmp_path, version, other):
    machine = with_jax(Machine(tmp_path), version=version)
    machine.compiler("/opt/other", other)
    assert machine.doctor(PATH="/opt/other/bin")["findings"] == []


def with_condas_toolkit(root, framework):
    machine = Machine(root, site="/conda/lib/python3.11/site-packages")
    machine.write("/conda/conda-meta/history")
    machine.python = machine.write("/conda/bin/python3.11", library("python"))
    machine.env = {"PATH": "/usr/bin", "LD_LIBRARY_PATH": machine.toolkit("11.8", "/conda")}
    machine.versioned("/conda/lib64", "libcudnn.so.8", "8.9.2")
    machine.compiler("/conda", "11.8.89", libdevice=False)
    machine.write("/conda/lib/libdevice.10.bc", b"BC")
    if framework == "jax":
        machine.jax("0.4.25+cuda11.cudnn86")
    else:
        machine.tensorflow("2.13.1", "11.8")
    return machine


@pytest.mark.parametrize("framework", ["tensorflow", "jax"])
def test_condas_libdevice_is_where_xla_cannot_look(tmp_path, framework):
    machine = with_condas_toolkit(tmp_path, framework)
    machine.env.update(PATH="/conda/bin", HOME="/home/ann")
    fault = the_fault(machine, "libdevice-missing", "/conda/lib/libdevice.10.bc")
    assert is_fixed_and_undone(machine)
    assert is_cured_by_its_fix(machine, fault)
    found = machine.doctor()["facts"]["frameworks"][0]["files"]["libdevice"]["path"]
    assert found.startswith("/home/ann/.cache/covey/links/")
    assert str(machine.at(found).readlink()) == "/conda/lib/libdevice.10.bc"
    # Links that the doctor could make are not taken for made.
    machine.remove("/home/ann/.cache")
    the_fault(machine, "libdevice-missing")


def test_one_flag_cannot_name_both_of_condas_folders(tmp_path):
    machine = with_condas_toolkit(tmp_path, "tensorflow")
    machine.compiler("/usr", "10.1.243", libdevice=False)
    errors = machine.doctor()["errors"]
    assert [(fault["code"], fault["repairable"]) for fault in errors] == [
        ("ptxas-too-old", True),
        ("libdevice-missing", True),
    ]
    assert is_fixed_and_undone(machine)
    assert is_cured_by_its_fix(machine, errors[0])
    assert "/conda/bin" not in machine.env["PATH"].split(":")


def test_no_compiler_or_one_that_xla_does_not_look_for(tmp_path):
    machine = with_tensorflow(Machine(tmp_path))
    machine.remove(NVCC)
    assert codes(machine.doctor()) == ["ptxas-missing", "libdevice-missing"]
    machine.compiler("/usr/local/cuda-12.4", "12.4.131")
    flags = "--xla_dump_to=/tmp/x"
    assert is_cured_by_its_fix(machine, machine.doctor(XLA_FLAGS=flags)["errors"][0], XLA_FLAGS=flags)
    assert machine.env["XLA_FLAGS"] == flags + " --xla_gpu_cuda_data_dir=/usr/local/cuda-12.4"
    assert machine.env["PATH"] == "/venv/bin:/usr/bin"


def test_the_first_tensorflow_takes_the_gpu(tmp_path):
    """flwrlabs/flower#3159"""
    machine = with_tensorflow(Machine(tmp_path))
    assert (codes(machine.doctor()), codes(machine.doctor(), "note")) == (
        [],
        ["harmless-log-lines", "takes-all-memory"],
    )
    assert "takes-all-memory" not in codes(machine.doctor(TF_FORCE_GPU_ALLOW_GROWTH="true"), "note")


@pytest.mark.parametrize("value", ["", "-1", "all", "1", "0,0", "GPU-ff"])
def test_a_variable_hides_the_gpu(tmp_path, value):
    """flwrlabs/flower#1236"""
    assert not the_fault(
        with_torch(Machine(tmp_path)), "gpus-hidden", "CUDA_VISIBLE_DEVICES", CUDA_VISIBLE_DEVICES=value
    )["repairable"]


def test_a_hidden_display_gpu_is_not_judged(tmp_path):
    """NVIDIA/NVFlare#4563"""
    machine = Machine(tmp_path, "570.133.20", ["Quadro P620", "NVIDIA RTX A6000", "NVIDIA RTX A6000"])
    with_torch(machine, "2.8.0", "12.8", code="sm_70 sm_80 sm_86")
    assert machine.doctor(CUDA_VISIBLE_DEVICES="1,2", CUDA_DEVICE_ORDER="PCI_BUS_ID")["findings"] == []
    # In CUDA's own order, the numbers may mean other cards.
    for listed in ("1,2", "0"):
        assert machine.doctor(CUDA_VISIBLE_DEVICES=listed)["verdict"] == "ok"
    (warning,) = machine.doctor()["findings"]
    assert (warning["code"], warning["fix"]) == (
        "no-code-for-gpu",
        "export CUDA_VISIBLE_DEVICES=GPU-a1,GPU-a2",
    )


def test_an_installer_swaps_a_jetsons_build(tmp_path):
    """roboflow/inference#1765"""
    machine = jetson(tmp_path)
    machine.torch("2.6.0")
    assert "--no-deps" in the_fault(machine, "vendor-build-replaced", f"{SITE}/torch/version.py")["fix"]
    assert machine.doctor("--fix")["changed"] == []


def test_a_user_site_hides_the_vendors_tensorflow(tmp_path):
    machine = jetson(tmp_path)
    machine.python, machine.site = "/usr/bin/python3.11", "/usr/local/lib/python3.11/dist-packages"
    machine.tensorflow("2.15.0+nv24.4", "12.2", code="'sm_87'")
    assert machine.doctor(HOME="/home/a")["verdict"] == "ok"
    machine.site = "/home/a/.local/lib/python3.11/site-packages"
    machine.tensorflow("2.13.0")
    assert (
        "hides TensorFlow 2.15.0+nv24.4"
        in the_fault(machine, "vendor-build-replaced", HOME="/home/a")["message"]
    )


def test_a_server_build_on_a_jetson(tmp_path):
    assert codes(with_torch(jetson(tmp_path), "2.11.0", "13.0").doctor())[:2] == [
        "vendor-build-replaced",
        "driver-too-old",
    ]


def test_a_jetsons_container_without_the_runtime(tmp_path):
    """osrf/rocker#211"""
    machine = jetson(tmp_path, "R35 (release), REVISION: 1.0")
    machine.write("/.dockerenv")
    machine.remove("/dev/nvmap")
    machine.remove("/usr/lib/aarch64-linux-gnu/nvidia")
    assert "--runtime nvidia --group-add video" in the_fault(machine, "container-without-gpu")["fix"]


def test_a_container_started_without_gpus(tmp_path):
    """NVIDIA/nvidia-docker#1257 ends here when the flag is given up on."""
    machine = with_torch(Machine(tmp_path))
    machine.write("/.dockerenv")
    machine.remove("/dev/nvidia*")
    machine.remove(f"{SYSTEM}/libcuda*")
    assert "'\"device=2,3\"'" in the_fault(machine, "container-without-gpu", "/.dockerenv")["fix"]


def test_utility_without_compute(tmp_path):
    """mudler/LocalAI#11973"""
    machine = wsl(tmp_path)
    machine.write("/.dockerenv")
    for name in ("libnvidia-ml.so.1", "libdxcore.so"):
        machine.write(f"{SYSTEM}/{name}", library(name))
    assert "compute,utility" in the_fault(machine, "libcuda-missing", "NVIDIA_DRIVER_CAPABILITIES")["fix"]


@pytest.mark.parametrize("has_cache", [True, False])
def test_an_older_compat_library_hides_the_driver(tmp_path, has_cache):
    """vllm-project/vllm#33116"""
    machine = with_torch(Machine(tmp_path, "580.105.08", H100 * 2), "2.9.0", "13.0")
    machine.write("/etc/ld.so.conf.d/00-cuda-compat.conf", "/usr/local/cuda-13.0/compat\n")
    compat = machine.versioned("/usr/local/cuda-13.0/compat", "libcuda.so.1", "580.82.07")
    if has_cache:
        machine.ldconfig()
    assert is_cured_by_its_fix(machine, the_fault(machine, "libcuda-compat", compat))


@pytest.mark.parametrize(("gpu", "faults"), [("NVIDIA GeForce RTX 4090", ["libcuda-compat"]), (H100[0], [])])
def test_a_newer_compat_library_suits_only_some_cards(tmp_path, gpu, faults):
    machine = with_torch(Machine(tmp_path, "570.133.20", [gpu]), "2.9.0", "13.0")
    machine.versioned("/usr/local/cuda-13.0/compat", "libcuda.so.1", "580.82.07")
    assert codes(machine.doctor(LD_LIBRARY_PATH="/usr/local/cuda-13.0/compat")) == faults


def test_a_newer_libcuda_beside_the_kernels_own_nvml_is_a_compat_library(tmp_path):
    machine = with_torch(Machine(tmp_path, "535.54.03", H100), "2.9.0", "13.0")
    machine.versioned(SYSTEM, "libcuda.so.1", "580.82.07")
    assert machine.doctor()["findings"] == []


def test_a_folder_that_holds_other_libraries_stays_on_the_path(tmp_path):
    machine = with_torch(Machine(tmp_path))
    machine.versioned("/opt/lib", "libcuda.so.1", "535.54.03")
    machine.write("/opt/lib/libopenblas.so.0", library("libopenblas.so.0"))
    assert is_cured_by_its_fix(
        machine, the_fault(machine, "driver-mismatch", LD_LIBRARY_PATH="/opt/lib"), LD_LIBRARY_PATH="/opt/lib"
    )
    assert machine.env["LD_LIBRARY_PATH"] == f"{SYSTEM}:/opt/lib"


def test_a_mere_warning_changes_nothing(tmp_path):
    machine = with_tensorflow(Machine(tmp_path, gpus=H100))
    machine.compiler("/usr/local/cuda-12.9", "12.9.86")
    warning = machine.doctor()["findings"][0]
    assert (warning["code"], warning["severity"], warning["repairable"]) == (
        "ptxas-miscompiles",
        "warning",
        False,
    )


def test_a_plugin_left_behind_by_an_upgrade(tmp_path):
    machine = with_jax(Machine(tmp_path))
    machine.remove(f"{SITE}/jaxlib-*")
    machine.jax("0.6.2")
    machine.remove(f"{SITE}/nvidia_cudnn*")
    assert "'jax[cuda12]==0.6.2'" in the_fault(machine, "plugin-broken")["fix"]


def test_a_part_of_cudnn_has_been_deleted(tmp_path):
    machine = with_torch(Machine(tmp_path))
    machine.remove(f"{SITE}/nvidia/cudnn/lib/libcudnn_cnn.so.9")
    assert (
        "'nvidia-cudnn-cu12==9.1.0.70'" in the_fault(machine, "library-missing", "libcudnn_cnn.so.9")["fix"]
    )


def test_one_open_card_is_enough(tmp_path):
    machine = Machine(tmp_path, gpus=H100 * 2)
    machine.write("/dev/nvidia1", mode=0o600)
    assert machine.doctor()["findings"] == []
    machine.write("/dev/nvidia0", mode=0o600)
    the_fault(machine, "no-permission", "/dev/nvidia0", "/dev/nvidia1")


def test_a_stub_is_taken_off_the_path(tmp_path):
    machine = with_torch(Machine(tmp_path))
    stub = machine.write("/usr/local/cuda/lib64/stubs/libcuda.so.1", library("libcuda.so.1"))
    fault = the_fault(machine, "libcuda-stub", stub, LD_LIBRARY_PATH="/usr/local/cuda/lib64/stubs/:/opt/a b")
    assert fault["fix"] == "export LD_LIBRARY_PATH='/opt/a b'"


def test_a_driver_upgraded_without_a_reboot(tmp_path):
    machine = Machine(tmp_path)
    machine.versioned(SYSTEM, "libcuda.so.1", "550.90.07")
    assert "reboot" in the_fault(machine, "driver-mismatch")["fix"]


def test_no_kernel_driver(tmp_path):
    machine = with_torch(Machine(tmp_path, None, ()))
    machine.write("/sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n")
    machine.write("/sys/bus/pci/devices/0000:01:00.0/class", "0x030200\n")
    the_fault(machine, "driver-not-loaded", "/sys/bus/pci/devices/0000:01:00.0")


def test_a_user_outside_the_video_group(tmp_path):
    machine = jetson(tmp_path)
    node = machine.at("/dev/nvmap").stat()
    machine.write("/etc/passwd", "ann:x:7001:7001::/:\nbob:x:7002:7002::/:\n")
    machine.write("/etc/group", f"video:x:{node.st_gid}:bob\n")
    the_fault(machine, "no-permission", "/dev/nvmap", USER="ann")
    assert machine.doctor(USER="bob")["verdict"] == "ok"


def test_a_running_container_loses_its_gpu(tmp_path):
    """NVIDIA/nvidia-docker#1730"""
    machine = Machine(tmp_path)
    rules = machine.write("/sys/fs/cgroup/devices/devices.list", "c 1:3 rwm\nc *:* m\nc 195:* m\n")
    the_fault(machine, "gpu-access-revoked", rules)
    machine.write(rules, "c 1:3 rwm\nc 195:* m\nc 195:255 rw\n")
    assert machine.doctor()["verdict"] == "ok"


def test_wsl_lacks_the_bare_name_of_libcuda(tmp_path):
    """microsoft/WSL#8587"""
    machine = with_torch(wsl(tmp_path), "1.13.0", "11.7", "8.5.0.96")
    machine.write("/etc/ld.so.conf.d/ld.wsl.conf", "/usr/lib/wsl/lib\n")
    machine.write("/usr/lib/wsl/lib/libcuda.so.1", library("libcuda.so.1"))
    bare = machine.write("/usr/lib/wsl/lib/libcuda.so", library("libcuda.so.1"))
    assert the_fault(machine, "library-not-found", bare)["fix"] == "export LD_LIBRARY_PATH=/usr/lib/wsl/lib"
    assert machine.doctor("--fix")["verdict"] == "ok"
    assert str(machine.at(f"{SITE}/nvidia/cudnn/lib/libcuda.so").readlink()) == bare


def test_a_linux_driver_under_wsl(tmp_path):
    machine = wsl(tmp_path)
    machine.write("/usr/lib/wsl/lib/libcuda.so.1", library("libcuda.so.1"))
    wrong = machine.versioned(SYSTEM, "libcuda.so.1", "535.54.03")
    assert is_cured_by_its_fix(machine, the_fault(machine, "libcuda-wrong", wrong))


def test_a_cpu_build_is_an_error_only_where_there_is_no_other(tmp_path):
    machine = Machine(tmp_path)
    machine.jax("0.4.35")
    assert "'jax[cuda12]'" in the_fault(machine, "cpu-only-build")["fix"]
    report = with_torch(machine).doctor()
    assert (codes(report), codes(report, "warning")) == ([], ["cpu-only-build"])


def healthy_tensorflow_on_v100(root):
    """tensorflow-federated#4600"""
    machine = Machine(root, gpus=["Tesla V100-PCIE-16GB"])
    machine.tensorflow("2.14.0", "11.8")
    machine.wheels("11.8", "8.7.0.84")
    machine.compiler(NVCC, "11.8.89")
    return machine


def healthy_own_gpu_for_each_client(root):
    """NVIDIA/NVFlare#2591"""
    machine = with_tensorflow(Machine(root, gpus=["NVIDIA A10"] * 4))
    machine.env["CUDA_VISIBLE_DEVICES"] = "3"
    return machine


def healthy_wheel_newer_than_driver(root):
    """stemdeckapp/stemdeck#650, on a card whose own number is not in the build's list."""
    return with_torch(Machine(root, "525.60.13", ["NVIDIA L4"]))


def healthy_orin(root):
    """XuehaiPan/nvitop#168"""
    machine = jetson(root)
    machine.write(
        "/proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  540.4.0\n"
    )
    machine.tensorflow("2.15.0+nv24.4", "12.2", code="'sm_87'")
    return machine


def healthy_recent_tensorflow_passes_over_the_blocked_ptxas(root):
    machine = with_tensorflow(Machine(root), "2.19.1")
    machine.compiler("/usr/local/cuda", "12.3.103")
    return machine


def healthy_conda(root):
    machine = Machine(root, site="/conda/lib/python3.11/site-packages")
    machine.write("/conda/conda-meta/history")
    machine.python = machine.write("/conda/bin/python3.11", library("python", rpath="$ORIGIN/../lib64"))
    machine.toolkit("12.6", "/conda")
    machine.versioned("/conda/lib64", "libcudnn.so.9", "9.3.0")
    machine.compiler("/conda", "12.6.85")
    machine.jax("0.4.35+cuda12.cudnn91")
    return machine


@pytest.mark.parametrize(
    "build", [value for name, value in list(globals().items()) if name.startswith("healthy_")]
)
def test_a_healthy_machine_has_no_error_or_warning(tmp_path, build):
    report = build(tmp_path).doctor()
    assert (report["verdict"], codes(report, "warning")) == ("ok", []), report["findings"]
    (framework,) = report["facts"]["frameworks"]
    assert len(framework["files"]) >= 8


def test_a_machine_without_a_gpu_is_not_blamed_for_lacking_cuda(tmp_path):
    machine = Machine(tmp_path, None, ())
    machine.tensorflow("2.19.1", "12.5", "9")
    machine.torch("2.6.0+cpu")
    assert (machine.doctor()["verdict"], machine.doctor()["findings"]) == ("no-gpu", [])
