"""A SwarmCallback script with real PyTorch, against the same training and averaging in one process."""

import torch

from federations import NAMES
from harness import model_bytes, relative_error, weights
from manual import WITH_THIS_PYTHON, block, like_checkout, run_in_bash
from swarms import run_example


def merged_by_hand():
    """The example's three peers, each from a generator of its own."""
    centres = torch.randn(4, 16, generator=torch.Generator().manual_seed(0))
    peers = []
    for peer in range(3):
        torch.manual_seed(peer)
        y = peer + torch.randint(2, (320,))
        x = centres[y] + torch.randn(320, 16)
        model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 4))
        peers.append((model, x, y, [batch for _ in range(6) for batch in torch.randperm(320).split(32)]))
    merged = peers[0][0].state_dict()
    for first in range(0, 60, 4):
        start = {name: tensor.clone() for name, tensor in merged.items()}
        for model, x, y, batches in peers:
            model.load_state_dict(start)
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for batch in batches[first : first + 4]:
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
                optimizer.step()
        merged = {name: sum(peer[0].state_dict()[name] for peer in peers) / 3 for name in start}
    return merged


def test_the_example_gives_the_model_of_averaging_by_hand(swarm):
    run_example(swarm, "train_pytorch.py")
    expected = merged_by_hand()
    for name in NAMES:
        saved = torch.load(swarm.out(name) / "clients" / name / "state/model.pt")
        for key, tensor in weights(swarm.out(name)).items():
            assert (saved[key].numpy() == tensor).all()
            assert relative_error(tensor, expected[key].numpy()) < 1e-5


def test_the_manuals_commands_for_the_example(swarm):
    output = run_in_bash(
        block("docs/swarm.md", "swarm-callback"), like_checkout(swarm.folder), WITH_THIS_PYTHON
    )
    assert "GPU used: no" in output
    assert len({model_bytes(folder) for name in NAMES for folder in swarm.folder.glob(f"runs/*/{name}")}) == 1
