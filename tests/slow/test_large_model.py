"""A model of 4 GiB, in one tensor, which no 32-bit count can hold."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

from client_scripts import run_script

COUNT = (1 << 30) + 3


def available_gib():
    line = next(line for line in Path("/proc/meminfo").read_text().splitlines() if "MemAvailable" in line)
    return int(line.split()[1]) / 2**20


def test_a_model_of_4_gib_passes(tmp_path):
    if available_gib() < 21 or shutil.disk_usage(tmp_path).free < 18 << 30:
        pytest.skip("this needs 21 GiB of free memory and 18 GiB of disk")
    source = f"""
        import numpy as np
        for task in covey.tasks({{"w": np.zeros({COUNT}, "float32")}}):
            task.weights["w"][[0, 1 << 29, -1]] += np.float32([1, 2, 3]) * (1 + task.index)
            task.reply(task.weights)
    """
    try:
        run_script(tmp_path, source, evaluate={"every": 0})
        with open(tmp_path / "run/model.safetensors", "rb") as file:
            (length,) = struct.unpack("<Q", file.read(8))
            assert json.loads(file.read(length))["w"]["shape"] == [COUNT]
        found = np.memmap(file.name, "<f4", "r", offset=8 + length)
        assert found[[0, 1 << 29, COUNT - 1]].tolist() == [1.5, 3, 4.5]
        assert np.count_nonzero(found) == 3
    finally:
        shutil.rmtree(tmp_path / "run")
