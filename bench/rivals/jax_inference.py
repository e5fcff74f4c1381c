"""Scores the test data in batches, with JAX."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from rivals import jax_models
from rivals.task import INFERENCE_BATCHES, Outcome, Task, Variants, time_rounds


def run(task: Task, batch: int) -> Outcome:
    weights = jax_models.load_weights(task)
    images, labels = jax_models.load_examples(task)
    batches = [(images[at : at + batch], labels[at : at + batch]) for at in range(0, len(labels), batch)]
    scores = {}

    def score(weights: jax_models.Weights, images: jax.Array, labels: jax.Array) -> jax.Array:
        logits = jax_models.Network(task.model, weights).logits(images)
        return jnp.array(
            [jax_models.cross_entropies(logits, labels).sum(), (logits.argmax(1) == labels).sum()]
        )

    jitted = jax.jit(score)
    jax.block_until_ready(jitted(weights, *batches[0]))

    def evaluate(_: list[int]) -> None:
        sums = jax.device_get([jitted(weights, *batch) for batch in batches])
        scores["loss"], scores["accuracy"] = np.sum(sums, axis=0) / len(labels)

    return Outcome(time_rounds(task.cohorts, evaluate), jax_models.peak_bytes(task.device), scores)


def variants(task: Task) -> Variants:
    return {f"batches of {batch:,}": partial(run, batch=batch) for batch in INFERENCE_BATCHES[task.device]}
