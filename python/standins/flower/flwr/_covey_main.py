"""Serves Covey's tasks with the ClientApp that trainer.app names."""

from __future__ import annotations

import functools
import weakref
from pathlib import Path
from typing import Any

from covey.connection import Connection, Request
from flwr import _legacy
from flwr._app import load_app
from flwr._array import UnreadArray
from flwr._client_app import ClientApp
from flwr._dtypes import cast_like
from flwr._message import SERVER_NODE_ID, Context, Message, MessageType, MessageTypeLegacy
from flwr._records import ArrayRecord, ConfigRecord, RecordDict
from flwr._run_config import flatten, read_run_config
from flwr._server_arrays import server_arrays
from flwr._state import load_state, save_state
from flwr._strategy_check import check_strategy

_MESSAGE_TYPES = {
    "train": MessageType.TRAIN,
    "evaluate": MessageType.EVALUATE,
    "weights": MessageTypeLegacy.GET_PARAMETERS,
}
_COUNT_KEY = "num-examples"


def _is_list(names: list[str]) -> bool:
    return set(names) == {str(place) for place in range(len(names))}


def _names_in_order(request: Request) -> list[str]:
    """A file may have sorted a list's entries as text, which puts 10 before 2."""
    names = [info.name for info in request.tensors]
    return sorted(names, key=int) if _is_list(names) else names


def _unread_arrays(request: Request) -> ArrayRecord:
    infos = {info.name: info for info in request.tensors}
    record = ArrayRecord()
    for name in _names_in_order(request):
        record[name] = UnreadArray(functools.partial(request.read_tensor, infos[name], "numpy"))
    return record


def _returned_tensors(request: Request, content: RecordDict) -> dict[str, Any]:
    records = list(content.array_records.values())
    if len(records) != 1:
        raise SystemExit(f"the reply to {request} has {len(records)} ArrayRecords; send exactly one")
    tensors = {name: array.held for name, array in records[0].items()}
    names = _names_in_order(request)
    if request.kind == "train" and _is_list(list(tensors)) != _is_list(names):
        if len(tensors) != len(names):
            raise SystemExit(
                f"the reply to {request} has {len(tensors)} arrays, but the model has {len(names)}; "
                "return them all, in the order in which they came"
            )
        tensors = dict(zip(names, tensors.values()))
    return cast_like(request.tensors, tensors)


def _reported(request: Request, content: RecordDict) -> tuple[int, dict[str, Any]]:
    metrics = {name: value for record in content.metric_records.values() for name, value in record.items()}
    if _COUNT_KEY not in metrics:
        raise SystemExit(f"the reply to {request} has no '{_COUNT_KEY}'; add it to the reply's MetricRecord")
    return metrics.pop(_COUNT_KEY), metrics


class _Worker:
    def __init__(self, welcome: dict[str, Any]) -> None:
        self._clients = welcome["clients"]
        self._config = flatten(welcome["config"])
        # Read first, since importing the app may change the working folder.
        self._run_config = {**read_run_config(Path("pyproject.toml")), **self._config}
        check_strategy(welcome, self._config, self._run_config)
        app = load_app(welcome["app"])
        if not isinstance(app, ClientApp):
            raise SystemExit(
                f"trainer.app: expected a ClientApp, found {app!r}; wrap a client_fn as ClientApp(client_fn)"
            )
        self._app, self._module = app, welcome["app"].partition(":")[0]

    def serve(self, request: Request) -> None:
        message_type = _MESSAGE_TYPES[request.kind]
        if not (request.kind == "train" or self._app.has_client_fn or self._app.has_function(message_type)):
            request.reply(self._server_arrays(request) if request.kind == "weights" else None)
            return
        context = Context(
            run_id=0,
            node_id=SERVER_NODE_ID + 1 + request.index,
            node_config={"partition-id": request.index, "num-partitions": self._clients},
            state=load_state(request.state_dir),
            run_config=dict(self._run_config),
        )
        arrays = _unread_arrays(request)
        lent = list(map(weakref.ref, arrays.values()))
        content = self._call(request, message_type, arrays, context)
        del arrays
        # The reply closes the file, so those that the app has kept are read now.
        for array in filter(None, (reference() for reference in lent)):
            array.held = array.numpy()
        tensors = None if request.kind == "evaluate" else _returned_tensors(request, content)
        if request.kind == "weights":
            tensors, count, metrics = tensors or self._server_arrays(request), 0, None
        elif self._app.has_client_fn:
            count, metrics = _legacy.reported(message_type, content)
        else:
            count, metrics = _reported(request, content)
        # Before the reply, after which another worker may be given this client.
        save_state(request.state_dir, context.state)
        request.reply(tensors, examples=count, metrics=metrics)

    def _server_arrays(self, request: Request) -> dict[str, Any]:
        return server_arrays(self._module, self._run_config, request.seed)

    def _call(self, request: Request, message_type: str, arrays: ArrayRecord, context: Context) -> RecordDict:
        config = ConfigRecord({**self._config, "server-round": request.round})
        if self._app.has_client_fn:
            content = _legacy.instruction(message_type, arrays, config)
        else:
            content = RecordDict({"arrays": arrays, "config": config})
        reply = self._app(
            Message(content, context.node_id, message_type, group_id=str(request.round)), context
        )
        if not isinstance(reply, Message):
            raise SystemExit(f"the app returned {type(reply).__name__} for {request}; return a Message")
        if reply.has_error():
            raise SystemExit(
                f"the app answered {request} with error {reply.error.code}: {reply.error.reason}"
            )
        return reply.content


def main() -> None:
    connection = Connection()
    worker = _Worker(connection.welcome)
    while request := connection.next_task():
        worker.serve(request)


if __name__ == "__main__":
    main()
