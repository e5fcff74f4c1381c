"""One client's turn in a round, or a worker's share of an evaluation."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from covey_export.hooks import PERSONAL, ClientView, Hooks, nested, prefixed, under
from covey_export.refusal import refuse
from covey_export.user_function import seed_all
from covey_torch.client import Client
from covey_torch.examples import Batch
from covey_torch.objectives import Scored
from covey_torch.rules import BuiltInRule, OwnRule, read_stored

OWN = PERSONAL + "/"


def make_optimizer(parameters: list[Any], settings: dict[str, Any]) -> Any:
    if settings["name"] == "sgd":
        return torch.optim.SGD(
            parameters, settings["lr"], settings["momentum"], weight_decay=settings["weight_decay"]
        )
    kind = torch.optim.Adam if settings["name"] == "adam" else torch.optim.AdamW
    return kind(parameters, settings["lr"], settings["betas"], settings["eps"], settings["weight_decay"])


def backward(loss: Any, trained: list[Any], starts: list[Any], pull: float) -> None:
    # A branch may leave every weight out.
    if loss.requires_grad:
        loss.backward()
    for weights in trained:
        if weights.grad is not None and weights.grad.is_sparse:
            weights.grad = weights.grad.to_dense()
    for weights, start in zip(trained, starts, strict=False):
        if weights.grad is not None:
            weights.grad.add_(weights.detach() - start, alpha=pull)


class Turn:
    def __init__(self, client: Client, hooks: Hooks | None, task: Any) -> None:
        self.client, self.hooks, self.task, self.details = client, hooks, task, task.details
        self.state, weights = client.state, task.details["class_weights"]
        self.class_weights = torch.tensor(weights, device=client.device) if weights else None
        self.load()

    def load(self, own: dict[str, Any] | None = None) -> None:
        """The global model, with these tensors in the place of its own."""
        seed_all(self.task.seed)
        self.state.load(self.task)
        for name, tensor in (own or {}).items():
            self.state.tensors[name].detach().copy_(tensor)

    def on_device(self) -> Any:
        """So that the tensors which the user's code makes are on the GPU too."""
        return self.client.device if self.client.device.type == "cuda" else contextlib.nullcontext()

    def shared_weights(self) -> dict[str, Any]:
        return {
            name: self.state.tensors[name]
            for name in self.state.trained
            if name not in self.details["personal"]
        }

    def copies(self, names: Any) -> dict[str, Any]:
        return {name: self.state.tensors[name].detach().clone() for name in names}

    def row_of(self, scored: Scored, batch: Batch) -> Any:
        counts = [scored.loss.detach() * scored.weight, *scored[1:], len(batch)]
        return torch.stack(
            [torch.as_tensor(count, dtype=torch.float64, device=self.client.device) for count in counts]
        )

    def hook_loss(self, model: Any, batch: Batch, rule: OwnRule) -> tuple[Any, Any]:
        """Also returns what the model gives on its own weights."""
        weights, x, results = self.shared_weights(), self.client.first_input(batch), []

        def run(given: Any, inputs: Any = None) -> Any:
            if inputs is None:
                raise TypeError("the model takes its weights too, as in model(weights, x)")
            if given is not weights:
                # Its statistics are to move only once.
                buffers = {name: each.clone() for name, each in model.named_buffers()}
                return self.client.forward(
                    lambda *args, **kwargs: torch.func.functional_call(
                        model, {**buffers, **given}, args, kwargs
                    ),
                    batch,
                    inputs,
                )
            result = self.client.forward(model, batch, inputs)
            results.extend([result] * (inputs is x))
            return result

        loss = rule.hooks.call("loss", run, weights, x, self.client.labels(batch), rule.client)
        if not torch.is_tensor(loss) or loss.numel() != 1:
            refuse("`loss` does not return one number", "return the mean over the batch, as a tensor")
        with torch.no_grad():
            result = results[0] if results else run(dict(weights), x)
        return loss.reshape(()), result

    def take_steps(
        self,
        part: dict[str, Any],
        batches: list[Any],
        rule: Any = None,
        pull: tuple[float, dict[str, Any]] | None = None,
    ) -> Any:
        """`part` has the examples and the optimiser. Returns what each batch counts, and its size."""
        (eager, function), settings = self.client.fresh_copy(), part["optimizer"]
        eager.set_mode(training=True)
        trained = [self.state.tensors[name] for name in self.state.trained]
        strength, anchor = pull or (
            settings["pull"],
            self.copies(self.state.trained) if settings["pull"] else {},
        )
        starts = [anchor[name] for name in self.state.trained] if strength else []
        optimizer, rows = make_optimizer(trained, settings), []
        for chosen in batches:
            batch, loss = Batch(part["examples"], chosen, self.client.device), None
            with self.on_device():
                if isinstance(rule, OwnRule) and "loss" in rule.hooks.names:
                    loss, result = self.hook_loss(eager.model, batch, rule)
                else:
                    result = self.client.forward(eager.model, batch)
                scored = self.client.score(result, batch, self.class_weights, function)
            rows.append(self.row_of(scored, batch))
            optimizer.zero_grad()
            backward(scored.loss if loss is None else loss, trained, starts, strength)
            if rule:
                rule.amend_gradients(self.shared_weights())
            if settings["clip"]:
                torch.nn.utils.clip_grad_norm_(trained, settings["clip"])
            optimizer.step()
        self.state.follow(eager.model)
        return torch.stack(rows) if rows else torch.zeros(0, 5, dtype=torch.float64)

    def train(self) -> dict[str, Any]:
        details, device = self.details, self.client.device
        kept, batches = read_stored(details["state"], device), details["batches"]
        own = under(OWN, kept)
        layers = {name: kept.pop(OWN + name) for name in details["personal"] if name in own}
        start, state = self.copies(self.shared_weights()), {}
        if (pull := details["rule"]["own_model_pull"]) is not None:
            self.load(own)
            self.take_steps(details, batches, pull=(pull, start))
            state = prefixed(OWN, self.copies(own))
        if layers or state:
            self.load(layers)
        counts = torch.tensor(details.get("label_counts", []), device=device)
        shared = nested(read_stored(details["shared"], device))
        view = ClientView(
            start, nested(kept), shared, len(batches), details["optimizer"]["lr"], details["size"], counts
        )
        rule = OwnRule(self.hooks, view) if self.hooks else BuiltInRule(details["rule"], view)
        tallies = self.take_steps(details, batches, rule)
        message, vectors = rule.reply(self.shared_weights())
        state.update({**vectors, **prefixed(OWN, self.copies(layers))})
        return {
            **self.state.changing(),
            **prefixed("covey state/", state),
            **prefixed("covey message/", message),
            "covey tallies": tallies,
        }

    def scorer(self, rows: list[Any], outputs: list[Any]) -> Callable[[Any], None]:
        eager, function = self.client.fresh_copy()
        eager.set_mode(training=False)

        def score(chosen: Any) -> None:
            batch = Batch(self.details["examples"], chosen, self.client.device)
            with torch.no_grad(), self.on_device():
                result = self.client.forward(eager.model, batch)
                rows.append(
                    self.row_of(self.client.score(result, batch, self.class_weights, function), batch)
                )
                if self.details["wants_outputs"]:
                    outputs.append(self.client.outputs_of(result).reshape(len(batch), -1).cpu())

        return score

    def evaluate(self) -> dict[str, Any]:
        rows: list[Any] = []
        outputs: list[Any] = []
        score, is_global = self.scorer(rows, outputs), True
        for piece in self.details["pieces"]:
            if "state" in piece or not is_global:
                is_global = "state" not in piece
                self.load({} if is_global else under(OWN, read_stored(piece["state"], self.client.device)))
                if "tuning" in piece:
                    self.take_steps(self.details["tuning"], piece["tuning"])
                score = self.scorer(rows, outputs)
            for chosen in piece["batches"]:
                score(chosen)
        return {
            "covey tallies": torch.stack(rows),
            **({"covey outputs": torch.cat(outputs)} if outputs else {}),
        }
