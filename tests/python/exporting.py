"""Exports a model as the executable's script does, but in this process, as PyTorch is slow to start."""

import sys

from harness import ROOT

sys.path.insert(0, str(ROOT / "python"))
from covey_export.model import save_model
from covey_export.refusal import Refusal
from covey_export.user_function import Request


def exported_by_covey(made, path, shape, data=None):
    """Returns the cause of a refusal, or None."""
    try:
        save_model(
            made, Request("net.py", "build", str(path), "", "", 0, list(shape), 3, data or {}), "net.py:1"
        )
    except Refusal as refused:
        return refused.args[0]
    return None
