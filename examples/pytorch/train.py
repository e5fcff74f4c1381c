"""A small CNN in PyTorch. Covey shows this process only the GPU that it was given, if any."""

from __future__ import annotations

import torch
from torch import nn

import covey

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PATTERNS = torch.randn(10, 1, 16, 16, generator=torch.Generator().manual_seed(0))


def load(client: int, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Made-up images, of which each client has its own amount. Read the client's real files here."""
    random = torch.Generator().manual_seed(1 + 2 * client + (split == "train"))
    y = torch.randint(10, (128 + 32 * client,), generator=random)
    x = PATTERNS[y] + 2 * torch.randn(len(y), 1, 16, 16, generator=random)
    return x.to(DEVICE), y.to(DEVICE)


torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 16 * 16, 10)
).to(DEVICE)

for task in covey.tasks(model.state_dict()):
    model.load_state_dict(task.weights)
    model.train(task.kind == "train")
    torch.manual_seed(task.seed)
    x, y = load(task.index, task.kind)
    if task.kind == "train":
        # A new optimiser for each task, since the last one may have been another client's.
        optimizer = torch.optim.SGD(model.parameters(), lr=task.config["lr"])
        losses = []
        for batch in torch.randperm(len(y)).split(task.config["batch"]):
            loss = nn.functional.cross_entropy(model(x[batch]), y[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        task.reply(model.state_dict(), examples=len(y), metrics={"loss": torch.stack(losses).mean()})
    else:
        with torch.no_grad():
            logits = model(x)
        loss, accuracy = nn.functional.cross_entropy(logits, y), (logits.argmax(1) == y).float().mean()
        task.reply(examples=len(y), metrics={"loss": loss, "accuracy": accuracy})
