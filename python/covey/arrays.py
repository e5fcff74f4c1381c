"""Turns each framework's arrays into the protocol's bytes in a file, and back.

A framework is looked up in sys.modules, since a script that holds one of its arrays has already imported it.
"""

from __future__ import annotations

import importlib
import os
import struct
import sys
from typing import Any, Literal, NamedTuple

Form = Literal["numpy", "torch", "jax", "float"]

# NumPy and PyTorch give these types the same names as the protocol does.
DTYPES = (
    *("float16", "bfloat16", "float32", "float64", "bool"),
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
)

# Some systems refuse a transfer of 2 GiB rather than shorten it.
_LARGEST_TRANSFER = 1 << 30


class TensorInfo(NamedTuple):
    """What a tensor is, and where in a file its bytes begin."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    offset: int


def is_array(value: object) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "numpy")


def form_of(array: object) -> Form:
    """The form in which to hand such an array back. TensorFlow and Keras take NumPy's."""
    if type(array) is float:
        return "float"
    if _is_instance(array, "torch", "Tensor"):
        return "torch"
    return "jax" if _is_instance(array, "jax", "Array") else "numpy"


def read(descriptor: int, info: TensorInfo, form: Form) -> Any:
    """A new array with memory of its own. PyTorch's is on the CPU, JAX's on its default device."""
    if form == "float":
        if (info.dtype, info.shape) != ("float64", ()):
            return float(read(descriptor, info, "numpy"))
        return struct.unpack("<d", os.pread(descriptor, 8, info.offset))[0]
    if form == "torch":
        torch = importlib.import_module("torch")
        if not hasattr(torch, info.dtype):
            raise TypeError(f"tensor '{info.name}' is {info.dtype}, which this version of PyTorch lacks")
        tensor = torch.empty(info.shape, dtype=getattr(torch, info.dtype), device="cpu")
        _read_all(descriptor, _torch_bytes(tensor), info)
        return tensor
    if form not in ("numpy", "jax"):
        raise ValueError(f"expected the form numpy, torch or jax, found {form!r}")
    array = importlib.import_module("numpy").empty(info.shape, _numpy_dtype(info))
    _read_all(descriptor, _numpy_bytes(array), info)
    return importlib.import_module("jax").device_put(array) if form == "jax" else array


def write(descriptor: int, offset: int, name: str, array: object) -> tuple[TensorInfo, int]:
    """Writes an array at the offset. Returns its description and the offset of its end."""
    if type(array) is float:
        os.pwrite(descriptor, struct.pack("<d", array), offset)
        return TensorInfo(name, "float64", (), offset), offset + 8
    if form_of(array) == "torch":
        dense = _dense_torch(name, array)
        dtype, data = _torch_dtype_name(dense), _torch_bytes(dense)
    else:
        dense = _dense_numpy(name, array)
        dtype, data = dense.dtype.name, _numpy_bytes(dense)
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, data[done : done + _LARGEST_TRANSFER], offset + done)
    return TensorInfo(name, dtype, tuple(dense.shape), offset), offset + done


def _is_instance(value: object, module: str, class_name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def _read_all(descriptor: int, into: memoryview, info: TensorInfo) -> None:
    done = 0
    while done < len(into):
        count = os.preadv(descriptor, [into[done : done + _LARGEST_TRANSFER]], info.offset + done)
        if count == 0:
            raise EOFError(f"the model ends after {done} of the {len(into)} bytes of tensor '{info.name}'")
        done += count


def _check_dtype(name: str, dtype: str) -> None:
    if dtype not in DTYPES:
        raise TypeError(f"tensor '{name}' is {dtype}; expected one of {', '.join(DTYPES)}")


def _numpy_dtype(info: TensorInfo) -> Any:
    if info.dtype != "bfloat16":
        return info.dtype
    try:
        return importlib.import_module("ml_dtypes").bfloat16
    except ImportError:
        raise TypeError(
            f"tensor '{info.name}' is bfloat16, which NumPy lacks; install the package ml_dtypes"
        ) from None


def _dense_numpy(name: str, value: Any) -> Any:
    """The value as a row-major, little-endian NumPy array, copied only if it is not one already."""
    if not is_array(value):
        raise TypeError(
            f"tensor '{name}' is of type {type(value).__name__}; "
            "expected an array of NumPy, PyTorch, TensorFlow, Keras or JAX"
        )
    numpy = importlib.import_module("numpy")
    try:
        array = numpy.asarray(value.numpy() if hasattr(value, "numpy") else value)
    except Exception as error:
        raise TypeError(f"tensor '{name}' ({type(value).__name__}) gives no numbers: {error}") from error
    _check_dtype(name, array.dtype.name)
    if array.dtype.byteorder == ">":
        array = array.astype(array.dtype.newbyteorder("<"))
    return numpy.asarray(array, order="C")


def _numpy_bytes(array: Any) -> memoryview:
    return memoryview(array.reshape(-1).view("uint8"))


def _torch_dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).rpartition(".")[2]


def _dense_torch(name: str, tensor: Any) -> Any:
    """The tensor row-major on the CPU, copied only if it is not so already."""
    _check_dtype(name, _torch_dtype_name(tensor))
    if str(tensor.layout) != "torch.strided":
        raise TypeError(f"tensor '{name}' is {tensor.layout}; expected a dense one, so call to_dense()")
    try:
        dense = tensor.detach().cpu().resolve_neg().contiguous()
        holds_numbers = dense.numel() == 0 or dense.data_ptr() != 0
    except Exception as error:
        raise TypeError(f"tensor '{name}' ({type(tensor).__name__}) gives no numbers: {error}") from error
    if not holds_numbers:
        raise TypeError(
            f"tensor '{name}' is a {type(tensor).__name__} with no memory; expected a plain tensor"
        )
    return dense


def _torch_bytes(tensor: Any) -> memoryview:
    """Valid while the tensor lives. Going through NumPy would need it installed, and it has no bfloat16."""
    import ctypes

    size = tensor.numel() * tensor.element_size()
    if size == 0:
        return memoryview(b"")
    return memoryview((ctypes.c_ubyte * size).from_address(tensor.data_ptr())).cast("B")
