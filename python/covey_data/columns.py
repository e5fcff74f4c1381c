"""Gathers examples by column, and saves them as arrays or, if every column is one value, as a table."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from covey_data.libraries import library
from covey_export.refusal import refuse

_HEADER_BYTES = 256


def as_array(value: Any) -> Any:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    is_text = array.dtype == object and all(isinstance(item, str) for item in array.flat)
    return array.astype(str) if is_text else array


def write_table(path: Path, rows: Iterable[Iterable[object]]) -> None:
    with open(path, "w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file).writerows(rows)


class _ArrayColumn:
    """A .npy file that grows by a row at a time, so that a data set need not fit in memory."""

    def __init__(self, path: Path, first: Any) -> None:
        self.shape = first.shape
        self.dtype = np.dtype("float32") if first.dtype == np.float64 else first.dtype
        self._file = open(path, "wb")  # noqa: SIM115
        self._file.seek(_HEADER_BYTES)

    def add(self, row: Any) -> None:
        self._file.write(row.astype(self.dtype, copy=False).tobytes())

    def close(self, count: int) -> None:
        header = repr({"descr": self.dtype.str, "fortran_order": False, "shape": (count, *self.shape)})
        self._file.seek(0)
        self._file.write(b"\x93NUMPY\1\0" + (_HEADER_BYTES - 10).to_bytes(2, "little"))
        self._file.write(header.encode().ljust(_HEADER_BYTES - 11) + b"\n")
        self._file.close()


class Columns:
    def __init__(self, origin: str, out: Path) -> None:
        self.origin, self._out = origin, out
        self.count = 0
        self.classes: dict[str, Sequence[str]] = {}
        self._columns: dict[str, list[Any] | _ArrayColumn] = {}
        self._modes: dict[str, str] = {}

    def add(self, example: Mapping[str, Any]) -> None:
        if self.count > 0 and example.keys() != self._columns.keys():
            self._refuse(
                f"has {', '.join(example)}, and the first has {', '.join(self._columns)}", "give all the same"
            )
        for name, given in example.items():
            value = self._plain(name, given)
            if self.count == 0:
                path = self._out / f"{len(self._columns)}.npy"
                self._columns[name] = _ArrayColumn(path, value) if isinstance(value, np.ndarray) else []
            column = self._columns[name]
            shape = column.shape if isinstance(column, _ArrayColumn) else ()
            if np.shape(value) != shape:
                self._refuse(
                    f"has shape {list(np.shape(value))} under '{name}', and the first has {list(shape)}",
                    "give all one shape: resize images, and tokenize with padding='max_length'",
                )
            if isinstance(column, list):
                column.append(value)
            elif np.can_cast(value.dtype, column.dtype, "same_kind" if column.dtype.kind == "f" else "safe"):
                column.add(value)
            else:
                self._refuse(
                    f"has {value.dtype} under '{name}', and the first has {column.dtype}", "give all one type"
                )
        self.count += 1

    def save(self) -> None:
        if self.count == 0:
            refuse(f"{self.origin} has no examples", "check what it selects")
        lists = [column for column in self._columns.values() if isinstance(column, list)]
        if len(lists) == len(self._columns):
            rows = zip(*lists)  # noqa: B905
            return write_table(self._out / "0.csv", (self._columns, *rows))
        for number, (name, column) in enumerate(self._columns.items()):
            if isinstance(column, _ArrayColumn):
                column.close(self.count)
            else:
                np.save(self._out / f"{number}.npy", self._array_of(name, column))
            names = self.classes.get(name, ())
            if len(set(names)) == len(names) > 1:
                _write_lines(self._out / f"{number}-classes.txt", names)
        _write_lines(self._out / "names.txt", self._columns)

    def _refuse(self, problem: str, hint: str) -> Any:
        refuse(f"{self.origin}: example {self.count} (counted from 0) {problem}", hint)

    def _array_of(self, name: str, values: list[Any]) -> Any:
        if any(isinstance(value, str) for value in values):
            if None in values and name.lower() in ("y", "label", "labels", "target", "client"):
                self.count = values.index(None)
                self._refuse(f"has no value under '{name}'", "remove such examples")
            # Texts beside their tokens are of no use, and NumPy would pad each to the longest.
            return np.array(["" if value is None else str(value)[:256] for value in values])
        array = np.array([np.nan if value is None else value for value in values])
        return array.astype(str) if array.dtype == object or array.dtype.kind == "M" else array

    def _picture(self, name: str, image: Any) -> Any:
        # A palette in a mask holds its classes.
        is_grey = image.mode in ("L", "I", "I;16", "F") or (
            image.mode == "P" and name in ("y", "label", "labels")
        )
        own = image.mode if is_grey else "L" if image.mode == "1" else "RGB"
        # A set of colour photographs often has a few grey ones.
        return image.convert("RGB" if self._modes.setdefault(name, own) == "RGB" else own)

    def _plain(self, name: str, value: Any) -> Any:
        """An array of numbers with an axis or more, or else one value."""
        if isinstance(value, Mapping) and value.get("bytes"):
            value = library("PIL.Image", self.origin).open(io.BytesIO(value["bytes"]))
        if hasattr(value, "getbands"):
            value = self._picture(name, value)
        if isinstance(value, (str, int, float)) or value is None:
            return value
        try:
            array = as_array(value)
        except ValueError:
            self._refuse(f"has rows of unequal lengths under '{name}'", "pad them to one length")
        if array.dtype.kind not in "biuf":
            return str(value)
        return array if array.ndim > 0 else array.item()


def _write_lines(path: Path, lines: Iterable[object]) -> None:
    path.write_text("".join(" ".join(str(line).split()) + "\n" for line in lines), encoding="utf-8")


def save_arrays(arrays: Mapping[str, Any], origin: str, out: Path) -> None:
    for number, (name, value) in enumerate(arrays.items()):
        try:
            array = as_array(value)
        except ValueError:
            array = np.array(None)
        if array.dtype == object:
            refuse(
                f"{origin}: '{name}' is not one array of numbers or of texts",
                "give every example one shape and a value; tokenize with padding='max_length'",
            )
        np.save(out / f"{number}.npy", array)
    _write_lines(out / "names.txt", arrays)
