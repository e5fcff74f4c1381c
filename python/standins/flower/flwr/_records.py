"""The typed dictionaries that messages and a client's state are made of."""

from __future__ import annotations

import importlib
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Dict, MutableMapping

from flwr._array import Array
from flwr._uncovered import Covered


class _Record(Dict[str, Any], Covered):
    value_types: ClassVar[tuple[type, ...]]
    takes_lists: ClassVar[bool] = False

    def __setitem__(self, key: str, value: Any) -> None:
        for item in value if self.takes_lists and isinstance(value, list) else [value]:
            if not isinstance(key, str) or not isinstance(item, self.value_types):
                expected = ", ".join(kind.__name__ for kind in self.value_types)
                raise TypeError(
                    f"{type(self).__name__} maps str to {expected}, but {key!r} has {type(item).__name__}"
                )
        super().__setitem__(key, value)

    def _take(self, source: Any, keep_input: bool) -> None:
        for key, value in (source or {}).items():
            self[key] = value
        if source and not keep_input:
            source.clear()


class MetricRecord(_Record):
    value_types = (int, float)
    takes_lists = True

    def __init__(self, metric_dict: Mapping[str, Any] | None = None, keep_input: bool = True) -> None:
        self._take(metric_dict, keep_input)


class ConfigRecord(_Record):
    value_types = (int, float, str, bytes, bool)
    takes_lists = True

    def __init__(self, config_dict: Mapping[str, Any] | None = None, keep_input: bool = True) -> None:
        self._take(config_dict, keep_input)


class ArrayRecord(_Record):
    value_types = (Array,)

    def __init__(
        self,
        array_dict: Any = None,
        *,
        numpy_ndarrays: Any = None,
        torch_state_dict: Any = None,
        keep_input: bool = True,
    ) -> None:
        source = array_dict or numpy_ndarrays or torch_state_dict or {}
        for name, value in source.items() if isinstance(source, Mapping) else enumerate(source):
            self[str(name)] = Array.holding(value.held) if isinstance(value, Array) else Array(value)
        if not keep_input:
            source.clear()

    @classmethod
    def from_array_dict(cls, array_dict: object, *, keep_input: bool = True) -> ArrayRecord:
        return cls(array_dict, keep_input=keep_input)

    @classmethod
    def from_numpy_ndarrays(cls, ndarrays: object, *, keep_input: bool = True) -> ArrayRecord:
        return cls(ndarrays, keep_input=keep_input)

    @classmethod
    def from_torch_state_dict(cls, state_dict: object, *, keep_input: bool = True) -> ArrayRecord:
        return cls(state_dict, keep_input=keep_input)

    def to_numpy_ndarrays(self, *, keep_input: bool = True) -> list[Any]:
        return [(self[name] if keep_input else self.pop(name)).numpy() for name in list(self)]

    def to_torch_state_dict(self, *, keep_input: bool = True) -> OrderedDict[str, Any]:
        names = list(self)
        tensors = map(
            importlib.import_module("torch").from_numpy, self.to_numpy_ndarrays(keep_input=keep_input)
        )
        return OrderedDict(zip(names, tensors))

    def count_bytes(self) -> int:
        return sum(len(name) + len(array.data) for name, array in self.items())


class _RecordsOfType(MutableMapping[str, Any]):
    """A live view of a RecordDict."""

    def __init__(self, records: RecordDict, record_type: type) -> None:
        self._records = records
        self._type = record_type

    def __getitem__(self, key: str) -> Any:
        if not isinstance(self._records[key], self._type):
            raise KeyError(key)
        return self._records[key]

    def __setitem__(self, key: str, record: Any) -> None:
        if not isinstance(record, self._type):
            raise TypeError(f"expected {self._type.__name__} for {key!r}, found {type(record).__name__}")
        self._records[key] = record

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        del self._records[key]

    def __iter__(self) -> Iterator[str]:
        return iter([key for key, record in self._records.items() if isinstance(record, self._type)])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


class RecordDict(_Record):
    value_types = (ArrayRecord, MetricRecord, ConfigRecord)

    def __init__(self, records: Mapping[str, Any] | None = None) -> None:
        self._take(records, keep_input=True)

    @property
    def array_records(self) -> _RecordsOfType:
        return _RecordsOfType(self, ArrayRecord)

    @property
    def metric_records(self) -> _RecordsOfType:
        return _RecordsOfType(self, MetricRecord)

    @property
    def config_records(self) -> _RecordsOfType:
        return _RecordsOfType(self, ConfigRecord)

    # Their older names.
    parameters_records = array_records
    metrics_records = metric_records
    configs_records = config_records
