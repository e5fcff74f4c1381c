"""Calls a user's function and saves what it returns, for a job's `model` or `init`.

The executable embeds this file and the packages covey and covey_export, and runs them in the user's own
Python (3.8 or later), with the fields of Request as arguments. A refusal's cause and next step are left as
two lines in the file OUT.error.
"""

import json
import sys

from covey_export.refusal import Refusal, explained
from covey_export.user_function import Request, call_function
from covey_export.weights import save_weights


def save(request: Request) -> None:
    with explained("it fails", "fix that error", request.file):
        made, place = call_function(request)
    with explained("saving what it returned fails", "fix that error", place):
        if not request.out.endswith(".pt2"):
            return save_weights(made, request.out)
        # Only a model needs PyTorch.
        from covey_export.model import save_model

        save_model(made, request, place)


def main() -> None:
    request = Request(sys.argv[1], sys.argv[2], sys.argv[3], *map(json.loads, sys.argv[4:]))
    try:
        save(request)
    except Refusal as refusal:
        with open(request.out + ".error", "w", encoding="utf-8", errors="replace") as file:
            file.write("\n".join(" ".join(text.split())[:900] for text in refusal.args))
        sys.exit(1)


if __name__ == "__main__":
    main()
