"""Finds what trainer.app names. Both stand-ins use this file."""

from __future__ import annotations

import importlib
import os


def load_app(app: str) -> object:
    module_name, _, path = app.partition(":")
    try:
        found: object = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise SystemExit(
            f"trainer.app: there is no module '{module_name}' in {os.getcwd()}; "
            "write MODULE:NAME, and set trainer.workdir to the folder from which MODULE is imported"
        ) from None
    for name in path.split("."):
        if not hasattr(found, name):
            raise SystemExit(f"trainer.app: the module '{module_name}' has no '{path}'; write MODULE:NAME")
        found = getattr(found, name)
    return found
