"""Which examples each client trains on at each step."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rivals.task import Array, Task

PADDING = -1


@dataclass(frozen=True)
class Chunk:
    """Clients that train side by side, padded to the longest."""

    indices: Array  # [step, client, example], with PADDING
    loss_weights: Array  # the same shape: 1 / the batch's true size, and 0 for padding
    shares: Array  # [client]: its part of the cohort's examples


class Clients:
    def __init__(self, task: Task) -> None:
        owners = np.load(task.data)["client"]
        order = np.argsort(owners, kind="stable")
        names, starts = np.unique(owners[order], return_index=True)
        self._examples = dict(zip(names.tolist(), np.split(order, starts[1:]), strict=True))
        self._batch = task.batch
        self._random = np.random.default_rng(0) if task.random else None

    def epoch(self, client: int) -> Array:
        examples = self._examples[client]
        return examples if self._random is None else self._random.permutation(examples)

    def chunks(self, cohort: list[int], size: int) -> Iterator[Chunk]:
        """Sorted by length, so that little is padding."""
        epochs = sorted(map(self.epoch, cohort), key=len, reverse=True)
        total = sum(map(len, epochs))
        for first in range(0, len(epochs), size):
            members = epochs[first : first + size]
            steps = -(-len(members[0]) // self._batch)
            padded = np.full((len(members), steps * self._batch), PADDING)
            for row, epoch in zip(padded, members, strict=True):
                row[: len(epoch)] = epoch
            indices = padded.reshape(len(members), steps, self._batch).swapaxes(0, 1).copy()
            real = indices != PADDING
            loss_weights = real / np.maximum(real.sum(axis=2, keepdims=True), 1)
            shares = np.array([len(epoch) / total for epoch in members], np.float32)
            yield Chunk(indices, loss_weights.astype(np.float32), shares)
