"""Once a step has gone wrong, runs it again to find the place in the user's code."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from covey_export.places import Place, definition_of, is_models_own, module_name, place_of_frame
from covey_export.replay import Replay, place_of_node


def whole_model(model: Any) -> Place:
    return Place(module_name("", type(model).__name__), definition_of(type(model).forward))


class Results(TorchDispatchMode):
    """A checksum of each op's result, with the first place that gave it."""

    def __init__(self, place: Callable[[], Place]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.place = place
        self.places: dict[tuple[int, str], Place] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        tensor = result[0] if isinstance(result, (tuple, list)) and result else result
        has_values = isinstance(tensor, torch.Tensor) and tensor.numel() > 0 and "empty" not in op.__name__
        # Either side may have constants of its own, such as the graph's mask in evaluation.
        if has_values and tensor.is_floating_point() and tensor.min() != tensor.max():
            checksum = tensor.detach().double().nan_to_num(0, 0, 0).add(0.5).square().sum().item()
            self.places.setdefault((tensor.numel(), f"{checksum:.9e}"), self.place())
        return result


def first_difference(
    model: Any, replay: Replay, run_eager: Callable[[], Any], run_graph: Callable[[], Any]
) -> Place:
    """The first op whose result the other side never has."""
    eager = Results(lambda: place_of_frame(sys._getframe(), model))
    graph = Results(lambda: place_of_node(replay.node))
    with eager:
        run_eager()
    with graph:
        run_graph()
    unmatched = [
        [place for checksum, place in own.places.items() if checksum not in other.places]
        for own, other in ((eager, graph), (graph, eager))
    ]
    # After an op that only one side has, all differ, and that side has more.
    return next((place for place in max(unmatched, key=len) if place.module), whole_model(model))


def line_that_changes(model: Any, mark: Callable[[], Any], run: Callable[[], Any]) -> Place:
    """The first line after which `mark` gives something else."""
    start, last, found = mark(), [whole_model(model)], False

    def follow(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal found
        is_forward = frame.f_code.co_name == "forward"
        if found or not (is_forward or is_models_own(frame.f_code.co_filename)):
            return None
        found = mark() != start
        if not found:
            last[0] = place_of_frame(frame, model)
        return follow

    earlier = sys.gettrace()
    sys.settrace(follow)
    try:
        run()
    finally:
        sys.settrace(earlier)
    return last[0] if found else whole_model(model)
