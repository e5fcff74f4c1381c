"""The loop of tasks that a training script sees."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable, Mapping
from typing import Any

from covey import trees
from covey.connection import Connection, Request


class Task:
    """One client's turn: `kind` is "train" or "evaluate". The next may be another client's."""

    def __init__(self, request: Request, welcome: Mapping[str, Any], layout: trees.Layout) -> None:
        self.kind = request.kind
        self.client = request.client
        self.index = request.index
        self.clients: int = welcome["clients"]
        self.round = request.round
        self.rounds: int = welcome["rounds"]
        self.seed = request.seed
        self.config: dict[str, Any] = copy.deepcopy(welcome["config"])
        self.state_dir = request.state_dir
        self._request = request
        self._layout = layout

    def __repr__(self) -> str:
        return f"<{self._request}>"

    # Read on first use, when the script has let go of the task before this one, and so of its weights.
    @functools.cached_property
    def weights(self) -> Any:
        """The global model, in the form that `tasks` was given. The arrays are this task's own."""
        if not self._layout.forms:
            return self._request.read("numpy")
        self._layout.check_names([info.name for info in self._request.tensors])
        forms = self._layout.forms
        return self._layout.build(
            {info.name: self._request.read_tensor(info, forms[info.name]) for info in self._request.tensors}
        )

    def data(self, split: str = "train") -> dict[str, Any]:
        """This client's share of the job's `data`, as NumPy arrays by name: "train" or "test".

        `x` is as a model of Covey's own would see it: scaled, and with its channels first. `y` is the labels.
        """
        return self._request.read_data(split)

    def reply(
        self,
        weights: object = None,
        *,
        examples: object = 1,
        metrics: Mapping[str, Any] | None = None,
        difference: bool = False,
        labels: object = None,
        logits: object = None,
        probabilities: object = None,
        predictions: object = None,
    ) -> None:
        """Ends the task. `examples` weighs it against the other clients'. An evaluation sends no weights.

        With `difference`, the weights are the new ones minus the global ones. An evaluation may give its
        `labels`, with `logits` or `probabilities` for classes or `predictions` for numbers; Covey then
        computes the job's `evaluate.metrics` over all clients.
        """
        if self.kind != "train":
            outputs = {"logits": logits, "probabilities": probabilities, "predictions": predictions}
            given = {name: array for name, array in outputs.items() if array is not None}
            if len(given) != (labels is not None):
                raise ValueError("give `labels` with exactly one of logits, probabilities and predictions")
            self._request.reply(
                {**given, "labels": labels} if given else {}, examples=examples, metrics=metrics
            )
        elif weights is None:
            raise ValueError(f"{self._request} needs the new weights: task.reply(weights, examples=count)")
        else:
            tensors, _ = trees.flatten(weights)
            self._request.reply(tensors, examples=examples, metrics=metrics, difference=difference)


class Tasks:
    """Yields tasks until Covey stops this process, which it may do before the run is over."""

    def __init__(self, weights: object, buffers: Iterable[str | int]) -> None:
        self._starting, self._layout = trees.flatten({} if weights is None else weights)
        self._layout.tell_of_local_entries()
        self._buffers = self._layout.patterns(buffers)
        self._connection = Connection()

    @property
    def final(self) -> bool:
        """After the loop: true if the run is over, and false if this process only gave way to another."""
        return self._connection.final

    def __iter__(self) -> Tasks:
        return self

    def __next__(self) -> Task:
        request = self._connection.next_task()
        while request is not None and request.kind == "weights":
            request.reply(self._starting, buffers=self._buffers, structure=self._layout.structure())
            request = self._connection.next_task()
        # They are asked for before any other task or not at all, and may be gigabytes.
        self._starting = {}
        if request is None:
            raise StopIteration
        return Task(request, self._connection.welcome, self._layout)


def tasks(weights: object = None, buffers: Iterable[str | int] = ()) -> Tasks:
    """Joins the run that started this process. Reply to each task before taking the next.

    `weights` are arrays in dicts, lists and tuples. They start the run unless the job has `init`, and
    give `task.weights` its form. `buffers` are the names, patterns or list indices of those that are not
    parameters.
    """
    return Tasks(weights, buffers)
