from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from nvflare._uncovered import Covered
from nvflare.apis.fl_constant import FLMetaKey
from nvflare.apis.shareable import Shareable

_DXO_KEY = "DXO"


class DataKind(str, Enum):
    WEIGHTS = "WEIGHTS"
    WEIGHT_DIFF = "WEIGHT_DIFF"
    METRICS = "METRICS"
    COLLECTION = "COLLECTION"


class MetaKey(FLMetaKey):
    pass


class DXO(Covered):
    def __init__(
        self, data_kind: str, data: dict[str, Any] | None, meta: dict[str, Any] | None = None
    ) -> None:
        self.data_kind = data_kind
        self.data = {} if data is None else data
        self.meta = {} if meta is None else meta

    def get_meta_prop(self, key: str, default: object = None) -> Any:
        return self.meta.get(key, default)

    def set_meta_prop(self, key: str, value: object) -> None:
        self.meta[key] = value

    def get_meta_props(self) -> dict[str, Any]:
        return self.meta

    def update_meta_props(self, meta: Mapping[str, Any]) -> None:
        self.meta.update(meta)

    def remove_meta_props(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.meta.pop(key, None)

    def update_shareable(self, s: Shareable) -> Shareable:
        s[_DXO_KEY] = {"kind": self.data_kind, "data": self.data, "meta": self.meta}
        return s

    def to_shareable(self) -> Shareable:
        return self.update_shareable(Shareable())


def from_shareable(s: Shareable) -> DXO:
    if _DXO_KEY not in s:
        raise ValueError("this Shareable holds no DXO; make it with DXO.to_shareable()")
    return DXO(s[_DXO_KEY]["kind"], s[_DXO_KEY]["data"], s[_DXO_KEY]["meta"])
