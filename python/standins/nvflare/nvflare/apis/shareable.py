from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Dict

from nvflare._uncovered import Covered
from nvflare.apis.fl_constant import ReturnCode


class ReservedHeaderKey(Covered):
    HEADERS = "__headers__"
    RC = "__rc__"
    COOKIE_JAR = "__cookie_jar__"


class Shareable(Dict[str, Any], Covered):
    def set_header(self, key: str, value: object) -> None:
        self.setdefault(ReservedHeaderKey.HEADERS, {})[key] = value

    def get_header(self, key: str, default: object = None) -> Any:
        return self.get(ReservedHeaderKey.HEADERS, {}).get(key, default)

    def set_return_code(self, rc: str) -> None:
        self.set_header(ReservedHeaderKey.RC, rc)

    def get_return_code(self, default: str = ReturnCode.OK) -> Any:
        return self.get_header(ReservedHeaderKey.RC, default)

    def add_cookie(self, name: str, data: object) -> None:
        jar = self.get_header(ReservedHeaderKey.COOKIE_JAR, {})
        self.set_header(ReservedHeaderKey.COOKIE_JAR, {**jar, name: data})

    def get_cookie(self, name: str, default: object = None) -> Any:
        return self.get_header(ReservedHeaderKey.COOKIE_JAR, {}).get(name, default)


def make_reply(rc: str, headers: Mapping[str, object] | None = None) -> Shareable:
    return Shareable({ReservedHeaderKey.HEADERS: {ReservedHeaderKey.RC: rc, **(headers or {})}})
