"""Covey's stand-in for the client side of Flower. It is not Flower: docs/moving.md says what it covers."""

import importlib

from flwr import _uncovered

__getattr__ = _uncovered.guard_package()

# Imported only now, so that they are guarded. Scripts reach them as attributes: fl.client.NumPyClient.
importlib.import_module("flwr._server_side").install()
for _name in ("app", "client", "clientapp", "common", "server", "serverapp", "simulation"):
    importlib.import_module(f"flwr.{_name}")
