"""SwarmCallback for Keras, which calls it from `fit`."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Mapping
from typing import Any

from swarmlearning._merging import Merging


def _keras() -> Any:
    """The one that the script uses, where Keras 2 and 3 are both installed."""
    if "tf_keras" in sys.modules:
        return sys.modules["tf_keras"]
    if "tensorflow" in sys.modules:
        return sys.modules["tensorflow"].keras
    return importlib.import_module("keras")


_Callback: Any = _keras().callbacks.Callback


class SwarmCallback(_Callback):  # type: ignore[misc]
    def __init__(
        self, syncFrequency: object, minPeers: object, trainingContract: object = None, **options: Any
    ) -> None:
        super().__init__()
        # `fit` says which it is.
        options.pop("model", None)
        self._merging = Merging(syncFrequency, minPeers, options)
        self.logger = self._merging.logger
        self._next_batch = 0

    def on_train_begin(self, logs: object = None) -> None:
        if not self.model.built:
            raise ValueError("SwarmCallback: the model has no weights yet; give it an Input, or call build()")
        trained = {id(weight) for weight in self.model.trainable_weights}
        buffers = [index for index, weight in enumerate(self.model.weights) if id(weight) not in trained]
        self._merging.begin(self._read, self.model.set_weights, buffers)

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._next_batch = 0

    # Keras 3 calls a callback from another thread, while training goes on, unless it defines this method.
    def on_train_batch_end(self, batch: int, logs: Mapping[str, Any] | None = None) -> None:
        # With steps_per_execution, one call stands for several.
        self._merging.count_batches(max(1, batch + 1 - self._next_batch), logs)
        self._next_batch = batch + 1
        if self._merging.is_over:
            self.model.stop_training = True

    def on_train_end(self, logs: Mapping[str, Any] | None = None) -> None:
        self._merging.end(logs)

    def _read(self) -> Any:
        return self.model.get_weights()
