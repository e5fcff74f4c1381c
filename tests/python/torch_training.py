"""A job run in plain PyTorch, one client after another: the reference for whole runs."""

import copy
import importlib
import inspect
import itertools
import math
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F

import draws


def transformed(x, data, key=None, step=0):
    """The batch as the model sees it. Without a key, as in evaluation."""
    if not x.is_floating_point():
        return x
    augment = data.get("augment", {})
    if augment or "center_crop" in data:
        size = augment.get("crop", data.get("center_crop", x.shape[2:]))
        pad, pictures = augment.get("pad", 0), []
        for row, image in enumerate(F.pad(x, [pad] * 4)):
            spare = [image.shape[1 + axis] - size[axis] for axis in (0, 1)]
            words = key and draws.philox(draws.derive(key, "dropout"), (row, step, 0, 1))
            random = words and ("crop" in augment or pad)
            top, left = (
                (words[axis] * (spare[axis] + 1) >> 32 if random else spare[axis] // 2) for axis in (0, 1)
            )
            picture = image[:, top : top + size[0], left : left + size[1]]
            pictures.append(picture.flip(2) if words and augment.get("flip") and words[2] >> 31 else picture)
        x = torch.stack(pictures)
    x = (x - data.get("mean", 0)) / data.get("std", 1)
    if data.get("standardize") == "image":
        deviation, mean = torch.std_mean(x, (1, 2, 3), correction=0, keepdim=True)
        x = (x - mean) / deviation.clamp(min=x[0].numel() ** -0.5)
    return x


def takes(function, arrays):
    names = inspect.signature(getattr(function, "forward", function)).parameters
    return {name: array for name, array in arrays.items() if name in names}


def forward(model, arrays):
    """x goes first, and the others by name. Labels never do."""
    named = {name: array for name, array in arrays.items() if name not in ("x", "y")}
    base = model.get_base_model() if hasattr(model, "get_base_model") else model
    return model(arrays["x"], **takes(base, named))


def forward_with_covey_draws(model, arrays, key, step):
    """Dropout counts through images channels-last, and through sequences, which say so, as they are."""
    sites, normal_sites = itertools.count(), itertools.count()
    channels = -1 if getattr(model, "drops_sequences", False) else 1

    def drop(values, p, training=True, inplace=False, shape=None, axis=channels):
        if not training or p == 0:
            return values
        keep = draws.dropout_mask(key, step, next(sites), shape or values.movedim(axis, -1).shape, p)
        return values * torch.from_numpy(keep).movedim(-1, axis) / (1 - p)

    def drop_channels(values, p, training=True, inplace=False):
        return drop(values, p, training, shape=(len(values), 1, 1, values.shape[1]))

    def attend(query, keys, value, attn_mask=None, dropout_p=0, is_causal=False, **options):
        # With the identity for values, PyTorch's own gives the probabilities.
        identity = torch.eye(keys.shape[-2], dtype=keys.dtype).expand(*keys.shape[:-1], -1)
        chances = plain_attention(query, keys, identity, attn_mask, 0, is_causal, **options)
        return drop(chances, dropout_p, axis=-1) @ value.repeat_interleave(
            query.shape[-3] // value.shape[-3], -3
        )

    def draw_like(values):
        return torch.from_numpy(draws.normal_draws(key, step, next(normal_sites), values.shape)).to(
            values.dtype
        )

    plain_attention = F.scaled_dot_product_attention
    with (
        mock.patch.multiple(F, dropout=drop, dropout2d=drop_channels, scaled_dot_product_attention=attend),
        mock.patch.object(torch, "randn_like", draw_like),
    ):
        return forward(model, arrays)


def loss_of(job, outputs, arrays):
    """The batch's mean loss, and what that weighs in a mean over batches."""
    loss, y = job.get("loss", "cross_entropy"), arrays.get("y")
    if ".py:" in loss:
        function = getattr(importlib.import_module("own_losses"), loss.partition(":")[2])
        return function(outputs, **takes(function, arrays)), len(arrays["x"])
    outputs = getattr(outputs, "logits", outputs)
    settings = loss if isinstance(loss, dict) else {"kind": loss}
    weights = torch.tensor(settings["weights"], dtype=outputs.dtype) if "weights" in settings else None
    if settings["kind"] == "cross_entropy":
        if y.dim() == 1:
            outputs = outputs.flatten(1)
        elif y.dim() == 2:
            outputs = outputs.movedim(-1, 1)
        ignored = settings.get("ignore", -100)
        counted = y[y != ignored].long()
        mean = F.cross_entropy(
            outputs, y.long(), weights, ignore_index=ignored, label_smoothing=settings.get("smoothing", 0)
        )
        return mean, len(counted) if weights is None else weights[counted].sum().item()
    y = y.to(outputs.dtype).view_as(outputs)
    if settings["kind"] == "mse":
        return F.mse_loss(outputs, y), len(y)
    if getattr(outputs, "is_probability", False):
        return F.binary_cross_entropy(outputs, y), len(y)
    return F.binary_cross_entropy_with_logits(
        outputs, y, pos_weight=None if weights is None else weights[1] / weights[0]
    ), len(y)


def rows_of(arrays, rows, data, key=None, step=0):
    chosen = {name: array[rows] for name, array in arrays.items()}
    return {**chosen, "x": transformed(chosen["x"], data, key, step)}


def rate_in_round(job, number):
    local = job["local"]
    schedule = local.get("schedule", {"kind": "constant"})
    warmup, final = schedule.get("warmup", 0), schedule.get("final", 0)
    if number <= warmup:
        return local["lr"] * number / warmup
    optimizer = torch.optim.SGD([torch.zeros(1)], local["lr"])
    schedulers, length = torch.optim.lr_scheduler, job["rounds"] - warmup
    scheduler = {
        "constant": lambda: schedulers.StepLR(optimizer, 1, 1),
        "cosine": lambda: schedulers.CosineAnnealingLR(optimizer, length, final * local["lr"]),
        "linear": lambda: schedulers.LinearLR(optimizer, 1, final, length),
        "exponential": lambda: schedulers.StepLR(optimizer, schedule.get("every", 1), schedule["decay"]),
    }[schedule["kind"]]()
    for _ in range(number - warmup - 1):
        optimizer.step()
        scheduler.step()
    return scheduler.get_last_lr()[0]


def local_optimizer(model, local, lr):
    decay, name = local.get("weight_decay", 0), local.get("optimizer", "sgd")
    if name == "sgd":
        return torch.optim.SGD(model.parameters(), lr, momentum=local.get("momentum", 0), weight_decay=decay)
    betas = (local.get("beta1", 0.9), local.get("beta2", 0.999))
    kind = torch.optim.Adam if name == "adam" else torch.optim.AdamW
    return kind(model.parameters(), lr, betas, local.get("eps", 1e-8), decay)


def batches(count, local, key, least):
    shuffler = draws.Stream(draws.derive(key, "shuffle"))
    for _ in range(local.get("steps") or local.get("epochs", 1)):
        order = shuffler.shuffled(range(count)) if local.get("shuffle", True) else list(range(count))
        yield from (batch for batch in torch.tensor(order).split(local["batch"]) if len(batch) >= least)


def least_batch(model, one_example):
    try:
        with torch.no_grad():
            forward(copy.deepcopy(model), one_example)
    except ValueError as error:
        assert "more than 1 value per channel" in str(error)
        return 2
    return 1


def train_client(server, arrays, job, number, key):
    """Returns the client's state, the sum of its losses, their weight, and its steps."""
    model, local = copy.deepcopy(server), job["local"]
    optimizer = local_optimizer(model, local, rate_in_round(job, number))
    least = least_batch(model, rows_of(arrays, [0], job["data"]))
    loss_sum = seen = steps = 0
    for step, batch in enumerate(
        itertools.islice(batches(len(arrays["x"]), local, key, least), local.get("steps"))
    ):
        optimizer.zero_grad()
        own = rows_of(arrays, batch, job["data"], key, step)
        loss, weight = loss_of(job, forward_with_covey_draws(model, own, key, step), own)
        loss.backward()
        for mine, theirs in zip(model.parameters(), server.parameters(), strict=True):
            if mine.grad is not None:
                mine.grad += local.get("prox", 0) * (mine - theirs).detach()
        torch.nn.utils.clip_grad_norm_(model.parameters(), local.get("clip", math.inf))
        optimizer.step()
        loss_sum += loss.item() * weight if weight else 0
        seen += weight
        steps += 1
    return model.state_dict(), loss_sum, seen, steps


def local_work(job, number, steps):
    """FedNova's `a`: how far a constant gradient of 1 takes a weight in so many steps, over the rate."""
    local, lr = job["local"], rate_in_round(job, number)
    weight = torch.zeros((), dtype=torch.float64)
    optimizer = torch.optim.SGD([weight], lr, momentum=local.get("momentum", 0))
    for _ in range(steps):
        weight.grad = 1 + local.get("prox", 0) * weight
        optimizer.step()
    return -weight.item() / lr


def update_scales(job, number, steps, factors):
    if job.get("algorithm") != "fednova":
        return [1] * len(steps)
    works = [local_work(job, number, count) for count in steps]
    usual = np.average(steps if job["local"].get("prox") else works, weights=factors)
    return [usual / work if work else 0 for work in works]


def combine(server, optimizer, states, factors, scales):
    parameters = dict(server.named_parameters(remove_duplicate=False))
    for name, tensor in server.state_dict().items():
        moves = (
            factor * (scale if name in parameters else 1) * (state[name].double() - tensor.double())
            for factor, scale, state in zip(factors, scales, states, strict=True)
        )
        direction = sum(moves) / sum(factors)
        if name in parameters:
            parameters[name].grad = -direction.to(tensor.dtype)
        elif direction.any():
            moved = tensor + direction
            tensor.copy_(moved if tensor.is_floating_point() else moved.round())
    optimizer.step()


def federate(model, job, train, test, dtype=torch.float64, takes_indices=False):
    """Returns the last state dict, and the training loss of each round followed by the last test loss."""

    def inputs(split):
        arrays = {name: torch.from_numpy(array) for name, array in split.items() if name != "client"}
        x = arrays.pop("x")
        others = {
            name: array.to(dtype) if array.is_floating_point() else array.long()
            for name, array in arrays.items()
        }
        return {
            "x": x.long() if takes_indices else x.to(dtype) / (255 if x.dtype == torch.uint8 else 1),
            **others,
        }

    server, rule = copy.deepcopy(model).to(dtype), job.get("server", {})
    optimizer = torch.optim.SGD(server.parameters(), rule.get("lr", 1), momentum=rule.get("momentum", 0))
    arrays, ids = inputs(train), np.unique(train["client"])
    losses = []
    for number in range(1, job["rounds"] + 1):
        results, factors = [], []
        for client in ids[draws.cohort(job["seed"], number, len(ids), job.get("cohort", len(ids)))]:
            own = torch.from_numpy(train["client"] == client)
            key = draws.seed_key(job["seed"], "client", number, str(client))
            results.append(
                train_client(server, {name: array[own] for name, array in arrays.items()}, job, number, key)
            )
            factors.append(1 if rule.get("weighting") == "uniform" else int(own.sum()))
        states, loss_sums, counts, steps = zip(*results, strict=True)
        combine(server, optimizer, states, factors, update_scales(job, number, steps, factors))
        losses.append(sum(loss_sums) / sum(counts))
    rows, test_loss = torch.arange(len(test["x"])), 0
    # A user's loss may mix the examples of a batch.
    for batch in rows.split(job["local"]["batch"]) if ".py:" in job.get("loss", "") else [rows]:
        scored = rows_of(inputs(test), batch, job["data"])
        test_loss += loss_of(job, forward(server.eval(), scored), scored)[0].item() * len(batch) / len(rows)
    losses.append(test_loss)
    return {name: tensor.numpy() for name, tensor in server.state_dict().items()}, np.array(losses)


def solve(trial, model):
    """Fills in the trial's answers."""
    trial.start = {name: tensor.numpy().copy() for name, tensor in model.state_dict().items()}
    takes_indices = trial.train["x"].dtype == np.uint8
    trial.expected, trial.losses = federate(
        model, trial.job, trial.train, trial.test, takes_indices=takes_indices
    )
    return trial


def export(model, trial, path, batch=2, **options):
    x = torch.from_numpy(trial.train["x"][:batch])
    example = x.long() if x.dtype == torch.uint8 else transformed(x, trial.job["data"])
    named = {
        name: torch.from_numpy(array[:batch]) for name, array in trial.train.items() if name not in ("x", "y")
    }
    program = torch.export.export(
        copy.deepcopy(model), (example.contiguous(),), takes(model, named), **options
    )
    torch.export.save(program, path)
    return path
