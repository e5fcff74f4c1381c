"""A PyTorch script as it is written for Swarm Learning. Each peer sees only two of the four classes."""

import os

import torch
from swarmlearning.pyt import SwarmCallback
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PEER = int(os.environ["PEER"])
CENTRES = torch.randn(4, 16, generator=torch.Generator().manual_seed(0))


def made_up(labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return (CENTRES[labels] + torch.randn(len(labels), 16)).to(DEVICE), labels.to(DEVICE)


torch.manual_seed(PEER)
x, y = made_up(PEER + torch.randint(2, (320,)))
model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)).to(DEVICE)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

swarm = SwarmCallback(syncFrequency=4, minPeers=os.environ["MIN_PEERS"], model=model)
swarm.on_train_begin()
for epoch in range(6):
    for batch in torch.randperm(len(y)).split(32):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
        optimizer.step()
        swarm.on_batch_end()
    swarm.on_epoch_end(epoch)
swarm.on_train_end()

x, y = made_up(torch.randint(4, (1000,)))
print(f"accuracy on all four classes: {(model(x).argmax(1) == y).float().mean():.3f}")
torch.save(model.state_dict(), os.path.join(os.environ["SCRATCH_DIR"], "model.pt"))
