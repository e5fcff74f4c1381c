from __future__ import annotations

from typing import Any

from nvflare._uncovered import Covered
from nvflare.apis.fl_constant import FLContextKey, ReservedKey


class FLContext(Covered):
    def __init__(self) -> None:
        self._sticky: dict[str, Any] = {}
        self._passing: dict[str, Any] = {}

    def for_task(self) -> FLContext:
        """A context that shares this one's sticky properties. NVFlare has no such method."""
        context = FLContext()
        context._sticky = self._sticky
        return context

    def set_prop(self, key: str, value: object, private: bool = True, sticky: bool = True) -> bool:
        self.remove_prop(key)
        (self._sticky if sticky else self._passing)[key] = value
        return True

    def get_prop(self, key: str, default: object = None) -> Any:
        return self._passing.get(key, self._sticky.get(key, default))

    def remove_prop(self, key: str, force_removal: bool = False) -> None:
        self._sticky.pop(key, None)
        self._passing.pop(key, None)

    def get_prop_keys(self) -> list[str]:
        return [*self._sticky, *self._passing]

    def get_identity_name(self, default: str = "") -> Any:
        return self.get_prop(ReservedKey.IDENTITY_NAME, default)

    def get_job_id(self, default: object = None) -> Any:
        return self.get_prop(FLContextKey.CURRENT_RUN, default)

    get_run_number = get_job_id

    def get_run_abort_signal(self) -> Any:
        return self.get_prop(FLContextKey.RUN_ABORT_SIGNAL)

    def get_workspace(self) -> Any:
        return self.get_prop(FLContextKey.WORKSPACE_OBJECT)

    def get_engine(self, default: object = None) -> Engine:
        return Engine(self)


class Engine(Covered):
    def __init__(self, context: FLContext) -> None:
        self.get_workspace = context.get_workspace
