"""covey.run with Python's own objects, in a real kernel."""

import nbformat
import pytest
from nbclient import NotebookClient

from harness import ROOT, covey, environment, model_bytes
from manual import WITH_THIS_PYTHON
from shares import THIS_PYTHON, job_of

MORE = """
import numpy as np, pandas as pd
assert set(study.runs) == {f"algorithm={name},seed={n}" for name in ("fedavg", "Distil") for n in range(3)}
assert study.runs["algorithm=fedavg,seed=0"].weights.read_bytes() == run.weights.read_bytes()
assert list(study.scores().iloc[:, 0].sort_values()) == ["Distil", "fedavg"]
assert study.history().groupby("run")["test.accuracy"].last().min() > 0.7

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(64, 10)

    def forward(self, x):
        return self.layer(x)

net = Net()
frame = pd.DataFrame(x, columns=[f"p{n}" for n in range(64)]).assign(digit=y, site=np.arange(len(y)) % 3)
frame.to_csv("frame.csv", index=False)
torch.save(net.state_dict(), "start.pt")
train = {"path": frame, "label": "digit", "client": "site"}
keys = {"rounds": 2, "data": {"train": train}, "evaluate": {"holdout": 0.2}}
own = covey.run(model=net, out="objects", **keys)
assert list(own.clients()["client"]) == ["0", "1", "2"]
try:
    covey.run(job, algorithm=Distil())
except TypeError as error:
    assert "give the class" in str(error)
else:
    raise AssertionError
"""
NET = """\
import torch
def build():
    net = torch.nn.Sequential()
    net.add_module("layer", torch.nn.Linear(64, 10))
    net.load_state_dict(torch.load({start!r}))
    return net
"""


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    for name, value in environment(WITH_THIS_PYTHON | {"PYTHONPATH": str(ROOT / "python")}).items():
        monkeypatch.setenv(name, value)


def test_the_example_notebook_and_other_objects(tmp_path):
    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(MORE))
    client = NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}})
    client.km = client.create_kernel_manager()
    client.km.transport, client.km.ip = "ipc", str(tmp_path / "kernel")
    client.execute(cleanup_kc=True)
    pages = [
        output["data"].get("text/html", "")
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        if "data" in output
    ]
    assert sum('<progress value="60" max="60">' in page for page in pages) == 2
    assert sum(page.startswith("<iframe sandbox") and "&lt;polyline" in page for page in pages) == 2
    assert sum("<table" in page for page in pages) == 2

    (tmp_path / "net.py").write_text(NET.format(start=str(tmp_path / "start.pt")))
    data = {"train": {"path": "frame.csv", "label": "digit", "client": "site"}}
    job = job_of(tmp_path, data, model="net.py:build", evaluate={"holdout": 0.2})
    covey("run", job, "--out", tmp_path / "files", env=THIS_PYTHON)
    assert model_bytes(tmp_path / "objects") == model_bytes(tmp_path / "files")
    # With the kernel gone.
    covey("run", tmp_path / "objects/job.yaml", "--resume", "--set", "rounds=3", env=THIS_PYTHON)
