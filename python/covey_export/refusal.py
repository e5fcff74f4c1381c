"""The one way to fail: a cause and a next step."""

from __future__ import annotations

import contextlib
import json
import sys
import textwrap
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

from covey_export.places import place_of


class Refusal(Exception):
    """Its two arguments are a cause and a next step."""


class Untraceable(Refusal):
    """The user's code may be sound, and no graph computes what it does."""


def refuse(cause: str, hint: str) -> NoReturn:
    raise Refusal(cause, hint)


def refuse_trace(cause: str, hint: str) -> NoReturn:
    raise Untraceable(cause, hint)


def as_reply(refusal: Refusal, origin: str) -> str:
    """For a worker to send in place of its answer."""
    cause, hint = (" ".join(text.split())[:900] for text in refusal.args)
    return json.dumps(
        {"refusal": [f"{origin}: {cause}", hint], "is_untraceable": isinstance(refusal, Untraceable)}
    )


def describe(error: BaseException, fallback: str, model: Any = None) -> str:
    """Where it arose, and its first line. `fallback` is the place if none of the user's code was running."""
    place = place_of(traceback.walk_tb(error.__traceback__), model)
    text = textwrap.shorten(str(error).strip().partition("\n")[0], 280, placeholder=" ...")
    if isinstance(error, SyntaxError) and error.filename:
        place, text = place._replace(line=f"{error.filename}:{error.lineno}"), error.msg
    place = place._replace(line=place.line or fallback)
    return f"{'in' if place.module else 'at'} {place}: {type(error).__name__}: {text}"


@contextlib.contextmanager
def explained(
    what: str, hint: str, fallback: str, model: Any = None, kind: type[Refusal] = Refusal
) -> Iterator[None]:
    """Turns any failure into a refusal."""
    try:
        yield
    except Refusal:
        raise
    except ModuleNotFoundError as error:
        line = place_of(traceback.walk_tb(error.__traceback__)).line
        refuse(
            f"{sys.executable} has no module '{error.name}'" + (f", which {line} needs" if line else ""),
            "activate the environment that has it, or set COVEY_PYTHON to that environment's python",
        )
    except SystemExit as error:
        refuse(
            f"it ends Python {describe(error, fallback)}",
            'put what only a script should do under `if __name__ == "__main__":`',
        )
    except Exception as error:
        raise kind(f"{what} {describe(error, fallback, model)}", hint) from error
