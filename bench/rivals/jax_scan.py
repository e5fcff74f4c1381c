"""JAX: `jit` around `vmap` or `lax.map` over the clients, around `scan` over a client's steps."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rivals import jax_models
from rivals.clients import Chunk, Clients
from rivals.jax_models import Weights
from rivals.jax_sequences import TextNetwork
from rivals.task import Array, Outcome, Task, Variants, cores, time_rounds

Examples = tuple[jax.Array, jax.Array, Weights]  # with the frozen weights, which every client shares too
Batch = tuple[jax.Array, jax.Array, jax.Array]  # indices, their losses' weights, and a seed for dropout


def step(task: Task, patches: bool, examples: Examples, local: Weights, batch: Batch) -> Weights:
    (inputs, labels, frozen), (indices, loss_weights, seed) = examples, batch
    key = jax.random.key(seed) if task.random else None

    def loss(weights: Weights) -> jax.Array:
        if inputs.ndim == 2:
            logits = TextNetwork(weights | frozen, key).logits(task.model, inputs[indices])
        else:
            logits = jax_models.Network(task.model, weights, patches).logits(inputs[indices], key)
        return (jax_models.cross_entropies(logits, labels[indices]) * loss_weights).sum()

    return {name: local[name] - task.lr * gradient for name, gradient in jax.grad(loss)(local).items()}


def load_examples(task: Task) -> Examples:
    return *jax_models.load_examples(task), jax_models.load_weights(task, frozen=True)


def batches_of(chunk: Chunk, random: np.random.Generator) -> tuple[Array, Array, Array]:
    """Each is indexed by client, then step."""
    indices = chunk.indices.swapaxes(0, 1).astype(np.int32)
    return indices, chunk.loss_weights.swapaxes(0, 1), random.integers(0, 2**31, indices.shape[:2], np.int32)


def run_scanned(
    task: Task, chunk_size: int, side_by_side: bool, patches: bool, unroll: bool = False
) -> Outcome:
    clients, random = Clients(task), np.random.default_rng(0)
    examples, shared = load_examples(task), jax_models.load_weights(task)

    def add_chunk(total: Weights, start: Weights, data: Examples, batches: Batch, shares: Array) -> Weights:
        def train_client(epoch: Batch) -> Any:
            return jax.lax.scan(
                lambda local, batch: (step(task, patches, data, local, batch), None),
                start,
                epoch,
                unroll=unroll,
            )[0]

        trained = jax.vmap(train_client)(batches) if side_by_side else jax.lax.map(train_client, batches)
        return {name: total[name] + jnp.tensordot(shares, trained[name], 1) for name in total}

    # Every chunk is uploaded and every shape compiled first, so that no round pays for either.
    rounds = [
        [
            jax.device_put((batches_of(chunk, random), chunk.shares))
            for chunk in clients.chunks(cohort, chunk_size)
        ]
        for cohort in task.cohorts
    ]
    shapes = {batches[0].shape: (batches, shares) for chunks in rounds for batches, shares in chunks}
    jitted = jax.jit(add_chunk, donate_argnums=0)
    compiled = {
        shape: jitted.lower(shared, shared, examples, *chunk).compile() for shape, chunk in shapes.items()
    }
    zeros = jax.jit(partial(jax.tree.map, jnp.zeros_like)).lower(shared).compile()

    def run_round(chunks: list[tuple[Batch, jax.Array]]) -> None:
        total = zeros(shared)
        for batches, shares in chunks:
            total = compiled[batches[0].shape](total, shared, examples, batches, shares)
        shared.update(jax.block_until_ready(total))

    seconds = time_rounds(rounds, run_round)
    return Outcome(seconds, jax_models.peak_bytes(task.device), jax_models.as_pytorch(shared))


def run_stepped(task: Task, lane_count: int) -> Outcome:
    """Loops in Python: on a CPU, XLA's convolutions are ten times slower inside `scan`."""
    clients, random = Clients(task), np.random.default_rng(0)
    examples, shared = load_examples(task), jax_models.load_weights(task)

    def add_share(total: Weights, local: Weights, share: Array) -> Weights:
        return {name: total[name] + share * local[name] for name in total}

    first = next(clients.chunks(task.cohorts[0], 1))
    batch = tuple(array[0, 0] for array in batches_of(first, random))
    advance = jax.jit(partial(step, task, False), donate_argnums=1).lower(examples, shared, batch).compile()
    add = jax.jit(add_share, donate_argnums=0).lower(shared, shared, first.shares[0]).compile()
    zeros, copy = (
        jax.jit(partial(jax.tree.map, make)).lower(shared).compile() for make in (jnp.zeros_like, jnp.copy)
    )

    def train_clients(chunks: list[Chunk]) -> Any:
        total = zeros(shared)
        for client in chunks:
            local = copy(shared)
            for batch in zip(*(array[0] for array in batches_of(client, random)), strict=True):
                local = advance(examples, local, batch)
            total = jax.block_until_ready(add(total, local, client.shares[0]))
        return total

    def run_round(cohort: list[int]) -> None:
        chunks = list(clients.chunks(cohort, 1))
        total, *others = pool.map(train_clients, [chunks[lane::lane_count] for lane in range(lane_count)])
        for other in others:
            total = add(total, other, np.float32(1))
        shared.update(jax.block_until_ready(total))

    with ThreadPoolExecutor(lane_count) as pool:
        seconds = time_rounds(task.cohorts, run_round)
    return Outcome(seconds, jax_models.peak_bytes(task.device), jax_models.as_pytorch(shared))


def variants(task: Task) -> Variants:
    if task.device == "cpu":
        size = min(task.cohort_size, max(2, cores()))
        scanned = partial(run_scanned, chunk_size=size, patches=True)
        return {
            f"jit of a step, {size} clients at once in threads": partial(run_stepped, lane_count=size),
            f"vmap and scan, {size} clients at once, patches": partial(scanned, side_by_side=True),
            "lax.map and scan, patches": partial(scanned, side_by_side=False),
        }
    # Unrolled steps can go into a CUDA graph, but are slow to compile, so they are tried last.
    return {
        f"vmap and scan, {size} clients at once{', patches' * patches}{', unrolled' * unroll}": partial(
            run_scanned, chunk_size=size, side_by_side=True, patches=patches, unroll=unroll
        )
        for unroll in (False, True)
        for size in sorted({task.cohort_size, min(50, task.cohort_size)}, reverse=True)
        for patches in (False, True)
    }
