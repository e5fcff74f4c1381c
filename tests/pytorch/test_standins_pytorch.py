"""PyTorch scripts written for NVFlare and for Flower give what the same training in one process gives."""

import runpy

import pytest
import torch
from standin_scripts import run_standin

from harness import relative_error, weights

NET = """
import torch

def build():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.BatchNorm1d(4))

def train(state, client):
    model = build()
    model.load_state_dict(state)
    x = torch.randn(6, 3, generator=torch.Generator().manual_seed(client))
    (model(x)[:, :3] - x).square().mean().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    return model.state_dict()
"""

CLIENT_API = """
import net
import nvflare.client as flare

flare.init()
while flare.is_running():
    flare.send(flare.FLModel(params=net.train(flare.receive().params, int(flare.get_site_name()[-1]) - 1)))
"""

EXECUTOR = """
import net
import torch
from nvflare.apis.dxo import from_shareable
from nvflare.apis.executor import Executor
from nvflare.app_common.abstract.model import make_model_learnable, model_learnable_to_dxo
from nvflare.app_opt.pt.model_persistence_format_manager import PTModelPersistenceFormatManager

class Trainer(Executor):
    def execute(self, task_name, shareable, fl_ctx, abort_signal):
        state = {name: torch.as_tensor(array) for name, array in from_shareable(shareable).data.items()}
        manager = PTModelPersistenceFormatManager(state)
        manager.update(make_model_learnable(net.train(state, int(fl_ctx.get_identity_name()[-1]) - 1), {}))
        return model_learnable_to_dxo(manager.to_model_learnable(None)).to_shareable()
"""

FLOWER = """
import net
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

app = ClientApp()

@app.train()
def train(message, context):
    state = net.train(message.content["arrays"].to_torch_state_dict(), context.node_config["partition-id"])
    content = {"arrays": ArrayRecord(state), "metrics": MetricRecord({"num-examples": 6})}
    return Message(RecordDict(content), reply_to=message)
"""


@pytest.mark.parametrize(
    ("api", "source", "trainer"),
    [
        pytest.param("nvflare", CLIENT_API, {}, id="client-api"),
        pytest.param("nvflare", EXECUTOR, {"app": "script:Trainer"}, id="executor"),
        pytest.param("flower", FLOWER, {"app": "script:app"}, id="flower"),
    ],
)
def test_a_state_dict_goes_round(tmp_path, api, source, trainer):
    (tmp_path / "net.py").write_text(NET)
    net = runpy.run_path(tmp_path / "net.py")
    start = net["build"]().state_dict()
    arrays = {name: tensor.numpy() for name, tensor in start.items()}
    run_standin(tmp_path, api, source, start=arrays, trainer=trainer, rounds=2, clients=1)

    expected, found = net["train"](net["train"](start, 0), 0), weights(tmp_path / "run")
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert torch.tensor(found[name]).dtype == tensor.dtype
        assert relative_error(found[name], tensor.numpy()) < 1e-5, name
