"""Saves starting weights as an .npz file."""

from __future__ import annotations

from typing import Any

from covey_export.refusal import refuse


def save_weights(made: Any, out: str) -> None:
    import numpy

    state = made.state_dict() if hasattr(made, "state_dict") else made
    if not isinstance(state, dict):
        refuse(
            f"it returned {type(made).__name__}, not weights", "return a model, or a dict of arrays by name"
        )

    def as_array(value: Any) -> Any:
        if hasattr(value, "detach"):
            value = value.detach().cpu()
            value = value.float() if value.is_floating_point() else value
        return numpy.asarray(value)

    arrays: dict[str, Any] = {name: as_array(value) for name, value in state.items()}
    numpy.savez(out, **arrays)
