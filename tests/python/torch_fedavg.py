"""FedAvg in float64 PyTorch, one client after another: the reference for whole runs.

Run this file to write answers.npz again, for the tests that run without PyTorch:
    PYTHONPATH=bench python tests/python/torch_fedavg.py
"""

import copy

import numpy as np
import torch
import torch.nn.functional as F

import draws
import torch_models
from cases import ANSWERS, CASES, CLASSES, sketch


def inputs(split, job):
    return (torch.from_numpy(split["x"]).double() / 255 - job["data"]["mean"]) / job["data"]["std"]


def forward_with_covey_masks(model, x, key, step):
    site = 0
    for layer in model:
        if isinstance(layer, torch.nn.Dropout):
            keep = draws.dropout_mask(key, step, site, x.movedim(1, -1).shape, layer.p)
            x = x * torch.from_numpy(keep).movedim(-1, 1) / (1 - layer.p)
            site += 1
        else:
            x = layer(x)
    return x


def train_client(server, x, y, local, key):
    """Returns the client's model and the sum of its examples' losses."""
    model = copy.deepcopy(server)
    optimizer = torch.optim.SGD(
        model.parameters(),
        local["lr"],
        momentum=local.get("momentum", 0),
        weight_decay=local.get("weight_decay", 0),
    )
    shuffler, step, loss_sum = draws.Stream(draws.derive(key, "shuffle")), 0, 0
    for _ in range(local.get("epochs", 1)):
        order = shuffler.shuffled(range(len(y))) if local.get("shuffle", True) else list(range(len(y)))
        for batch in torch.tensor(order).split(local["batch"]):
            optimizer.zero_grad()
            loss = F.cross_entropy(forward_with_covey_masks(model, x[batch], key, step), y[batch])
            pairs = zip(model.parameters(), server.parameters(), strict=True)
            distance = sum((mine - theirs.detach()).square().sum() for mine, theirs in pairs)
            (loss + local.get("prox", 0) / 2 * distance).backward()
            optimizer.step()
            loss_sum += loss.item() * len(batch)
            step += 1
    return model, loss_sum


def run(case):
    """Returns each tensor's update, and the training loss of each round followed by the last test loss."""
    job, train, test = case.job(), case.split("train"), case.split("test")
    rule = job.get("server", {})
    start = {name: torch.from_numpy(tensor).double() for name, tensor in case.start().items()}
    server = torch_models.build(case.model, case.shape, job["data"].get("classes", CLASSES)).double()
    server.load_state_dict(start)
    optimizer = torch.optim.SGD(server.parameters(), rule.get("lr", 1), momentum=rule.get("momentum", 0))
    x, y, ids = inputs(train, job), torch.from_numpy(train["y"]).long(), np.unique(train["client"])

    losses = []
    for number in range(1, job["rounds"] + 1):
        models, sizes, loss_sum = [], [], 0
        for client in ids[draws.cohort(job["seed"], number, len(ids), job.get("cohort", len(ids)))]:
            own = torch.from_numpy(train["client"] == client)
            key = draws.seed_key(job["seed"], "client", number, str(client))
            model, loss = train_client(server, x[own], y[own], job["local"], key)
            models.append(model.state_dict())
            sizes.append(int(own.sum()))
            loss_sum += loss
        factors = [1] * len(sizes) if rule.get("weighting") == "uniform" else sizes
        for name, weight in server.named_parameters():
            mean = sum(factor * model[name] for factor, model in zip(factors, models, strict=True)) / sum(
                factors
            )
            weight.grad = weight.detach() - mean
        optimizer.step()
        losses.append(loss_sum / sum(sizes) / job["local"].get("epochs", 1))

    losses.append(
        F.cross_entropy(server.eval()(inputs(test, job)), torch.from_numpy(test["y"]).long()).item()
    )
    return {name: (tensor - start[name]).numpy() for name, tensor in server.state_dict().items()}, np.array(
        losses
    )


def answers():
    stored = {}
    for name, case in CASES.items():
        updates, stored[f"{name}/losses"] = run(case)
        stored.update({f"{name}/{tensor}": sketch(update) for tensor, update in updates.items()})
    return stored


if __name__ == "__main__":
    np.savez_compressed(ANSWERS, **answers())
