"""Saves the Python objects in a job as files, which the executable and a later --resume can read."""

from __future__ import annotations

import hashlib
import importlib
import linecache
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from covey.algorithm import Algorithm

_SPLITS = ("data.train", "data.test")
_CODE = ("model", "loss", "init", "algorithm", "algorithm.name")

_LOADER = """\
# Written by covey.run. It loads an object that was given in place of a file.
import linecache as _linecache, os as _os, pickle as _pickle, sys as _sys

with open(__file__[: -len("py")] + "pickle", "rb") as _file:
    _folders, _cells = _pickle.load(_file)
    _sys.path += _folders
    _linecache.cache.update(_cells)
    _object = _pickle.load(_file)
{name} = {value}
"""


def _stored(suffix: str, write: Callable[[str], object]) -> Path:
    """Named by its content, so that giving the same data again takes no more room."""
    folder = Path("runs/inputs").resolve()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        written = os.path.join(scratch, "new" + suffix)
        write(written)
        digest = hashlib.sha256()
        with open(written, "rb") as file:
            while piece := file.read(1 << 20):
                digest.update(piece)
        path = folder / f"object_{digest.hexdigest()[:16]}{suffix}"
        if not path.exists():
            os.replace(written, path)
    return path


def _pickler(key: str, value: Any) -> Any:
    """Only cloudpickle saves a notebook's own classes and functions."""
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, tuple) else [value]
    try:
        return importlib.import_module(
            "pickle" if all(hasattr(part, "__array__") for part in parts) else "cloudpickle"
        )
    except ImportError:
        raise ImportError(
            f"a Python object as `{key}` needs cloudpickle; run `pip install cloudpickle`"
        ) from None


def _pickled(key: str, value: Any, name: str, is_data: bool) -> str:
    pickler = _pickler(key, value)
    # A notebook's cells are in no file, and Covey's messages quote their lines.
    cells = (
        {}
        if is_data
        else {
            cell: lines
            for cell, lines in linecache.cache.items()
            if len(lines) == 4 and lines[1] is None and not os.path.exists(cell)
        }
    )

    def write(path: str) -> None:
        with open(path, "wb") as file:
            pickler.dump(([os.path.abspath(folder) for folder in sys.path], cells), file)
            try:
                pickler.dump(value, file)
            except Exception as error:
                raise TypeError(
                    f"`{key}` cannot be pickled ({error}); name it as FILE.py:FUNCTION"
                ) from error

    loader = _stored(".pickle", write).with_suffix(".py")
    if not loader.exists():
        # Covey calls a data function in its file's folder, and a data set may hold relative paths.
        call = f"lambda: _os.chdir({os.getcwd()!r}) or _object{'()' if callable(value) else ''}"
        loader.write_text(_LOADER.format(name=name, value=call if is_data else "_object"), encoding="utf-8")
    return f"{loader}:{name}"


def _is_plain(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_plain, value.values()))
    if isinstance(value, (list, tuple)):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, (str, int, float, os.PathLike))


def _code(key: str, value: Any) -> str:
    if isinstance(value, Algorithm):
        raise TypeError(f"give the class, and any arguments: {{'name': {type(value).__name__}, 'pull': 0.1}}")
    if key == "model" and hasattr(value, "get_weights") and not isinstance(value, type):
        return str(_stored(".keras", value.save))
    name = getattr(value, "__name__", type(value).__name__)
    return _pickled(key, value, name if name.isidentifier() else "function", is_data=False)


def with_files(value: Any, key: str = "") -> Any:
    """The value of a key of a job, with the name of a file in place of each object."""
    if _is_plain(value):
        return value
    is_split = key in _SPLITS or key.rpartition(".path")[0] in _SPLITS
    if isinstance(value, Mapping) and (not is_split or "path" in value):
        return {name: with_files(part, f"{key}.{name}".lstrip(".")) for name, part in value.items()}
    if is_split:
        return _pickled(key, value, "data", is_data=True)
    return _code(key, value) if key in _CODE else value
