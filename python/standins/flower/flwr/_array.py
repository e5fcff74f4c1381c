"""One tensor in a record."""

from __future__ import annotations

import importlib
import io
from collections.abc import Callable
from functools import cached_property
from typing import Any

from covey.arrays import form_of
from flwr._uncovered import Covered, not_covered

NUMPY_STYPE = "numpy.ndarray"


def ndarray_to_bytes(ndarray: object) -> bytes:
    file = io.BytesIO()
    importlib.import_module("numpy").save(file, ndarray, allow_pickle=False)
    return file.getvalue()


def bytes_to_ndarray(tensor: bytes) -> Any:
    return importlib.import_module("numpy").load(io.BytesIO(tensor), allow_pickle=False)


class Array(Covered):
    """A snapshot, as in Flower. It keeps an ndarray, so weights are not serialised on their way through."""

    stype = NUMPY_STYPE

    def __init__(
        self,
        *given: Any,
        ndarray: Any = None,
        torch_tensor: Any = None,
        dtype: str | None = None,
        shape: object = None,
        stype: str | None = None,
        data: bytes | None = None,
    ) -> None:
        if len(given) == 4:
            stype, data = given[2:]
        if data is not None:
            if stype != NUMPY_STYPE:
                raise NotImplementedError(not_covered(f"an Array whose stype is {stype!r}"))
            self.held = bytes_to_ndarray(data)
            return
        source = next((value for value in (*given, ndarray, torch_tensor) if value is not None), None)
        if source is None or not hasattr(source, "__array__"):
            raise TypeError(f"an Array is made of a NumPy or PyTorch array, not of {type(source).__name__}")
        if form_of(source) == "torch":
            source = source.detach().cpu().numpy()
        self.held = importlib.import_module("numpy").array(source)

    @classmethod
    def holding(cls, ndarray: object) -> Array:
        """Without a copy, for an ndarray that nothing will change. Flower has no such method."""
        array = cls.__new__(cls)
        array.held = ndarray
        return array

    @classmethod
    def from_numpy_ndarray(cls, ndarray: object) -> Array:
        return cls(ndarray)

    @classmethod
    def from_torch_tensor(cls, tensor: object) -> Array:
        return cls(tensor)

    @property
    def dtype(self) -> str:
        return str(self.held.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.held.shape)

    @property
    def data(self) -> bytes:
        return ndarray_to_bytes(self.held)

    @data.setter
    def data(self, data: bytes) -> None:
        self.held = bytes_to_ndarray(data)

    def numpy(self) -> Any:
        return self.held.copy()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Array) and self.data == other.data

    def __repr__(self) -> str:
        return f"Array(dtype={self.dtype!r}, shape={self.shape})"


class UnreadArray(Array):
    """One of a task's tensors. numpy() reads it straight from Covey's file, which saves a copy."""

    def __init__(self, read: Callable[[], Any]) -> None:
        self._read = read

    @cached_property
    def held(self) -> Any:
        return self._read()

    def numpy(self) -> Any:
        return self.held.copy() if "held" in vars(self) else self._read()

    def __reduce__(self) -> tuple[object, ...]:
        return Array, (self.held,)
