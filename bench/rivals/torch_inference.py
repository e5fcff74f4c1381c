"""Scores the test data in batches, with PyTorch."""

from functools import partial

import numpy as np
import torch

from rivals import torch_compiled, torch_setup
from rivals.task import INFERENCE_BATCHES, Outcome, Task, Variants, cores, time_rounds


def run(
    task: Task, layout: torch.memory_format, batch: int, options: torch_compiled.Options | None = None
) -> Outcome:
    """With `options`, the model is compiled."""
    torch_setup.configure(cores())
    model = torch_setup.load_model(task, layout).eval()
    examples = torch_setup.Examples(task, layout)
    count = len(examples.inputs)
    batches = torch.split(examples.inputs, batch)
    scores = {}

    def logits_of(images: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = model(images / 255)
        return logits

    forward = logits_of if options is None else torch_compiled.compiled(logits_of, options)
    with torch.inference_mode():  # So that no evaluation pays for compiling.
        for images in {len(images): images for images in batches}.values():
            forward(images)
    torch_setup.wait_for(task.device)

    @torch.inference_mode()
    def evaluate(_: list[int]) -> None:
        logits = torch.cat([forward(images) for images in batches])
        labels = examples.labels[:count]
        scores["loss"] = np.array(torch.nn.functional.cross_entropy(logits, labels).item())
        scores["accuracy"] = np.array((logits.argmax(1) == labels).sum().item() / count)

    return Outcome(time_rounds(task.cohorts, evaluate), torch_setup.peak_bytes(task.device), scores)


def variants(task: Task) -> Variants:
    return {
        f"{name}, batches of {batch:,}": partial(run, layout=layout, batch=batch)
        for name, layout in torch_setup.LAYOUTS.items()
        for batch in INFERENCE_BATCHES[task.device]
    }
