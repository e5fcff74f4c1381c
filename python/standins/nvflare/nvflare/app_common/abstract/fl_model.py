from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from nvflare._uncovered import Covered
from nvflare.apis.dxo import MetaKey

__all__ = ["FLModel", "MetaKey", "ParamsType"]


class ParamsType(str, Enum):
    FULL = "FULL"
    DIFF = "DIFF"


@dataclass(eq=False)
class FLModel(Covered):
    params_type: str | None = None
    params: Any = field(default=None, repr=False)
    optimizer_params: Any = field(default=None, repr=False)
    metrics: dict[str, Any] | None = None
    start_round: int | None = 0
    current_round: int | None = None
    total_rounds: int | None = None
    meta: Any = None

    def __post_init__(self) -> None:
        if self.params is not None:
            self.params_type = ParamsType(self.params_type or ParamsType.FULL)
        elif self.params_type is not None:
            raise ValueError("an FLModel with a params_type needs params")
        if self.meta is None:
            self.meta = {}
