"""Exports an algorithm's `loss` as a function of what the model returns on each set of weights.

The engine adds the model to its graph once for each. uses.json tells it which: see src/app/hook_loss.cpp.
"""

from __future__ import annotations

import fnmatch
import json
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from covey_export.arrays import Data
from covey_export.hooks import ClientView, Hooks, flat, nested
from covey_export.loss import Loss, Result, Results, export_checked, settle_label_type
from covey_export.refusal import Untraceable, refuse_trace
from covey_export.saving import silence
from covey_export.user_function import Request

OWN = ("weights",)
PLAIN_FACTS = 3


class Vector(Mapping):  # type: ignore[type-arg]
    """Weights that stay in the engine. A tensor that is read becomes an input of the loss."""

    def __init__(self, name: tuple[str, ...], names: Mapping[str, Any], read: Callable[..., Any]) -> None:
        self.name, self.names, self.read = name, names, read

    def __getitem__(self, key: str) -> Any:
        return self.read(self.name, key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class Client:
    """As ClientView, but it reads a fact only if it is asked for."""

    def __init__(self, start: Vector, state: Any, shared: Any, facts: Callable[[], Any]) -> None:
        self.start, self.state, self.shared, self.facts = start, state, shared, facts

    def __getattr__(self, name: str) -> Any:
        place = ClientView._fields.index(name) - 3 if name in ClientView._fields else None
        if place is None:
            raise AttributeError(f"a client has no '{name}', only {', '.join(ClientView._fields)}")
        return self.facts()[place] if place < PLAIN_FACTS else self.facts()[PLAIN_FACTS:]


class HookLoss:
    def __init__(self, hooks: Hooks, shapes: dict[str, Any], classes: int) -> None:
        self.hooks, self.shapes, self.fact_count = hooks, shapes, PLAIN_FACTS + classes
        zeros = {name: torch.zeros(shape) for name, shape in shapes.items()}
        self.parts = {
            kind: list(nested(flat(hooks.call(hook, zeros), f"what `{hook}` returns")))
            for kind, hook in (("state", "client_state"), ("shared", "server_state"))
        }
        self.calls: list[tuple[str, ...]] = [OWN]
        self.tensors: list[tuple[tuple[str, ...], str]] = []
        self.reads_facts = False

    def run(self, result_of: Any, read: Any, facts: Any, x: Any, y: Any) -> Any:
        called = []

        def model(weights: Any, inputs: Any = None) -> Any:
            if inputs is None:
                raise TypeError("the model takes its weights too, as in model(weights, x)")
            if not isinstance(weights, Vector) or inputs is not x or weights.name in called:
                raise TypeError(
                    "the native engine runs the model once on each vector as it is, and on x as it is"
                )
            called.append(weights.name)
            return result_of(weights.name)

        def vector(*name: str) -> Vector:
            return Vector(name, self.shapes, read)

        state, shared = ({key: vector(kind, key) for key in keys} for kind, keys in self.parts.items())
        own: Any = vector(*OWN)
        return self.hooks.algorithm.loss(model, own, x, y, Client(vector("start"), state, shared, facts))

    def discover(self, result: Any, x: Any, y: Any) -> None:
        def result_of(name: tuple[str, ...]) -> Any:
            if name != OWN:
                self.calls.append(name)
            return result

        def read(name: tuple[str, ...], key: str) -> Any:
            if (name, key) not in self.tensors:
                self.tensors.append((name, key))
            return torch.rand(self.shapes[key])

        def facts() -> Any:
            self.reads_facts = True
            return torch.ones(self.fact_count)

        with self.hooks.running("loss", Untraceable):
            self.run(result_of, read, facts, x, y)

    def __call__(self, given: Any, x: Any, y: Any = None) -> Any:
        results, tensors, facts = given
        return self.run(
            lambda name: results[self.calls.index(name)],
            lambda name, key: tensors[self.tensors.index((name, key))],
            lambda: facts[0],
            x,
            y,
        )


def trained_shapes(request: Request, model: Any) -> dict[str, Any]:
    if model is None:
        return dict(request.data["weights"])
    patterns = request.data["algorithm"]["frozen"]
    return {
        name: list(tensor.shape)
        for name, tensor in model.named_parameters()
        if tensor.requires_grad and not any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
    }


def save_hook_loss(request: Request, results: Results, model: Any) -> None:
    """`model` is None unless Python has made it."""
    hook = HookLoss(Hooks(request.data["algorithm"]), trained_shapes(request, model), request.data["classes"])
    labels = Data(request.data).labels
    bound = {"x": ("x", results.first_input), **({"y": ("y", labels)} if labels else {})}
    places = tree_unflatten(list(range(len(results.leaves))), results.tree)
    logits = getattr(places, "logits", places)
    if not isinstance(logits, int):
        refuse_trace(
            "the model returns several tensors, and none is its `.logits`",
            "return a NamedTuple with that field",
        )

    def probe(result: Any, x: Any, y: Any = None) -> None:
        hook.discover(result, x, y)

    trial = Loss(probe, results, bound)
    with silence():
        trial(trial.draw(2, torch.Generator().manual_seed(0)))
    further = [Result(hook.shapes[key], -1) for _, key in hook.tensors] + [
        Result([hook.fact_count], -1)
    ] * hook.reads_facts
    tree = tree_flatten(([places] * len(hook.calls), [0] * len(hook.tensors), [0] * hook.reads_facts))[1]
    loss = Loss(hook, Results(results.leaves * len(hook.calls) + further, tree, results.first_input), bound)
    with silence(), hook.hooks.running("loss"):
        settle_label_type(loss, torch.Generator().manual_seed(0))
    uses = {
        "logits": sum(isinstance(leaf, Result) for leaf in results.leaves[:logits]),
        "calls": hook.calls[1:],
        "tensors": hook.tensors,
        "facts": hook.fact_count if hook.reads_facts else 0,
        "shared": sorted(
            {name[1] for name in [*hook.calls, *(name for name, _ in hook.tensors)] if name[0] == "shared"}
        ),
    }
    with open(os.path.join(os.path.dirname(request.out), "uses.json"), "w", encoding="utf-8") as file:
        json.dump(uses, file)
    export_checked(loss, request)
