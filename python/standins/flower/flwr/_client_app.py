"""ClientApp: hands each message to the function that was registered for it, through the app's mods."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, Callable, Iterator

from flwr._legacy import call_client
from flwr._message import Context, Message, MessageType
from flwr._uncovered import Covered

ClientAppCallable = Callable[[Message, Context], Message]
Mod = Callable[[Message, Context, ClientAppCallable], Message]
_Lifespan = Callable[[Context], Iterator[None]]
_Decorator = Callable[[ClientAppCallable], ClientAppCallable]

_DEFAULT_ACTION = "default"


def _through(mods: Sequence[Mod], function: ClientAppCallable) -> ClientAppCallable:
    if not mods:
        return function
    rest = _through(mods[1:], function)
    return lambda message, context: mods[0](message, context, rest)


class ClientApp(Covered):
    def __init__(
        self, client_fn: Callable[[Any], Any] | None = None, mods: Sequence[Mod] | None = None
    ) -> None:
        self._mods = list(mods or ())
        self._functions: dict[str, ClientAppCallable] = {}
        self._client = client_fn and _through(self._mods, functools.partial(call_client, client_fn))
        self._lifespan: Callable[[Context], contextlib.AbstractContextManager[object]] = (
            contextlib.nullcontext
        )

    @property
    def has_client_fn(self) -> bool:
        return self._client is not None

    def has_function(self, message_type: str) -> bool:
        return message_type in self._functions

    def __call__(self, message: Message, context: Context) -> Message:
        message_type = message.metadata.message_type
        function = self._client or self._functions.get(message_type)
        if function is None:
            raise ValueError(
                f"the ClientApp has no function for '{message_type}', only for {sorted(self._functions)}; "
                f"register one with @app.{message_type}(), without naming an action"
            )
        with self._lifespan(context):
            return function(message, context)

    def train(self, action: str = _DEFAULT_ACTION, *, mods: Sequence[Mod] | None = None) -> _Decorator:
        return self._decorator(MessageType.TRAIN, action, mods)

    def evaluate(self, action: str = _DEFAULT_ACTION, *, mods: Sequence[Mod] | None = None) -> _Decorator:
        return self._decorator(MessageType.EVALUATE, action, mods)

    def query(self, action: str = _DEFAULT_ACTION, *, mods: Sequence[Mod] | None = None) -> _Decorator:
        return self._decorator(MessageType.QUERY, action, mods)

    def lifespan(self) -> Callable[[_Lifespan], _Lifespan]:
        def register(function: _Lifespan) -> _Lifespan:
            self._lifespan = contextlib.contextmanager(function)
            return function

        return register

    def _decorator(self, category: str, action: str, mods: Sequence[Mod] | None) -> _Decorator:
        if self.has_client_fn:
            raise ValueError(f"a ClientApp with a client_fn cannot also have @app.{category}(); remove one")

        def register(function: ClientAppCallable) -> ClientAppCallable:
            message_type = category if action == _DEFAULT_ACTION else f"{category}.{action}"
            self._functions[message_type] = _through([*self._mods, *(mods or ())], function)
            return function

        return register
