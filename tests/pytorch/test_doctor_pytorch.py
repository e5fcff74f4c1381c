"""The doctor's proof with real PyTorch."""

import sys

from devices import on_device
from elf_files import library
from fake_machine import codes, doctor
from harness import covey
from proof_script import prove


def test_the_proof_passes_and_notices_a_wrong_convolution():
    assert prove("torch", "cpu")["device"] == "cpu"
    flipped = (
        "import torch; F = torch.nn.functional; F.conv2d = lambda x, w, conv=F.conv2d: conv(x, w.flip(2))"
    )
    assert "wrong convolution" in prove("torch", "cpu", flipped)["problem"]


def test_a_healthy_machine_passes_and_a_stub_is_got_round_on_cuda(tmp_path):
    _, env = on_device("cuda")
    report = doctor("--python", sys.executable, env=env)
    assert report["verdict"] == "ok", report["findings"]
    assert codes(report, "note").count("proof-passed") >= 2

    (tmp_path / "stubs").mkdir()
    (tmp_path / "stubs/libcuda.so.1").write_bytes(library("libcuda.so.1"))
    driver_folder = report["facts"]["files"]["libcuda.so.1"]["path"].rpartition("/")[0]
    env = {**env, "LD_LIBRARY_PATH": f"{tmp_path}/stubs:{driver_folder}"}
    assert "libcuda-stub" in codes(doctor("--python", sys.executable, "--quick", env=env))
    source = "import torch; print(torch.ones(3, device='cuda').sum().item())"
    assert covey("exec", "--", sys.executable, "-c", source, env=env).stdout == "3.0\n"
