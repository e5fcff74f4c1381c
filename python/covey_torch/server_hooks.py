"""Answers the calls of federation/hook_caller.h. Each names its algorithm, and nothing is kept."""

from __future__ import annotations

import json
import math
from typing import Any

import torch

from covey.connection import Connection
from covey_export.hooks import (
    PERSONAL,
    Hooks,
    ServerView,
    flat,
    nested,
    next_state,
    pair_from,
    prefixed,
    require_like,
    under,
)
from covey_export.refusal import Refusal, as_reply, refuse
from covey_export.user_function import seed_all
from covey_torch.trace_rule import trace_rule, zeros_of


def first_state(hooks: Hooks, hook: str, weights: dict[str, Any]) -> dict[str, Any]:
    state = flat(
        hooks.call(hook, {name: tensor.clone() for name, tensor in weights.items()}), f"what `{hook}` returns"
    )
    if hook == "client_state" and PERSONAL in nested(state):
        require_like(
            nested(state)[PERSONAL], weights, f"the client's state '{PERSONAL}', which is its own model,"
        )
        if "reply" not in hooks.names:
            refuse(
                f"the client's state '{PERSONAL}' is its own model, and would never change",
                "only `weights` is trained: return the client's new model from `reply`",
            )
    return state


def start(hooks: Hooks, weights: dict[str, Any]) -> dict[str, Any]:
    # What is absent is zero, except in a client's own model.
    initial = {
        name: tensor
        for name, tensor in first_state(hooks, "client_state", weights).items()
        if tensor.any() or name.startswith(PERSONAL + "/")
    }
    return {
        **prefixed("initial/", initial),
        **prefixed("shared/", first_state(hooks, "server_state", weights)),
    }


def server_view(request: dict[str, Any], tensors: dict[str, Any]) -> ServerView:
    losses = zip(request["clients"], tensors["losses"].tolist(), strict=True)
    known = {client: loss for client, loss in losses if not math.isnan(loss)}
    return ServerView(
        nested(under("shared/", tensors)), request["round"], request["cohort"], request["clients"], known
    )


def select(hooks: Hooks, server: ServerView) -> list[int]:
    places = {name: place for place, name in enumerate(server.clients)}
    with hooks.running("select") as hook:
        names = list(hook(server))
    for name in names:
        if not isinstance(name, str) or name not in places:
            refuse(f"`select` returns {name!r}, which is no client's name", "return some of server.clients")
    if not names or len(set(names)) < len(names):
        refuse(
            f"`select` returns {'a client twice' if names else 'no client'}", "return one or more, each once"
        )
    return sorted(places[name] for name in names)


def step(hooks: Hooks, server: ServerView, tensors: dict[str, Any]) -> dict[str, Any]:
    mean, weights = nested(under("mean/", tensors)), under("weights/", tensors)
    if "combine" in hooks.names:
        by_place = sorted(nested(under("messages/", tensors)).items(), key=lambda entry: int(entry[0]))
        mean = hooks.call(
            "combine", {server.clients[int(place)]: nested(parts) for place, parts in by_place}, server
        )
    if "server_step" not in hooks.names:
        update: Any = mean.get("update") if isinstance(mean, dict) else None
        require_like(update, weights, "the 'update' of what `combine` returns")
        direction, state = update, server.state
    else:
        given = {name: tensor.clone() for name, tensor in weights.items()}
        moved, state = pair_from(
            hooks.call("server_step", given, mean, server), "server_step", "weights, new state"
        )
        require_like(moved, weights, "the weights that `server_step` returns")
        direction = {name: moved[name] - tensor for name, tensor in weights.items()}
    for name, tensor in direction.items():
        if not tensor.isfinite().all():
            refuse(
                f"in round {server.round}, the server's hooks give a NaN or an infinity for '{name}'",
                "look for a division by zero in `server_step` or `combine`, or lower local.lr",
            )
    what = "the state that `server_step` returns"
    kept = next_state(flat(state, what), under("shared/", tensors), what)
    return {
        **{f"direction/{name}": direction[name].float() for name in weights},
        **prefixed("shared/", kept),
    }


def answer(request: dict[str, Any], tensors: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its tensors, and what it says."""
    hooks, kind = Hooks(request["algorithm"]), request["kind"]
    seed_all(request.get("seed", 0))
    if kind == "describe":
        return {}, {"hooks": hooks.names}
    if kind == "trace":
        return {}, trace_rule(hooks, request)
    if kind == "layout":
        state = first_state(hooks, "client_state", zeros_of(request["weights"]))
        return {}, {
            "state": [[name, str(each.dtype).split(".")[1], list(each.shape)] for name, each in state.items()]
        }
    if kind == "start":
        return start(hooks, under("weights/", tensors)), {}
    server = server_view(request, tensors)
    return ({}, {"chosen": select(hooks, server)}) if kind == "select" else (step(hooks, server, tensors), {})


def serve() -> None:
    # The engine has the other cores, and threads that spin would take them from it.
    torch.set_num_threads(1)
    connection = Connection()
    while task := connection.next_task():
        try:
            tensors, said = answer(task.details, task.read("torch"))
            task.reply(tensors, structure=json.dumps(said))
        except Refusal as refusal:
            task.reply(structure=as_reply(refusal, "{file}:{name}".format(**task.details["algorithm"])))
