from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

SPECIAL_KEY = "_nvf_"


def flat_layer_weights_dict(data: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    return {
        f"{layer}{SPECIAL_KEY}{place}": weight
        for layer, weights in data.items()
        for place, weight in enumerate(weights)
    }


def unflat_layer_weights_dict(data: Mapping[str, Any]) -> dict[str, list[Any]]:
    layers: dict[str, list[Any]] = {}
    for name, weight in data.items():
        layer, separator, _ = name.rpartition(SPECIAL_KEY)
        if separator:
            layers.setdefault(layer, []).append(weight)
    return layers
