"""What the callbacks for PyTorch and Keras share: counting batches, and merging through Covey."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from covey import trees
from covey.connection import Connection, Request
from swarmlearning import _options


class Merging:
    """Each task is the training from one merge to the next. An `evaluate` task brings the final model."""

    def __init__(self, sync_frequency: object, min_peers: object, options: Mapping[str, Any]) -> None:
        own = dict(options)
        self.logger: logging.Logger = own.pop("logger", None) or logging.getLogger("SwarmCallback")
        self._interval = _options.whole_number("syncFrequency", sync_frequency)
        self._wishes = _options.wishes(min_peers, own)
        self._batches = 0
        self._request: Request | None = None

    @property
    def is_over(self) -> bool:
        return self._request is not None and self._request.kind == "evaluate"

    def begin(
        self, read: Callable[[], Any], write: Callable[[Any], object], buffers: Iterable[str | int]
    ) -> None:
        if self._request is not None:
            raise NotImplementedError("a second training with one SwarmCallback is not covered by Covey")
        self._read, self._write = read, write
        tensors, self._layout = trees.flatten(read())
        self._layout.tell_of_local_entries()
        self._connection = Connection()
        request = self._next_task()
        if request.kind == "weights":
            request.reply(
                tensors,
                buffers=self._layout.patterns(buffers),
                structure=self._layout.structure(),
                swarm=self._wishes,
            )
            request = self._next_task()
        self._take(request)

    def count_batches(self, count: int, metrics: Mapping[str, Any] | None = None) -> None:
        self._batches += count
        if self._batches >= self._interval or self._request is None:
            self._merge(metrics, finished=False)

    def end(self, metrics: Mapping[str, Any] | None = None) -> None:
        """Returns once every peer has ended, with the final model loaded."""
        self._merge(metrics, finished=True)

    def _merge(self, metrics: Mapping[str, Any] | None, finished: bool) -> None:
        if self._request is None:
            raise RuntimeError("call the SwarmCallback's on_train_begin() before its training")
        if self.is_over:
            return
        # With the entries that are no arrays as they are now, since the merge must not set them back.
        tensors, self._layout = trees.flatten(self._read())
        self._request.reply(tensors, examples=1, metrics=metrics, swarm={"finished": finished})
        self._batches = 0
        self._take(self._next_task())

    def _next_task(self) -> Request:
        request = self._connection.next_task()
        if request is None:
            # It has not trained yet, and gives way to another on its GPU. Covey starts it again.
            raise SystemExit(0)
        return request

    def _take(self, request: Request) -> None:
        self._request = request
        self._layout.check_names([info.name for info in request.tensors])
        forms = self._layout.forms
        self._write(
            self._layout.build(
                {info.name: request.read_tensor(info, forms[info.name]) for info in request.tensors}
            )
        )
