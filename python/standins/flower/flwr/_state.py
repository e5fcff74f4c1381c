"""Keeps a client's `context.state` in its state folder, where the next worker finds it.

The file is a line of JSON, followed by the byte strings to which that line refers by their sizes.
"""

from __future__ import annotations

import json
import os
from pathlib import Path

from flwr._array import NUMPY_STYPE, Array
from flwr._records import ArrayRecord, ConfigRecord, MetricRecord, RecordDict

_FILE_NAME = "flower-state"
_RECORD_TYPES = {"arrays": ArrayRecord, "metrics": MetricRecord, "config": ConfigRecord}


def load_state(state_dir: str) -> RecordDict:
    path = Path(state_dir, _FILE_NAME)
    if not path.exists():
        return RecordDict()
    with path.open("rb") as file:

        def fetch(reference: dict[str, int]) -> object:
            data = file.read(reference["size"])
            return Array(stype=NUMPY_STYPE, data=data) if reference["array"] else data

        records = json.loads(file.readline(), object_hook=fetch)
    return RecordDict({name: _RECORD_TYPES[kind](dict(entries)) for name, kind, entries in records})


def save_state(state_dir: str, state: RecordDict) -> None:
    path = Path(state_dir, _FILE_NAME)
    if not state:
        path.unlink(missing_ok=True)
        return
    blobs = []

    def set_aside(value: object) -> dict[str, int]:
        data = value.data if isinstance(value, Array) else value
        if not isinstance(data, bytes):
            raise TypeError(f"context.state holds {type(value).__name__}; expected Arrays, scalars or lists")
        blobs.append(data)
        return {"size": len(data), "array": isinstance(value, Array)}

    records = [[name, _kind(name, record), list(record.items())] for name, record in state.items()]
    header = json.dumps(records, default=set_aside).encode() + b"\n"
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        file.writelines([header, *blobs])
    os.replace(partial, path)


def _kind(name: str, record: object) -> str:
    for kind, record_type in _RECORD_TYPES.items():
        if isinstance(record, record_type):
            return kind
    raise TypeError(f"context.state[{name!r}] is {type(record).__name__}; expected a record")
