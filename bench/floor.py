"""What bounds a round: the device's measured rates, and the work that a workload cannot do without."""

import math
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import torch
from torch.utils.flop_counter import FlopCounterMode

import torch_models
from rivals import torch_setup
from rivals.task import cores
from workloads import Workload

MATRIX_SIDE = {"cpu": 1536, "cuda": 8192}
COPIED_BYTES = {"cpu": 2**28, "cuda": 2**30}
REPEATS = 10


def best_seconds(work: Callable[[], object], device: str) -> float:
    best = math.inf
    for _ in range(REPEATS):
        torch_setup.wait_for(device)
        began = time.perf_counter()
        work()
        torch_setup.wait_for(device)
        best = min(best, time.perf_counter() - began)
    return best


def measure_rates_here(device: str) -> tuple[float, float]:
    torch_setup.configure(cores())
    side = MATRIX_SIDE[device]
    left, right, product = torch.randn(3, side, side, device=device)
    seconds = best_seconds(lambda: torch.mm(left, right, out=product), device)
    if device == "cpu":
        # The same product by oneDNN, which is faster than PyTorch's BLAS on some processors.
        image = left.view(1, 1, side, side).permute(0, 3, 1, 2)
        filters = right.view(side, side, 1, 1)
        seconds = min(seconds, best_seconds(lambda: torch.conv2d(image, filters), device))
    source, target = torch.ones(2, COPIED_BYTES[device] // 4, device=device)
    return 2 * side**3 / seconds, 2 * COPIED_BYTES[device] / best_seconds(
        lambda: target.copy_(source), device
    )


def measure_rates(device: str) -> tuple[float, float]:
    """Each second: a large product's operations (TF32 on a GPU), and a large copy's bytes, in and out."""
    # In another process, so that this one holds nothing on the GPU while the contestants run.
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure_rates_here, device).result()


def count_work(workload: Workload, examples: float) -> tuple[float, float]:
    """Twice the multiply-adds, padding included; and the bytes of the examples and the global weights."""
    model = torch_models.build(workload.model, workload.shape, workload.classes)
    with FlopCounterMode(display=False) as counter:
        output = model(torch.zeros(1, *workload.shape))
        if not workload.evaluates:
            output.sum().backward()
    weight_bytes = sum(weight.nbytes for weight in model.parameters())
    moved = examples * math.prod(workload.shape) + weight_bytes * (1 if workload.evaluates else 2)
    return examples * counter.get_total_flops(), moved
