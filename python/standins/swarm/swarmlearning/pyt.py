"""SwarmCallback for PyTorch, whose script calls each method itself."""

from __future__ import annotations

from typing import Any

from swarmlearning._merging import Merging
from swarmlearning._uncovered import Covered


class SwarmCallback(Covered):
    def __init__(
        self, syncFrequency: object, minPeers: object, trainingContract: object = None, **options: Any
    ) -> None:
        self.model = options.pop("model", None)
        if self.model is None:
            raise ValueError("SwarmCallback: model= must name the torch.nn.Module to merge")
        self._merging = Merging(syncFrequency, minPeers, options)
        self.logger = self._merging.logger

    def on_train_begin(self) -> None:
        self._merging.begin(self.model.state_dict, self.model.load_state_dict, buffers=())
        self._exit_if_over()

    def on_batch_end(self, batch: object = None) -> None:
        self._merging.count_batches(1)
        self._exit_if_over()

    def on_epoch_end(self, epoch: object = None) -> None:
        """Merges are counted in batches alone."""

    def on_train_end(self) -> None:
        self._merging.end()

    def _exit_if_over(self) -> None:
        if self._merging.is_over:
            print("covey: the job's `rounds` are done, so this script ends here")
            raise SystemExit(0)
