"""SwarmCallback's arguments, checked."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from swarmlearning._uncovered import not_covered

_MERGE_METHODS = {"mean": "mean", "coordmedian": "median", "geomedian": "geometric_median"}

# They name the run or the framework, feed a dashboard, or serve useAdaptiveSync. None changes the training.
_IDLE = frozenset(
    {
        "trainingContract",
        "mlPlatform",
        "model_name",
        "totalEpochs",
        "lossFunction",
        "lossFunctionArgs",
        "metricFunction",
        "metricFunctionArgs",
        "adsValData",
        "adsValBatchSize",
    }
)


def whole_number(name: str, value: Any, most: int = 2**31 - 1) -> int:
    try:
        number = int(value)
    except (TypeError, ValueError, OverflowError):
        number = 0
    if not 1 <= number <= most:
        raise ValueError(f"SwarmCallback: {name} must be a whole number from 1 to {most}, found {value!r}")
    return number


def wishes(min_peers: object, options: Mapping[str, Any]) -> dict[str, object]:
    """What the arguments ask of the swarm, in Covey's terms."""
    found: dict[str, object] = {"quorum": whole_number("minPeers", min_peers)}
    for name, value in options.items():
        if name in _IDLE or (name == "useAdaptiveSync" and not value):
            continue
        if name == "checkinModelOnTrainEnd" and str(value).lower() == "snapshot":
            continue
        if name == "nodeWeightage":
            found["weight"] = whole_number(name, value, 100)
        elif name == "mergeMethod" and str(value).lower() in _MERGE_METHODS:
            found["aggregate"] = _MERGE_METHODS[str(value).lower()]
        elif name == "mergeMethod":
            raise ValueError(f"SwarmCallback: {name} must be mean, coordmedian or geomedian, found {value!r}")
        else:
            shown = f"={value!r}" if isinstance(value, (str, int)) else ""
            raise NotImplementedError(not_covered(f"SwarmCallback's {name}{shown}"))
    return found
