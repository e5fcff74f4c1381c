"""Makes the first GPU look small to other processes, by holding the rest of its memory."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

BLOCK_BYTES = 2**30
PAGE_BYTES = 2**21


@contextmanager
def leaving_free(wanted_bytes: int) -> Iterator[int]:
    """Yields the bytes that are then free. Another process's own context comes out of them."""
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # as Covey counts GPUs
    driver = ctypes.CDLL("libcuda.so.1")

    def call(function: str, *arguments: object) -> None:
        if status := getattr(driver, function)(*arguments):
            raise OSError(f"{function} gave CUDA error {status}")

    def free_bytes() -> int:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return free.value

    device, context = ctypes.c_int(), ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    try:
        call("cuCtxSetCurrent", context)
        while (excess := free_bytes() - wanted_bytes) > 0:
            size = ctypes.c_size_t(max(PAGE_BYTES, min(excess, BLOCK_BYTES)))
            call("cuMemAlloc_v2", ctypes.byref(ctypes.c_uint64()), size)
        yield free_bytes()
    finally:
        call("cuDevicePrimaryCtxRelease_v2", device)  # which frees every block
