"""What a ClientApp is called with, and what it returns."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from flwr._records import RecordDict
from flwr._uncovered import Covered

SERVER_NODE_ID = 1


class MessageType(Covered):
    TRAIN = "train"
    EVALUATE = "evaluate"
    QUERY = "query"


class MessageTypeLegacy(Covered):
    GET_PARAMETERS = "get_parameters"
    GET_PROPERTIES = "get_properties"


@dataclass
class Context(Covered):
    run_id: int
    node_id: int
    node_config: dict[str, Any]
    state: RecordDict
    run_config: dict[str, Any]


@dataclass
class Error(Covered):
    code: int
    reason: str | None = None


@dataclass
class Metadata(Covered):
    message_type: str
    dst_node_id: int
    src_node_id: int = SERVER_NODE_ID
    group_id: str = ""
    run_id: int = 0


class Message(Covered):
    def __init__(
        self,
        content: RecordDict | Error | None = None,
        dst_node_id: int | None = None,
        message_type: str | None = None,
        *,
        error: Error | None = None,
        reply_to: Message | None = None,
        group_id: str = "",
        ttl: float | None = None,
    ) -> None:
        body = error if content is None else content
        if not isinstance(body, (RecordDict, Error)):
            raise TypeError(f"a Message holds a RecordDict or an Error, not {type(body).__name__}")
        self._body = body
        self.metadata: Metadata
        if reply_to is not None:
            asked = reply_to.metadata
            self.metadata = dataclasses.replace(
                asked, dst_node_id=asked.src_node_id, src_node_id=asked.dst_node_id
            )
        elif dst_node_id is not None and message_type is not None:
            self.metadata = Metadata(message_type, dst_node_id, group_id=group_id)
        else:
            raise TypeError("this Message has no address; write Message(content, reply_to=message)")

    def has_content(self) -> bool:
        return isinstance(self._body, RecordDict)

    def has_error(self) -> bool:
        return isinstance(self._body, Error)

    @property
    def content(self) -> RecordDict:
        if isinstance(self._body, Error):
            raise ValueError(f"this Message has no content, but {self._body}")
        return self._body

    @content.setter
    def content(self, content: RecordDict) -> None:
        self._body = content

    @property
    def error(self) -> Error:
        if not isinstance(self._body, Error):
            raise ValueError("this Message has no error; ask has_error() first")
        return self._body

    def create_reply(self, content: RecordDict, ttl: float | None = None) -> Message:
        return Message(content, reply_to=self)

    def create_error_reply(self, error: Error, ttl: float | None = None) -> Message:
        return Message(error, reply_to=self)
