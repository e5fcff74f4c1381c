"""A user's algorithm: which engine runs it, where else it runs, and how its faults are told."""

import sys
import textwrap

import numpy as np
import pytest

from federations import NAMES, NATIVE_JOB, SCRIPT_JOB, SYNTHETIC
from harness import ROOT, assert_same_model, covey, metrics, model_bytes, refusal, summary, weights, write_job

EXAMPLES = ROOT / "examples/algorithms"
JOB = {
    "rounds": 4,
    "cohort": 3,
    "model": "mlp",
    "data": {"synthetic": {"shape": [12], "classes": 3, "clients": 6, "examples": 9, "test": 20}},
    "local": {"batch": 4},
    "server": {"weighting": "uniform"},
}


@pytest.fixture(autouse=True)
def own_python(monkeypatch):
    monkeypatch.setenv("COVEY_PYTHON", sys.executable)


def algorithm(folder, body):
    """Its first line is line 4."""
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    (folder / "mine.py").write_text(
        f"import torch, covey\nimport torch.nn.functional as F\nclass Mine(covey.Algorithm):\n{body}\n"
    )
    return "mine.py:Mine"


def run(folder, name, *flags, **keys):
    return covey("run", write_job(folder, JOB, **keys), "--out", folder / name, *flags)


def test_a_term_in_the_loss_is_compiled_and_is_fedprox(tmp_path):
    hook = """
        def loss(self, model, weights, x, y, client):
            distance = sum((weights[name] - client.start[name]).square().sum() for name in weights)
            return F.cross_entropy(model(weights, x), y) + client.lr * 10 * distance
    """
    run(tmp_path, "hook", algorithm=algorithm(tmp_path, hook), engine="native")
    run(tmp_path, "prox", local={"batch": 4, "prox": 2})
    assert_same_model(tmp_path / "hook", tmp_path / "prox")
    assert metrics(tmp_path / "hook")[-1]["train"] == pytest.approx(metrics(tmp_path / "prox")[-1]["train"])


def test_what_cannot_be_traced_runs_in_pytorch_or_is_refused_with_its_line(tmp_path):
    hook = """
        def client_state(self, weights):
            return {"rounds": 0}
        def reply(self, weights, client):
            update = {name: (weights[name] - client.start[name]).sign() for name in weights}
            return {"update": update, "seen": client.state["rounds"]}, {"rounds": client.state["rounds"] + 1}
        def server_step(self, weights, mean, server):
            return {n: each + mean["seen"] * mean["update"][n].sign() for n, each in weights.items()}, {}
    """
    said = run(tmp_path, "run", algorithm=algorithm(tmp_path, hook), cohort="all", rounds=2).stderr
    assert "engine: torch" in said and "'rounds' is not a dict like the weights" in said
    run(tmp_path, "start", rounds=1, server={"lr": 1e-30})
    moved = weights(tmp_path / "run")["fc1.bias"] - weights(tmp_path / "start")["fc1.bias"]
    assert set(np.round(moved, 4)) == {-1, 0, 1}

    hook = "def gradient(self, grads, weights, client):\n    return {n: g.sign() for n, g in grads.items()}"
    job = write_job(tmp_path, JOB, algorithm=algorithm(tmp_path, hook), engine="native")
    said = refusal("run", job, "--out", tmp_path / "no")
    assert "`gradient` cannot be traced at" in said and "mine.py:5" in said and "engine: torch" in said


def test_a_message_made_of_the_clients_state_and_a_combine_of_ones_own(tmp_path):
    hook = """
        def client_state(self, weights):
            return {"velocity": {name: torch.zeros_like(each) for name, each in weights.items()}}
        def reply(self, weights, client):
            kept = client.state["velocity"]
            velocity = {n: 0.5 * kept[n] + (weights[n] - client.start[n]) / client.steps for n in weights}
            return {"update": velocity}, {"velocity": velocity}
        def combine(self, messages, server):
            first, second = (messages[name]["update"] for name in sorted(messages)[:2])
            return {"update": {name: torch.maximum(first[name], second[name]) for name in first}}
    """
    for engine in ("native", "torch"):
        run(tmp_path, engine, algorithm=algorithm(tmp_path, hook), engine=engine)
    assert_same_model(tmp_path / "native", tmp_path / "torch", 1e-4)


def test_hooks_resume_to_the_same_bytes_and_choose_by_loss(tmp_path):
    hook = f"""
        import sys; sys.path.insert(0, {str(EXAMPLES)!r})
        from by_loss import ByLoss
        from scaffold import Scaffold
        class Both(ByLoss, Scaffold):
            pass
    """
    (tmp_path / "both.py").write_text(textwrap.dedent(hook))
    keys = {"algorithm": {"name": "both.py:Both", "candidates": 2}, "evaluate": {"every": 0}}
    run(tmp_path, "whole", **keys)
    run(tmp_path, "run", "--set", "rounds=2", **keys)
    covey("run", tmp_path / "run/job.yaml", "--resume", "--set", "rounds=4")
    assert model_bytes(tmp_path / "run") == model_bytes(tmp_path / "whole")
    first, second = (set(line["clients"]) for line in metrics(tmp_path / "run")[:2])
    assert len(first) == len(second) == 3 and not first & second


def test_a_run_whose_hook_failed_resumes_to_the_same_bytes_and_counts_no_state_as_sent(tmp_path):
    hook = """
        def server_state(self, weights):
            return {"unsent": weights}
        def select(self, server):
            return [name for name in server.clients if name not in server.losses][:1]
        def server_step(self, weights, mean, server):
            assert server.round != FAILING
            return {name: each + mean["update"][name] for name, each in weights.items()}, server.state
    """
    keys = {"algorithm": algorithm(tmp_path, hook.replace("FAILING", "2")), "cohort": 1}
    covey("run", write_job(tmp_path, JOB, **keys), "--out", tmp_path / "run", status=2)
    algorithm(tmp_path, hook.replace("FAILING", "0"))
    run(tmp_path, "run", "--resume", **keys)
    run(tmp_path, "whole", **keys)
    assert model_bytes(tmp_path / "run") == model_bytes(tmp_path / "whole")
    assert all(line["bytes_down"] == line["bytes_up"] for line in metrics(tmp_path / "run"))


def test_sites_get_the_rule_and_need_no_python(federation):
    job = {**NATIVE_JOB, "cohort": 2, "server": {"weighting": "uniform"}}
    server = federation.server(job, algorithm=f"{EXAMPLES}/scaffold.py:Scaffold")
    sites = [federation.site(name, {"data": SYNTHETIC}, env={"COVEY_PYTHON": "/none"}) for name in NAMES]
    for member in (server, *sites):
        member.ends()
    assert_same_model(federation.run, federation.simulate(job, algorithm="scaffold"))


def test_a_servers_hooks_serve_scripts(federation):
    hook = """
        def server_state(self, weights):
            return {"rate": 1}
        def select(self, server):
            return ["south"]
        def server_step(self, weights, mean, server):
            rate = server.state["rate"]
            return {"w": weights["w"] + rate * mean["update"]["w"]}, {"rate": rate * 10}
    """
    folder = federation.simulate(
        SCRIPT_JOB, **federation.script(), algorithm=algorithm(federation.folder, hook)
    )
    assert weights(folder)["w"].tolist() == [333] * 4
    assert summary(folder)["status"] == "finished"
    job = federation.write(
        "job.yaml", {**SCRIPT_JOB, **federation.script(), "algorithm": f"{EXAMPLES}/fedlc.py:FedLC"}
    )
    assert "needs the native engine" in refusal("run", job, "--out", federation.folder / "no")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("def server_steps(self, weights, mean, server): ...", "did you mean 'server_step'?"),
        ("def select(self, server):\n    return ['nobody']", "'nobody', which is no client's name"),
        ("def select(self, server):\n    self.seen = 1\n    return ['0']", "changes self.seen"),
        ("def server_step(self, weights, mean, server):\n    return 1 / 0", "mine.py:5: ZeroDivisionError"),
        ("def server_step(self, w, mean, server):\n    return {n: w[n] / 0 for n in w}, {}", "give a NaN"),
        ("def client_state(self, weights):\n    return {'personal': weights}", "would never change"),
        ("def loss(self, model, weights, x, y, client):\n    return model(x)", "as in model(weights, x)"),
        (
            "def server_state(self, weights):\n    return {'t': torch.tensor(0)}\n"
            "def server_step(self, w, mean, server):\n    return w, {'t': server.state['t'] + 0.5}",
            "start it as a float",
        ),
        ("def reply(self, weights, client):\n    return {'weights': weights}, {}", "has no 'update'"),
    ],
)
def test_a_fault_in_a_hook_is_named(tmp_path, body, cause):
    assert cause in refusal(
        "run", write_job(tmp_path, JOB, algorithm=algorithm(tmp_path, body)), "--out", tmp_path / "run"
    )
