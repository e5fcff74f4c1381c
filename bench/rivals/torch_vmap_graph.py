"""The vmap rival, with all the steps of a chunk of clients in one CUDA graph."""

from rivals import torch_vmap
from rivals.cuda_graph import Graphed
from rivals.task import Task, Variants


def variants(task: Task) -> Variants:
    return torch_vmap.variants(task, wrap=Graphed)
