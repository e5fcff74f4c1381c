"""SCAFFOLD in JAX: a compiled step, with a client for each core. That is JAX's fastest form on a CPU."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rivals import jax_models
from rivals.clients import Clients
from rivals.jax_models import Weights
from rivals.jax_scan import Batch, Examples, batches_of, load_examples, step
from rivals.task import Outcome, Task, Variants, cores, time_rounds


def run(task: Task, lane_count: int) -> Outcome:
    clients, random = Clients(task), np.random.default_rng(0)
    population = len(np.unique(np.load(task.data)["client"]))
    examples, shared = load_examples(task), jax_models.load_weights(task)
    zeros, copy = (jax.jit(partial(jax.tree.map, make)) for make in (jnp.zeros_like, jnp.copy))
    control, controls = zeros(shared), dict[int, Weights]()

    @partial(jax.jit, donate_argnums=1)
    def advance(data: Examples, local: Weights, batch: Batch, own: Weights, common: Weights) -> Weights:
        moved = step(task, False, data, local, batch)
        return {name: moved[name] - task.lr * (common[name] - own[name]) for name in moved}

    @partial(jax.jit, donate_argnums=(0, 1, 2))
    def finish(
        total: Weights,
        changes: Weights,
        own: Weights,
        local: Weights,
        start: Weights,
        common: Weights,
        share: float,
        steps: int,
    ) -> Any:
        change = {name: (start[name] - local[name]) / (steps * task.lr) - common[name] for name in local}
        added = partial(jax.tree.map, jnp.add)
        return (
            {name: total[name] + share * local[name] for name in total},
            added(changes, change),
            added(own, change),
        )

    def train_clients(members: list[int], examples_in_all: int) -> tuple[Weights, Weights]:
        total, changes = zeros(shared), zeros(shared)
        for client in members:
            chunk, local, own = (
                next(clients.chunks([client], 1)),
                copy(shared),
                controls.pop(client, None) or zeros(shared),
            )
            for batch in zip(*(array[0] for array in batches_of(chunk, random)), strict=True):
                local = advance(examples, local, batch, own, control)
            share = len(clients.epoch(client)) / examples_in_all
            total, changes, controls[client] = jax.block_until_ready(
                finish(total, changes, own, local, shared, control, share, len(chunk.indices))
            )
        return total, changes

    def run_round(cohort: list[int]) -> None:
        train = partial(train_clients, examples_in_all=sum(len(clients.epoch(client)) for client in cohort))
        totals, changes = zip(
            *pool.map(train, [cohort[lane::lane_count] for lane in range(lane_count)]), strict=True
        )
        shared.update({name: sum(each[name] for each in totals) for name in shared})
        control.update(
            {name: control[name] + sum(each[name] for each in changes) / population for name in shared}
        )
        jax.block_until_ready((shared, control))

    train_clients(task.cohorts[0][:1], 1)  # So that no round pays for compiling.
    controls.clear()
    with ThreadPoolExecutor(lane_count) as pool:
        seconds = time_rounds(task.cohorts, run_round)
    return Outcome(seconds, jax_models.peak_bytes(task.device), jax_models.as_pytorch(shared))


def variants(task: Task) -> Variants:
    return {
        "jit of a step": partial(
            run, lane_count=min(cores(), task.cohort_size) if task.device == "cpu" else 1
        )
    }
