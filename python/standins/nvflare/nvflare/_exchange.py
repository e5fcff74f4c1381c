"""Turns a task into what an NVFlare script is handed, and the script's result into a reply."""

from __future__ import annotations

import importlib
import math
import re
import sys
from collections.abc import Mapping
from typing import Any

from covey import trees
from covey.connection import Request
from nvflare._dtypes import cast_like
from nvflare.apis.fl_constant import FLMetaKey
from nvflare.app_common.app_constant import AppConstants
from nvflare.app_opt.tf.utils import SPECIAL_KEY

# A layer's weight is named as NVFlare flattens it, or as Covey names the entries of a nested list.
_LAYER_WEIGHT = re.compile(rf"(?P<layer>.+)(?:{SPECIAL_KEY}|/)(?P<place>\d+)")

# The entries of the last update that are no arrays. As in NVFlare, they stay here and come back with a task.
_local_entries: dict[str, Any] = {}


def task_name(request: Request) -> str:
    return AppConstants.TASK_TRAIN if request.kind == "train" else AppConstants.TASK_VALIDATION


def current_round(request: Request) -> int:
    return max(request.round - 1, 0)


def guess_format(request: Request) -> str:
    """What a Client API script expects, going by the tensors' names and by what it has imported."""
    names = [info.name for info in request.tensors]
    uses_keras = "keras" in sys.modules or "tensorflow" in sys.modules
    if all(_LAYER_WEIGHT.fullmatch(name) and (uses_keras or SPECIAL_KEY in name) for name in names):
        return "keras_layers"
    return "torch" if "torch" in sys.modules else "numpy"


def read_params(request: Request, params_format: str) -> dict[str, Any]:
    params = request.read("torch" if params_format == "torch" else "numpy")
    if params_format != "keras_layers":
        return {**params, **_local_entries}
    return {layer: [params[name] for name in names] for layer, names in _layers(request).items()}


def send_update(
    request: Request,
    params_format: str,
    params: object,
    *,
    difference: bool,
    metrics: Mapping[str, Any] | None,
    meta: Mapping[str, Any],
) -> None:
    if not isinstance(params, Mapping):
        raise TypeError(f"{request} needs a dict of weights by name, but was sent {type(params).__name__}")
    flat = _flatten_layers(request, params) if params_format == "keras_layers" else dict(params)
    shared = {info.name for info in request.tensors}
    for name in [name for name, value in flat.items() if name not in shared and trees.is_local(name, value)]:
        _local_entries[name] = flat.pop(name)
    if difference:
        flat.update(_zeros_for_missing(request, flat, params_format))
    tensors = cast_like(request.tensors, flat)
    request.reply(tensors, examples=_count(meta), metrics=metrics, difference=difference)


def send_evaluation(request: Request, metrics: Mapping[str, Any] | None, meta: Mapping[str, Any]) -> None:
    if metrics is None:
        raise ValueError(f"{request} was sent no metrics; send some, or remove `evaluate` from the job")
    request.reply(examples=_count(meta), metrics=metrics)


def _layers(request: Request) -> dict[str, list[str]]:
    """The names of each layer's tensors, in the order of set_weights()."""
    places: dict[str, dict[int, str]] = {}
    for info in request.tensors:
        match = _LAYER_WEIGHT.fullmatch(info.name)
        if not match:
            raise ValueError(
                f"trainer.format keras_layers needs names like dense{SPECIAL_KEY}0, but the model has "
                f"'{info.name}'; have `init` return {{layer.name: layer.get_weights()}}, or use format numpy"
            )
        places.setdefault(match["layer"], {})[int(match["place"])] = info.name
    return {layer: [names[place] for place in sorted(names)] for layer, names in places.items()}


def _flatten_layers(request: Request, params: Mapping[str, Any]) -> dict[str, Any]:
    layers = _layers(request)
    flat = {}
    for layer, weights in params.items():
        names = layers.get(layer, [])
        for place, weight in enumerate(weights):
            flat[names[place] if place < len(names) else f"{layer}{SPECIAL_KEY}{place}"] = weight
    return flat


def _zeros_for_missing(request: Request, sent: Mapping[str, Any], params_format: str) -> dict[str, Any]:
    """NVFlare lets a difference leave out the tensors that did not change."""
    library = importlib.import_module("torch" if params_format == "torch" else "numpy")
    return {info.name: library.zeros(info.shape) for info in request.tensors if info.name not in sent}


def _count(meta: Mapping[str, Any]) -> int:
    stated = meta.get(FLMetaKey.NUM_STEPS_CURRENT_ROUND)
    steps = 1.0 if stated is None else float(stated)
    count = max(round(steps), 1) if math.isfinite(steps) else 1
    if count != steps:
        print(
            f"covey: {FLMetaKey.NUM_STEPS_CURRENT_ROUND} is {stated}, and counts as {count}", file=sys.stderr
        )
    return count
