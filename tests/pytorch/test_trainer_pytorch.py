"""A user's own PyTorch script, through the Python client."""

import runpy

import pytest
import torch
from safetensors.torch import load_file

from client_scripts import kept, run_example, run_script
from harness import metrics

NET = """
import torch
from torch import nn

torch.set_num_threads(1)

def build():
    layers = nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 3)
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)

def train(model, client):
    random = torch.Generator().manual_seed(client)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(client + 1):
        x, y = torch.randn(8, 2, 4, 4, generator=random), torch.randint(3, (8,), generator=random)
        loss = nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss
"""


def federate(net, clients, rounds, server_lr):
    """FedAvg in one process. Returns the weights, and the last round's loss."""
    model = net["build"]()
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    shares = [(client + 1) / sum(range(clients + 1)) for client in range(clients)]
    for _ in range(rounds):
        step, loss = dict.fromkeys(state, 0), 0
        for client, share in enumerate(shares):
            model.load_state_dict(state)
            loss += share * net["train"](model, client).item()
            for name, tensor in model.state_dict().items():
                step[name] += share * (tensor.double() - state[name])
        for name, tensor in state.items():
            moved = tensor + step[name] * (server_lr if name in dict(model.named_parameters()) else 1)
            tensor.copy_(moved if tensor.is_floating_point() else moved.round())
    return state, loss


def test_a_run_from_an_init_function_matches_fedavg_in_one_process(tmp_path):
    (tmp_path / "net.py").write_text(NET)
    run_script(
        tmp_path,
        """
        import net

        model = net.build()
        for task in covey.tasks(model.state_dict()):
            assert task.weights._metadata == model.state_dict()._metadata
            model.load_state_dict(task.weights)
            loss = net.train(model, task.index)
            task.reply(model.state_dict(keep_vars=True), examples=task.index + 1, metrics={"loss": loss})
        """,
        init="net.py:build",
        seed=11,
        clients=3,
        rounds=3,
        server={"lr": 0.5},
    )
    torch.manual_seed(11)
    expected, loss = federate(runpy.run_path(tmp_path / "net.py"), clients=3, rounds=3, server_lr=0.5)
    found = load_file(tmp_path / "run/model.safetensors")
    torch.testing.assert_close(found, expected, check_stride=False)
    assert found["1.num_batches_tracked"] == 6
    assert metrics(tmp_path / "run")[-1]["train"]["loss"] == pytest.approx(loss, rel=1e-5)


def test_every_type_and_layout_is_averaged_exactly_and_the_rest_refused(tmp_path):
    """Client 0 sends the grid, and client 1, with three times the examples, the grid plus 4."""
    run_script(
        tmp_path,
        """
        import torch
        from covey.arrays import DTYPES

        def model(shift):
            grid = torch.arange(6.0).reshape(2, 3) + shift
            return {
                **{name: grid.to(getattr(torch, name)) for name in DTYPES if name != "bool"},
                "columns": grid.T.contiguous().T,
                "slice": torch.cat([-grid, grid])[2:],
                "negated view": torch._neg_view(-grid),
                "parameter": torch.nn.Parameter(grid),
                "bool": torch.tensor([True, False, shift > 0]),
                "counter": torch.tensor(shift),
                "expanded": torch.tensor(shift).bfloat16().expand(2),
                "empty": torch.zeros(0, 3),
            }

        refused = {
            "sparse": torch.eye(2).to_sparse(),
            "meta": torch.zeros(2, device="meta"),
            "complex": torch.zeros(2, dtype=torch.complex64),
            "lazy": torch.nn.UninitializedParameter(),
        }
        for task in covey.tasks(model(8)):
            if task.kind == "train":
                errors = {name: error_of(task.reply, {name: tensor}) for name, tensor in refused.items()}
            else:
                torch.save(task.weights, "seen.pt")
                keep(errors)
            task.reply(model(4 * task.index), examples=torch.tensor(1 + 2 * task.index))
        """,
    )
    saved = load_file(tmp_path / "run/model.safetensors")
    grid = torch.arange(3.0, 9).reshape(2, 3)
    expected = {
        **{name: grid.to(getattr(torch, name)) for name in saved if "int" in name or "float" in name},
        **dict.fromkeys(["columns", "slice", "negated view", "parameter"], grid),
        "bool": torch.tensor([True, False, True]),
        "counter": torch.tensor(3),
        "expanded": torch.tensor([3, 3], dtype=torch.bfloat16),
        "empty": torch.zeros(0, 3),
    }
    assert len(expected) == 20
    for found in (saved, torch.load(tmp_path / "seen.pt")):
        torch.testing.assert_close(found, expected, rtol=0, atol=0)
    errors = kept(tmp_path)
    assert len(errors) == 4
    for name, error in errors.items():
        assert error.startswith(f"TypeError: tensor '{name}' ")


def test_the_example_learns(tmp_path):
    assert run_example("pytorch", tmp_path / "run")["accuracy"] > 0.9


def test_a_module_with_extra_state_and_a_causal_mask_trains(tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self):\n"
        "        super().__init__(2, 2)\n"
        "        torch.nn.init.zeros_(self.bias)\n"
        "        self.register_buffer('mask', torch.full((2, 2), -torch.inf).triu(1).half())\n"
        "    def get_extra_state(self): return {'scale': 0.5, 'names': ['a'], 'type': torch.half}\n"
        "    def set_extra_state(self, state): assert state == self.get_extra_state()\n"
    )
    script = """
        import net
        model = net.Net()
        for task in covey.tasks(model.state_dict()):
            model.load_state_dict(task.weights)
            model.bias.data += 1
            task.reply(model.state_dict())
    """
    run_script(tmp_path, script, init="net.py:Net", rounds=2)
    found = load_file(tmp_path / "run/model.safetensors")
    assert (found["bias"].tolist(), found["mask"].tolist()) == ([2, 2], [[0, -torch.inf], [0, 0]])
