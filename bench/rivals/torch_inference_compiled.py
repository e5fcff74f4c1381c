"""PyTorch inference with the model compiled."""

from functools import partial

from rivals import torch_compiled, torch_inference
from rivals.task import Task, Variants


def variants(task: Task) -> Variants:
    # Freezing packs the weights beforehand. That is generous, since a real run's change with each round.
    return {
        name + suffix: partial(run, options={**options, "freezing": True})
        for suffix, options in torch_compiled.choices(task.device).items()
        for name, run in torch_inference.variants(task).items()
    }
