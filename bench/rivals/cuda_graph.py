"""Replays a function from CUDA graphs."""

from collections.abc import Callable

import torch
from torch import Tensor

# It must not wait for the GPU, and calling it twice must do no more than calling it once.
Capturable = Callable[..., list[Tensor]]

WARM_UP_CALLS = 2


class Graphed:
    """Captures a graph for each shape of the arguments. A result lasts until the next call."""

    def __init__(self, function: Capturable) -> None:
        self._function = function
        # cuBLAS keeps a workspace for each stream, so graphs that run at once are captured on their own.
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        # One graph's result is used before another is replayed, so they can all share their memory.
        self._pool = torch.cuda.graph_pool_handle()
        self._captures: dict[torch.Size, tuple[torch.cuda.CUDAGraph, list[Tensor], list[Tensor]]] = {}

    def _capture(self, inputs: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], list[Tensor]]:
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            for _ in range(WARM_UP_CALLS):
                self._function(*inputs)
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
            outputs = self._function(*inputs)
        return graph, inputs, outputs

    def __call__(self, *arguments: Tensor) -> list[Tensor]:
        """The first argument's shape must settle the others'."""
        shape = arguments[0].shape
        if shape not in self._captures:
            self._captures[shape] = self._capture([argument.clone() for argument in arguments])
        graph, inputs, outputs = self._captures[shape]
        for held, argument in zip(inputs, arguments, strict=True):
            held.copy_(argument)
        graph.replay()
        return outputs
