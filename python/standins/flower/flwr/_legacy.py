"""Answers a message with a client_fn's client. Records are named as in Flower, since mods see them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from flwr._clients import as_numpy_client
from flwr._message import Context, Message, MessageType, MessageTypeLegacy
from flwr._records import ArrayRecord, ConfigRecord, MetricRecord, RecordDict

_PREFIXES = {
    MessageType.TRAIN: "fit",
    MessageType.EVALUATE: "evaluate",
    MessageTypeLegacy.GET_PARAMETERS: "getparameters",
}


def instruction(message_type: str, arrays: ArrayRecord, config: ConfigRecord) -> RecordDict:
    prefix = _PREFIXES[message_type]
    return RecordDict({f"{prefix}ins.parameters": arrays, f"{prefix}ins.config": config})


def reported(message_type: str, content: RecordDict) -> tuple[int, dict[str, Any]]:
    """The count of examples in a client's answer, and its metrics."""
    prefix = _PREFIXES[message_type]
    metrics = {**content[f"{prefix}res.metrics"], **content.get(f"{prefix}res.loss", {})}
    count = content[f"{prefix}res.num_examples"]["num_examples"]
    # That is what a client with no evaluate() answers.
    return count, {} if (count, metrics) == (0, {"loss": 0}) else metrics


def call_client(client_fn: Callable[[Any], Any], message: Message, context: Context) -> Message:
    takes_id = any(
        name == "cid" or parameter.annotation in (str, "str")
        for name, parameter in list(inspect.signature(client_fn).parameters.items())[:1]
    )
    client = as_numpy_client(client_fn(str(context.node_config["partition-id"]) if takes_id else context))
    message_type = message.metadata.message_type
    prefix = _PREFIXES[message_type]
    ndarrays = message.content[f"{prefix}ins.parameters"].to_numpy_ndarrays()
    config = dict(message.content[f"{prefix}ins.config"])

    records: dict[str, Any]
    if message_type == MessageTypeLegacy.GET_PARAMETERS:
        records = {"parameters": ArrayRecord(list(client.get_parameters(config=config)))}
    elif message_type == MessageType.TRAIN:
        trained, records = _split("fit", "parameters", client.fit(ndarrays, config))
        records["parameters"] = ArrayRecord(list(trained))
    else:
        loss, records = _split("evaluate", "loss", client.evaluate(ndarrays, config))
        records["loss"] = MetricRecord({"loss": float(loss)})
    content = RecordDict({f"{prefix}res.{name}": record for name, record in records.items()})
    return Message(content, reply_to=message)


def _split(method: str, first: str, result: Any) -> tuple[Any, dict[str, Any]]:
    """The first of a method's three results, and records of the other two."""
    if not (isinstance(result, (tuple, list)) and len(result) == 3 and isinstance(result[2], dict)):
        raise TypeError(f"{method}() must return ({first}, number of examples, dict of metrics)")
    value, count, metrics = result
    return value, {"num_examples": MetricRecord({"num_examples": count}), "metrics": ConfigRecord(metrics)}
