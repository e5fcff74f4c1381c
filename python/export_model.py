"""Calls a user's function and saves what it returns, for a job's `model` or `init`, and then its `loss`.

The executable embeds this file and the packages covey, covey_data, covey_export and covey_torch, and runs
them in the user's own Python (3.8 or later), with the fields of Request as arguments. A refusal's cause and
next step are left as two lines, in a file named as its result would have been, with ".error" added.

With the arguments `train SETUP`, it is a worker of `engine: torch` instead, and with `hooks` it runs
those of a user's algorithm. With `data REQUEST FOLDER`, it converts data.
"""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterator
from typing import Any

from covey_export.refusal import Refusal, Untraceable, explained
from covey_export.user_function import Request, call_function
from covey_export.weights import save_weights

UNTRACEABLE = 3  # an exit status


@contextlib.contextmanager
def refusal_beside(out: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        with open(out + ".error", "w", encoding="utf-8", errors="replace") as file:
            file.write("\n".join(" ".join(text.split())[:900] for text in refusal.args))
        sys.exit(UNTRACEABLE if isinstance(refusal, Untraceable) else 1)


def save(request: Request) -> tuple[Any, Any]:
    """Returns what the function made, and what a loss must know of a model's results."""
    with explained("it fails", "fix that error", request.file):
        made, place = call_function(request)
    with explained("saving what it returned fails", "fix that error", place):
        if not request.out.endswith(".pt2"):
            save_weights(made, request.out)
            return made, None
        # Only a model needs PyTorch.
        from covey_export.model import save_model

        return made, save_model(made, request, place)


def main() -> None:
    if sys.argv[1] == "train":
        from covey_torch.worker import serve

        return serve(sys.argv[2])
    if sys.argv[1] == "hooks":
        from covey_torch import server_hooks

        return server_hooks.serve()
    if sys.argv[1] == "data":
        from covey_data.convert import convert

        with refusal_beside(sys.argv[2]):
            return convert(*sys.argv[2:])
    request = Request._make([*sys.argv[1:6], *map(json.loads, sys.argv[6:])])
    with refusal_beside(request.out):
        made, results = save(request) if request.file else (None, None)
    if not request.loss_file:
        return
    with refusal_beside(request.loss_out), explained("it fails", "fix that error", request.loss_file):
        from covey_export.loss import described_results, save_loss

        results = results or described_results(request)
        if not (request.data["algorithm"] or {}).get("is_loss"):
            return save_loss(request, results)
        from covey_export.hook_loss import save_hook_loss

        save_hook_loss(request, results, made[0] if isinstance(made, (tuple, list)) else made)


if __name__ == "__main__":
    main()
