"""torch.func.vmap over the clients, which makes their layers grouped convolutions and batched products."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from rivals import torch_compiled, torch_setup
from rivals.clients import Clients
from rivals.cuda_graph import Capturable
from rivals.task import Outcome, Task, Variants, cores, time_rounds


def stack(weight: Tensor, count: int) -> Tensor:
    """Copies that each keep the weight's own layout."""
    copies = weight.new_empty_strided((count, *weight.shape), (weight.numel(), *weight.stride()))
    return copies.copy_(weight)


def weighted_sum(copies: Tensor, shares: Tensor) -> Tensor:
    """One product over the memory as it lies, whatever the layout."""
    flat = copies.as_strided((len(copies), copies[0].numel()), (copies.stride(0), 1))
    return (shares @ flat).as_strided(copies.shape[1:], copies.stride()[1:])


def contiguous_input(_: torch.nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return inputs[0].contiguous()


def run(
    task: Task,
    layout: torch.memory_format,
    chunk_size: int,
    wrap: Callable[[Capturable], Capturable] | None,
    options: torch_compiled.Options | None = None,
) -> Outcome:
    """With `options`, each step is compiled."""
    torch_setup.configure(cores())
    clients, examples = Clients(task), torch_setup.Examples(task, layout)
    model = torch_setup.load_model(task, layout)
    names = list(torch_setup.trained(model))
    # A batched product's gradient comes out transposed. Stored alike, the update reads both in order.
    shared = [weight.detach() for weight in torch_setup.trained(model).values()]
    shared = [weight.T.contiguous().T if weight.ndim == 2 else weight for weight in shared]
    for layer in model.modules():
        if isinstance(layer, torch.nn.GroupNorm):  # Under vmap it refuses channels-last input.
            layer.register_forward_pre_hook(contiguous_input)

    def logits_of(weights: dict[str, Tensor], images: Tensor) -> Tensor:
        logits: Tensor = torch.func.functional_call(model, weights, images)
        return logits

    def loss(local: dict[str, Tensor], images: Tensor, labels: Tensor, loss_weights: Tensor) -> Tensor:
        logits = torch.func.vmap(logits_of, randomness="different")(local, images)
        losses = torch_setup.loss(logits.flatten(0, 1), labels.flatten(0, 1), "none")
        return losses.view(loss_weights.numel(), -1).mean(1).dot(loss_weights.flatten())

    def eager_step(local: dict[str, Tensor], *batch: Tensor) -> None:
        # Clients share nothing, so plain autograd gives each its gradient, at less cost than vmap(grad).
        gradients = torch.autograd.grad(loss(local, *batch), list(local.values()))
        with torch.no_grad():
            torch._foreach_add_(list(local.values()), gradients, alpha=-task.lr)

    step = (
        eager_step
        if options is None
        else torch_compiled.compiled_descent(loss, task.lr, options, task.device)
    )

    def train_chunk(indices: Tensor, loss_weights: Tensor, shares: Tensor) -> list[Tensor]:
        local = {
            name: stack(weight, len(shares)).requires_grad_(options is None)
            for name, weight in zip(names, shared, strict=True)
        }
        for step_indices, step_weights in zip(indices, loss_weights, strict=True):
            step(local, *examples[step_indices], step_weights)
        return [weighted_sum(copies.detach(), shares) for copies in local.values()]

    train = wrap(train_chunk) if wrap else train_chunk
    total = [torch.zeros_like(weight) for weight in shared]

    # Uploaded beforehand, since an expert would do it while the GPU works.
    rounds = [
        [
            [
                torch_setup.upload(array, task.device)
                for array in (chunk.indices, chunk.loss_weights, chunk.shares)
            ]
            for chunk in clients.chunks(cohort, chunk_size)
        ]
        for cohort in task.cohorts
    ]
    if wrap or options is not None:  # So that no round pays for a capture, or for compiling.
        for chunk in {chunk[0].shape: chunk for chunks in rounds for chunk in chunks}.values():
            train(*chunk)
    torch_setup.wait_for(task.device)

    def run_round(chunks: list[list[Tensor]]) -> None:
        torch._foreach_zero_(total)
        for chunk in chunks:
            torch._foreach_add_(total, train(*chunk))
        torch._foreach_copy_(shared, total)
        torch_setup.wait_for(task.device)

    seconds = time_rounds(rounds, run_round)
    return Outcome(seconds, torch_setup.peak_bytes(task.device), torch_setup.named_arrays(model, shared))


def variants(task: Task, wrap: Callable[[Capturable], Capturable] | None = None) -> Variants:
    # A CPU wants chunks that stay in its caches. A GPU wants the whole cohort, unless much is padding.
    limits = {max(2, cores())} if task.device == "cpu" else {task.cohort_size, 50}
    return {
        f"{name}, {size} clients at once": partial(run, layout=layout, chunk_size=size, wrap=wrap)
        for name, layout in torch_setup.layouts_for(task).items()
        for size in sorted({min(limit, task.cohort_size) for limit in limits}, reverse=True)
    }
