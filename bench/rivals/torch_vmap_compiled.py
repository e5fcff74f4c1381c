"""The vmap rival with each step compiled. On a GPU, all the steps of a chunk are in a CUDA graph too."""

from functools import partial

from rivals import torch_compiled, torch_vmap
from rivals.cuda_graph import Graphed
from rivals.task import Task, Variants


def variants(task: Task) -> Variants:
    eager = torch_vmap.variants(task, wrap=Graphed if task.device == "cuda" else None)
    return {
        name + suffix: partial(run, options=options)
        for suffix, options in torch_compiled.choices(task.device).items()
        for name, run in eager.items()
    }
