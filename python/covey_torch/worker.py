"""Answers Covey's tasks."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import torch

from covey.connection import Connection
from covey_export.libraries import prepared
from covey_export.model import module_and_example
from covey_export.refusal import Refusal, explained
from covey_export.user_function import Request, call_function, seed_all
from covey_torch.builtin_models import make_builtin
from covey_torch.client import Client


@contextlib.contextmanager
def open_client(setup: dict[str, Any], request: Request) -> Iterator[Client]:
    with explained("it fails", "fix that error", request.file):
        made, place = call_function(request) if request.file else (make_builtin(request), request.function)
    model, example = module_and_example(made)
    with prepared(model):
        with explained("the model fails in a trial step", "fix that error", place, model):
            client = Client(model, example, setup, request, place)
        yield client


def answer(client: Client, task: Any) -> None:
    if task.kind == "weights":
        task.reply(client.state.tensors, structure=json.dumps(client.describe()))
        return
    with explained(f"it fails in round {task.round}", "fix that error", client.place):
        seed_all(task.seed)
        client.state.load(task)
        tallies = client.run(task.details)
    changed = client.state.changing() if task.kind == "train" else {}
    task.reply({**changed, "covey tallies": tallies})


def serve(setup_file: str) -> None:
    with open(setup_file, encoding="utf-8") as file:
        setup = json.load(file)
    request, connection, client = Request._make(setup["request"]), Connection(), None
    with contextlib.ExitStack() as stack:
        while task := connection.next_task():
            try:
                client = client or stack.enter_context(open_client(setup, request))
                answer(client, task)
            except Refusal as refusal:
                # Covey sees this in the output, and tries again with more of the GPU.
                if isinstance(refusal.__cause__, torch.cuda.OutOfMemoryError):
                    raise refusal.__cause__ from None
                origin = ":".join(filter(None, (request.file, request.function)))
                cause, hint = (" ".join(text.split())[:900] for text in refusal.args)
                task.reply(structure=json.dumps({"refusal": [f"{origin}: {cause}", hint]}))
