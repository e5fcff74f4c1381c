"""Answers Covey's tasks."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import torch

from covey.connection import Connection
from covey_export.hooks import Hooks
from covey_export.libraries import prepared
from covey_export.model import module_and_example
from covey_export.refusal import Refusal, as_reply, explained
from covey_export.user_function import Request, call_function
from covey_torch.builtin_models import make_builtin
from covey_torch.client import Client
from covey_torch.turns import Turn


@contextlib.contextmanager
def open_client(setup: dict[str, Any], request: Request) -> Iterator[Client]:
    with explained("it fails", "fix that error", request.file):
        made, place = call_function(request) if request.file else (make_builtin(request), request.function)
    model, example = module_and_example(made)
    with prepared(model):
        with explained("the model fails in a trial step", "fix that error", place, model):
            client = Client(model, example, setup, request, place)
        yield client


def answer(client: Client, hooks: Hooks | None, task: Any) -> None:
    if task.kind == "weights":
        task.reply(client.state.tensors, structure=json.dumps(client.describe()))
        return
    with explained(f"it fails in round {task.round}", "fix that error", client.place):
        turn = Turn(client, hooks, task)
        tensors = turn.train() if task.kind == "train" else turn.evaluate()
    task.reply(tensors)


def serve(setup_file: str) -> None:
    with open(setup_file, encoding="utf-8") as file:
        setup = json.load(file)
    request, connection, client = Request._make(setup["request"]), Connection(), None
    algorithm = request.data["algorithm"]
    with contextlib.ExitStack() as stack:
        while task := connection.next_task():
            try:
                client = client or stack.enter_context(open_client(setup, request))
                answer(client, Hooks(algorithm) if algorithm else None, task)
            except Refusal as refusal:
                # Covey sees this in the output, and tries again with more of the GPU.
                if isinstance(refusal.__cause__, torch.cuda.OutOfMemoryError):
                    raise refusal.__cause__ from None
                origin = ":".join(filter(None, (request.file, request.function)))
                if algorithm and task.kind == "train":
                    origin += " under {file}:{name}".format(**algorithm)
                task.reply(structure=as_reply(Refusal(*refusal.args), origin))
