"""The algorithms whose clients keep state, in float64 PyTorch and as their papers have them."""

import copy
import fnmatch

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import draws
from torch_training import batches, local_optimizer, rate_in_round

NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm)


def logits_of(model, x):
    return getattr(output := model(x), "logits", output)


def plain_loss(model, x, y):
    return F.cross_entropy(logits_of(model, x), y)


def squared_distance(model, anchor):
    return sum((weights - anchor[name]).square().sum() for name, weights in model.named_parameters())


def weights_of(model):
    return {name: weights.detach().clone() for name, weights in model.named_parameters()}


class FedAvg:
    """With any `personal` layers. `own[client]` is the state dict that scores that client."""

    def __init__(self, model, trial):
        self.model, self.job, self.local = copy.deepcopy(model).double(), trial.job, trial.job["local"]
        self.data, self.ids = trial.train, np.unique(trial.train["client"])
        self.start, self.kept = copy.deepcopy(self.model), {}
        patterns = self.job.get("personal", [])
        self.personal = {
            name for name in model.state_dict() if any(fnmatch.fnmatch(name, each) for each in patterns)
        }
        for path, module in model.named_modules():
            if "norms" in patterns and isinstance(module, NORMS):
                self.personal |= {f"{path}.{name}" for name in module.state_dict()}
        self.shared = [name for name, _ in model.named_parameters() if name not in self.personal]

    def zeros(self):
        return {name: torch.zeros_like(self.model.get_parameter(name)) for name in self.shared}

    def examples(self, client):
        rows = self.data["client"] == client
        return torch.from_numpy(self.data["x"][rows]).double(), torch.from_numpy(self.data["y"][rows]).long()

    def descend(self, model, client, loss=plain_loss, key=None, local=None):
        """Returns the number of steps."""
        (x, y), local, anchor = self.examples(client), local or self.local, weights_of(model)
        key = key or draws.seed_key(self.job["seed"], "client", self.round, str(client))
        optimizer, steps = local_optimizer(model, local, self.lr), 0
        for rows in batches(len(x), local, key, 1):
            optimizer.zero_grad()
            (
                loss(model, x[rows], y[rows]) + local.get("prox", 0) / 2 * squared_distance(model, anchor)
            ).backward()
            optimizer.step()
            steps += 1
        return steps

    def with_own_layers(self, client):
        model = copy.deepcopy(self.model)
        model.load_state_dict(self.kept.get(client, {}), strict=False)
        return model

    def own(self, client):
        return self.with_own_layers(client)

    def train(self, model, client):
        self.descend(model, client)

    def weight_of(self, client):
        return (
            1
            if self.job.get("server", {}).get("weighting") == "uniform"
            else (self.data["client"] == client).sum()
        )

    def combine(self, updates):
        total = sum(map(self.weight_of, updates))
        return {
            name: sum(self.weight_of(client) * update[name] for client, update in updates.items()) / total
            for name in next(iter(updates.values()))
        }

    def run(self):
        for number in range(1, self.job["rounds"] + 1):
            self.round = number
            self.lr, before, updates = rate_in_round(self.job, self.round), self.model.state_dict(), {}
            for client in self.ids[
                draws.cohort(
                    self.job["seed"], self.round, len(self.ids), self.job.get("cohort", len(self.ids))
                )
            ]:
                model = self.with_own_layers(client)
                self.train(model, client)
                after = model.state_dict()
                self.kept[client] = {name: after[name] for name in self.personal}
                updates[client] = {
                    name: (after[name] - before[name]).double() for name in after if name not in self.personal
                }
            for name, move in self.combine(updates).items():
                moved = before[name] + move
                before[name].copy_(moved if before[name].is_floating_point() else moved.round())
        return self


class Scaffold(FedAvg):
    """A client's control is the mean of its gradients, each weighed by how far it has moved the weights."""

    def __init__(self, model, trial):
        super().__init__(model, trial)
        self.controls, self.control = {client: self.zeros() for client in self.ids}, self.zeros()

    def train(self, model, client):
        def corrected(model, x, y):
            return plain_loss(model, x, y) + sum(
                (model.get_parameter(name) * (self.control[name] - own[name])).sum() for name in self.shared
            )

        own, momentum = self.controls[client], self.local.get("momentum", 0)
        steps = self.descend(model, client, corrected)
        distance = self.lr * sum(momentum**age for step in range(steps) for age in range(step + 1))
        after, before = weights_of(model), weights_of(self.model)
        self.controls[client] = {
            name: own[name] - self.control[name] + (before[name] - after[name]) / distance for name in own
        }

    def combine(self, updates):
        self.control = {
            name: sum(own[name] for own in self.controls.values()) / len(self.ids) for name in self.shared
        }
        return super().combine(updates)


class FedDyn(FedAvg):
    """With the linear term of the paper, which is minus alpha times the sum of a client's updates."""

    def __init__(self, model, trial):
        super().__init__(model, trial)
        self.alpha, self.linear = (
            self.job["algorithm"]["alpha"],
            {client: self.zeros() for client in self.ids},
        )

    def weight_of(self, client):
        return 1

    def train(self, model, client):
        def regularised(model, x, y):
            inner = sum((model.get_parameter(name) * linear[name]).sum() for name in linear)
            return plain_loss(model, x, y) - inner + self.alpha / 2 * squared_distance(model, start)

        linear, start = self.linear[client], weights_of(model)
        self.descend(model, client, regularised)
        for name, after in weights_of(model).items():
            linear[name] -= self.alpha * (after - start[name])

    def combine(self, updates):
        mean = super().combine(updates)
        for name in self.shared:
            mean[name] -= sum(linear[name] for linear in self.linear.values()) / len(self.ids) / self.alpha
        return mean


class Ditto(FedAvg):
    def __init__(self, model, trial):
        super().__init__(model, trial)
        self.models = {client: copy.deepcopy(self.model) for client in self.ids}

    def train(self, model, client):
        start, pull = weights_of(model), self.job["algorithm"]["pull"]
        self.descend(
            self.models[client],
            client,
            lambda own, x, y: plain_loss(own, x, y) + pull / 2 * squared_distance(own, start),
            local={**self.local, "prox": 0},
        )
        self.descend(model, client)

    def own(self, client):
        return self.models[client]


class Krum(FedAvg):
    def combine(self, updates):
        rule = self.job["server"]
        rows = torch.stack(
            [
                torch.cat([each.flatten() for name, each in update.items() if "num_batches" not in name])
                for update in updates.values()
            ]
        )
        distances = (rows[:, None] - rows).square().sum(-1).sort().values
        order = distances[:, 1 : len(rows) - rule["faulty"] - 1].sum(1).argsort()
        clients = np.array(list(updates))[
            order[: 1 if rule["aggregate"] == "krum" else len(rows) - rule["faulty"]].numpy()
        ]
        return super().combine({client: updates[client] for client in clients})


class Moon(FedAvg):
    def __init__(self, model, trial):
        super().__init__(model, trial)
        self.previous = dict.fromkeys(self.ids, self.start)

    def train(self, model, client):
        def contrastive(model, x, y):
            own = model(x)
            with torch.no_grad():
                others = [other(x).features for other in (self.model, self.previous[client])]
            similarities = torch.stack([F.cosine_similarity(own.features, each) for each in others], 1)
            return F.cross_entropy(own.logits, y) + 2 * F.cross_entropy(
                similarities / 0.5, torch.zeros_like(y)
            )

        self.descend(model, client, contrastive)
        self.previous[client] = model


class FedLC(FedAvg):
    def train(self, model, client):
        counts = torch.bincount(self.examples(client)[1], minlength=self.job["data"]["classes"]).double()
        self.descend(
            model,
            client,
            lambda model, x, y: F.cross_entropy(logits_of(model, x) - counts.clamp(min=1e-8) ** -0.25, y),
        )


class PFedMe(FedAvg):
    def __init__(self, model, trial):
        super().__init__(model, trial)
        self.models = dict.fromkeys(self.ids, self.start)

    def train(self, model, client):
        self.descend(model, client, local={**self.local, "prox": 3})
        self.models[client] = model

    def combine(self, updates):
        return {name: 0.25 * 3 * move for name, move in super().combine(updates).items()}

    def own(self, client):
        return self.models[client]
