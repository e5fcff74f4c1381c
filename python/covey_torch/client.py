"""The user's module in a worker: what it takes, what it gives, and how the job's loss reads that."""

from __future__ import annotations

import copy
import itertools
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from covey_export.arrays import Data, arguments_of
from covey_export.eager import Eager
from covey_export.libraries import describe_adapter
from covey_export.loss import load_loss
from covey_export.model import describe_results, settle_example
from covey_export.refusal import refuse
from covey_export.user_function import Request
from covey_torch.examples import Batch, shaped_like
from covey_torch.objectives import (
    Scored,
    class_axis,
    classes_last,
    hits_of,
    is_probability,
    named_objective,
    watching_layers,
)
from covey_torch.state import State, tensors_of_norms


def choose_precision(wanted: str, device: Any) -> str:
    has_tf32 = device.type == "cuda" and torch.cuda.get_device_capability()[0] >= 8
    chosen = wanted if wanted == "bf16" else "tf32" if has_tf32 and wanted != "fp32" else "fp32"
    if device.type == "cuda":
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = chosen == "tf32"
    return chosen


class Client:
    def __init__(self, model: Any, given: Any, setup: dict[str, Any], request: Request, place: str) -> None:
        self.eager, self.place, self.data = Eager(model.cpu()), place, Data(request.data)
        self.eager.set_mode(training=True)
        self.example = settle_example(self.eager, given, request, place)
        names = itertools.chain(
            (argument.name for argument in arguments_of(model.forward)), itertools.repeat("")
        )
        self.inputs = [*zip(names, self.example.args, strict=False), *self.example.kwargs.items()]
        tensors = {name: like for name, like in self.inputs if torch.is_tensor(like)}
        self.named = {
            name: like for name, like in tensors.items() if len(tensors) > 1 and self.data.named(name)
        }
        if len(tensors) > len(self.named) + 1:
            refuse(
                "it takes several inputs that the data has no arrays for",
                "save each input in an .npz file under its argument's name; one of them may be x",
            )
        self.state, trial = State(model, setup["frozen"], setup["is_private"]), copy.deepcopy(model)
        self.state.classify(trial, self.example.call)
        self.try_out(trial, setup["loss"], request)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.precision = choose_precision(setup["precision"], self.device)
        model.to(self.device)
        self.state.follow(model)
        if self.own_loss and isinstance(self.own_loss.held[0], torch.nn.Module):
            self.own_loss.held[0].to(self.device)

    def fresh_copy(self) -> tuple[Eager, Any]:
        """The module and any own loss, with the same tensors and the Python state that they began with."""
        shared = [*self.eager.model.parameters(), *self.state.tensors.values()]
        function = self.own_loss.held[0] if self.own_loss else None
        return copy.deepcopy((self.eager, function), {id(tensor): tensor for tensor in shared})

    def try_out(self, model: Any, settings: dict[str, Any], request: Request) -> None:
        with watching_layers(model) as last:
            result = self.example.resized(2).call(model)
        output, labels = getattr(result, "logits", result), self.data.labels.shape if self.data.labels else []
        self.own_loss, self.outputs, self.class_axis = None, 0, None
        if request.loss_file:
            self.own_loss = load_loss(request, describe_results(model, self.example, request))
            scores = next(filter(torch.is_tensor, tree_leaves(result)))
            if self.data.labels and self.data.has_classes and scores.shape[:1] == (2,):
                axis = class_axis(scores, labels, last)
                self.class_axis = (
                    axis
                    if axis is not None and classes_last(scores, axis).shape[1] >= request.classes
                    else None
                )
        else:
            self.objective, self.outputs = named_objective(settings, output, labels, last)
            if settings["kind"] == "cross_entropy":
                self.class_axis = class_axis(output, labels, last)
        made = self.outputs_of(result)
        self.form = {
            "classes": 0 if self.class_axis is None else made.shape[-1],
            "width": made.numel() // 2,
            "gives_chances": (bool(self.own_loss) or settings["kind"] == "binary_cross_entropy")
            and is_probability(next(filter(torch.is_tensor, tree_leaves(output)))),
        }
        self.least_batch = 1
        try:
            self.example.resized(1).call(model)
        except Exception as error:  # any other will be met again, and reported, if a batch is of one
            self.least_batch = 2 if "more than 1 value per channel" in str(error) else 1

    def describe(self) -> dict[str, Any]:
        arrays = {name: not like.is_floating_point() for name, like in self.named.items()}
        for key, form in self.own_loss.bound.values() if self.own_loss else ():
            if key not in ("x", "y"):
                arrays[key] = form.is_integer
        first = (like for name, like in self.inputs if self.is_first_input(name, like))
        return {
            "statistics": self.state.statistics,
            "frozen": self.state.frozen,
            "aliases": self.state.aliases,
            "arrays": arrays,
            "takes_integers": any(not like.is_floating_point() for like in first),
            "outputs": self.outputs,
            "least_batch": self.least_batch,
            "precision": self.precision,
            "adapter": describe_adapter(self.eager.model),
            "norms": tensors_of_norms(self.eager.model),
            **self.form,
        }

    def input_for(self, name: str, like: Any, batch: Batch) -> Any:
        if not torch.is_tensor(like):
            return like
        shape = list(like.shape[1:])
        return (batch.named(name, shape) if name in self.named else shaped_like(batch.inputs(), shape)).to(
            like.dtype
        )

    def is_first_input(self, name: str, like: Any) -> bool:
        return torch.is_tensor(like) and name not in self.named

    def first_input(self, batch: Batch) -> Any:
        return next(
            (self.input_for(*each, batch) for each in self.inputs if self.is_first_input(*each)), None
        )

    def labels(self, batch: Batch) -> Any:
        return batch.labels().to(self.data.labels.dtype) if self.data.labels else None

    def forward(self, model: Any, batch: Batch, x: Any = None) -> Any:
        """`x` takes the place of the batch's first input."""
        values = [
            x if x is not None and self.is_first_input(*each) else self.input_for(*each, batch)
            for each in self.inputs
        ]
        count = len(self.example.args)
        with torch.autocast(self.device.type, torch.bfloat16, self.precision == "bf16"):
            return model(*values[:count], **dict(zip(self.example.kwargs, values[count:], strict=True)))

    def score(self, result: Any, batch: Batch, class_weights: Any, function: Any) -> Scored:
        if not self.own_loss:
            return self.objective(getattr(result, "logits", result), batch.labels(), class_weights)
        named = {}
        for name, (key, form) in self.own_loss.bound.items():
            array = (
                batch.inputs()
                if key == "x"
                else batch.labels()
                if key == "y"
                else batch.named(key, form.shape)
            )
            named[name] = (shaped_like(array, form.shape) if key == "x" else array).to(form.dtype)
        loss = function(result, **named).reshape(())
        if self.class_axis is None:
            return Scored(loss, len(batch))
        scores = classes_last(next(filter(torch.is_tensor, tree_leaves(result))), self.class_axis)
        labels = batch.labels().flatten()
        return Scored(loss, len(batch), *hits_of(scores, labels, labels >= 0))

    def outputs_of(self, result: Any) -> Any:
        """With any classes last."""
        output = (
            next(filter(torch.is_tensor, tree_leaves(result)))
            if self.own_loss
            else getattr(result, "logits", result)
        )
        return output.float() if self.class_axis is None else classes_last(output, self.class_axis)
