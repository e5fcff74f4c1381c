"""The starting arrays of an app whose clients offer none: those that its ServerApp gives its strategy."""

from __future__ import annotations

import importlib
from typing import Any

from covey import seeding
from flwr._message import SERVER_NODE_ID, Context
from flwr._records import ArrayRecord, RecordDict
from flwr._server_side import ServerObject, StartingArrays
from flwr._strategy_search import server_modules


def server_arrays(client_module: str, run_config: dict[str, Any], seed: int) -> dict[str, Any]:
    """Empty if there are none."""
    context = Context(
        run_id=0, node_id=SERVER_NODE_ID, node_config={}, state=RecordDict(), run_config=dict(run_config)
    )
    seeding.seed_frameworks(seed)
    ServerObject.seeks_arrays = True
    try:
        for module in server_modules(client_module):
            for app in list(vars(importlib.import_module(module)).values()):
                if isinstance(app, ServerObject) and vars(app).get("main_function"):
                    app.main_function(ServerObject(), context)
                elif isinstance(app, ServerObject) and vars(app).get("server_fn"):
                    app.server_fn(context)  # type: ignore[misc]
    except StartingArrays as found:
        (arrays,) = found.args
        if not isinstance(arrays, ArrayRecord):
            from flwr.common import parameters_to_ndarrays

            arrays = ArrayRecord(parameters_to_ndarrays(arrays))
        return {name: array.held for name, array in arrays.items()}
    finally:
        ServerObject.seeks_arrays = False
    return {}
