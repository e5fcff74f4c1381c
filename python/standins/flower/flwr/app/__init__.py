from typing import Dict, Union

from flwr._array import Array
from flwr._message import Context, Error, Message, MessageType, Metadata
from flwr._records import ArrayRecord, ConfigRecord, MetricRecord, RecordDict

UserConfigValue = Union[bool, float, int, str]
UserConfig = Dict[str, UserConfigValue]

__all__ = [
    "Array",
    "ArrayRecord",
    "ConfigRecord",
    "Context",
    "Error",
    "Message",
    "MessageType",
    "Metadata",
    "MetricRecord",
    "RecordDict",
    "UserConfig",
    "UserConfigValue",
]
