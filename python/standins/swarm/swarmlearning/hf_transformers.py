"""SwarmCallback for Hugging Face's Trainer, which calls it after each step of the optimiser."""

from __future__ import annotations

import importlib
from typing import Any

from swarmlearning._merging import Merging

_Callback: Any = importlib.import_module("transformers").TrainerCallback


class SwarmCallback(_Callback):  # type: ignore[misc]
    def __init__(
        self, syncFrequency: object, minPeers: object, trainingContract: object = None, **options: Any
    ) -> None:
        # The Trainer says which it is.
        options.pop("model", None)
        self._merging = Merging(syncFrequency, minPeers, options)
        self.logger = self._merging.logger

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        # An adapter's base is the same at every peer, and may be a hundred times as large.
        parameters = dict(model.named_parameters(remove_duplicate=False))
        frozen = {
            name
            for name, parameter in parameters.items()
            if hasattr(model, "peft_config") and not parameter.requires_grad
        }

        def read() -> dict[str, Any]:
            return {name: tensor for name, tensor in model.state_dict().items() if name not in frozen}

        buffers = [name for name in read() if name not in parameters]
        self._merging.begin(read, lambda weights: model.load_state_dict(weights, strict=False), buffers)
        control.should_training_stop = self._merging.is_over

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._merging.count_batches(1)
        control.should_training_stop |= self._merging.is_over

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._merging.end()
