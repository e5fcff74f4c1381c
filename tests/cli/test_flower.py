"""Apps written for Flower, on the stand-in. tests/frameworks compares it with the real one."""

import json
import sys
from textwrap import dedent

import numpy as np
import pytest
from standin_scripts import in_python, run_standin

from harness import metrics, weights

MESSAGES = """
import json
import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

app = ClientApp()

def reply(message, arrays=None, count=1, **metrics):
    content = RecordDict({"metrics": MetricRecord({"num-examples": count, **metrics})})
    if arrays is not None:
        content["arrays"] = ArrayRecord(arrays)
    return Message(content=content, reply_to=message)
"""

PYPROJECT = """
[project]
dependencies = [
    "flwr[simulation]>=1.21",
]

[tool.flwr.app.config]
lr = 1e-2  # replaced by the job
"batch-size" = 32
note = "a # b"
model.deep = true

[tool.flwr.app.config.data]
name = 'a\\b'

[tool.flwr.federations]
default = "local"
"""
RUN_CONFIG = {"lr": 0.01, "batch-size": 32, "note": "a # b", "model.deep": True, "data.name": "a\\b"}


def run_app(folder, source, *flags, prelude=MESSAGES, trainer=None, **options):
    trainer = {"app": "script:app", **(trainer or {})}
    return run_standin(folder, "flower", prelude + dedent(source), *flags, trainer=trainer, **options)


def test_messages_train_and_evaluate_with_lists_among_the_metrics(tmp_path):
    run_app(
        tmp_path,
        """
        @app.train()
        def train(message, context):
            part = context.node_config["partition-id"]
            w, steps = message.content["arrays"].to_numpy_ndarrays()
            return reply(message, [w + np.float64([4 * part, 1]), steps + 10], 1 + 2 * part, parts=[part, 1])

        @app.evaluate()
        def evaluate(message, context):
            return reply(message, first=float(message.content["arrays"]["w"].numpy()[0]))
        """,
        start={"w": np.zeros(2, np.float32), "steps": np.array(100)},
        rounds=2,
    )
    found = weights(tmp_path / "run")
    assert (found["w"].tolist(), found["w"].dtype) == ([6, 2], np.float32)
    assert (found["steps"], found["steps"].dtype) == (120, np.int64)
    last = metrics(tmp_path / "run")[-1]
    assert (last["train"], last["test"]["first"]) == ({"parts": [0.75, 1], "examples": 4}, 6)


def test_the_jobs_config_overlays_the_run_config_and_fills_each_message(tmp_path):
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    run_app(
        tmp_path,
        """
        @app.train()
        def train(message, context):
            with open("seen.json", "w") as file:
                json.dump([context.run_config, dict(message.content["config"]), context.node_config], file)
            return reply(message, [np.ones(2)])
        """,
        "--parallel",
        1,
        trainer={"config": {"lr": 0.5, "model": {"width": 8}}},
    )
    run_config, config, node_config = json.loads((tmp_path / "seen.json").read_text())
    assert run_config == {**RUN_CONFIG, "lr": 0.5, "model.width": 8}
    assert config == {"lr": 0.5, "model.width": 8, "server-round": 1}
    assert node_config == {"partition-id": 1, "num-partitions": 2}
    assert "test" not in metrics(tmp_path / "run")[-1]


def test_the_run_config_is_read_without_tomllib_too(tmp_path):
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    source = f"""
    import json, pathlib, sys
    from flwr._run_config import read_run_config
    sys.modules["tomllib"] = None
    print(json.dumps(read_run_config(pathlib.Path("{tmp_path}/pyproject.toml"))))
    """
    assert json.loads(in_python("flower", source)) == RUN_CONFIG


def test_a_clients_state_follows_it_to_another_worker(tmp_path):
    source = """
    import os

    @app.train()
    def train(message, context):
        part, state = context.node_config["partition-id"], context.state
        if not state:
            state["own"] = ArrayRecord([np.zeros(2, np.float32)])
            state["notes"] = ConfigRecord({"key": bytes([10, part]), "processes": []})
        state["own"] = ArrayRecord([state["own"]["0"].numpy() + state["notes"]["key"][1]])
        state["notes"]["processes"].append(os.getpid())
        processes = len(set(state["notes"]["processes"]))
        return reply(message, state["own"].to_numpy_ndarrays(), processes=processes)
    """
    run_app(tmp_path, source, "--parallel", 1, clients=3, rounds=2)
    run_app(tmp_path, source, "--parallel", 1, "--resume", clients=3, rounds=3)
    assert weights(tmp_path / "run")["w"].tolist() == [3, 3]
    assert [line["train"]["processes"] for line in metrics(tmp_path / "run")] == [1, 1, 2]


def test_a_messages_arrays_are_snapshots_that_outlast_its_task(tmp_path):
    run_app(
        tmp_path,
        """
        import copy

        earlier = []

        @app.train()
        def train(message, context):
            arrays = message.content["arrays"]
            earlier.append(copy.deepcopy(arrays) if len(earlier) == 1 else arrays)
            arrays["w"].numpy()[:] = 100
            seen = [float(record["w"].numpy()[0]) for record in earlier]
            return reply(message, [arrays["w"].numpy() + 1], seen=seen)
        """,
        clients=1,
        rounds=3,
    )
    assert metrics(tmp_path / "run")[-1]["train"]["seen"] == [0, 1, 2]


def test_mods_and_the_lifespan_wrap_a_function_in_order(tmp_path):
    run_app(
        tmp_path,
        """
        calls = []

        def mod(name):
            def call(message, context, call_next):
                calls.append(name)
                return call_next(message, context)
            return call

        app = ClientApp(mods=[mod("first"), mod("second")])

        @app.lifespan()
        def lifespan(context):
            calls.append("enter")
            yield
            with open("calls", "w") as file:
                print(*calls, file=file)

        @app.train(mods=[mod("own")])
        def train(message, context):
            calls.append("train")
            return reply(message, [np.ones(2)])
        """,
        clients=1,
    )
    assert (tmp_path / "calls").read_text() == "enter first second own train\n"


def test_a_numpy_client_starts_the_run_and_keeps_eleven_arrays_in_order(tmp_path):
    run_app(
        tmp_path,
        """
        import flwr as fl
        import numpy as np
        from flwr.server.strategy import FedAvg

        class Client(fl.client.NumPyClient):
            def __init__(self, part):
                self.part = part

            def get_parameters(self, config):
                return [np.float32([place + 100 * self.part]) for place in range(11)]

            def fit(self, parameters, config):
                scaled = [array * place + 4 * self.part for place, array in enumerate(parameters)]
                return scaled, 1 + 2 * self.part, {"lr": config["lr"], "name": "left out"}

            def evaluate(self, parameters, config):
                return float(parameters[10][0]), 5, {"accuracy": float(self.part)}

        def client_fn(cid: str):
            return Client(int(cid)).to_client()

        app = fl.client.ClientApp(client_fn)
        strategy = FedAvg(fraction_fit=0.5)
        if __name__ == "__main__":
            fl.simulation.start_simulation(client_fn=client_fn, strategy=strategy)
        """,
        prelude="",
        start=None,
        trainer={"config": {"lr": 0.25}},
    )
    found = weights(tmp_path / "run")
    assert {name: array[0] for name, array in found.items()} == {str(i): i * i + 3 for i in range(11)}
    (line,) = metrics(tmp_path / "run")
    assert line["train"] == {"lr": 0.25, "examples": 4}
    assert line["test"] == {"loss": 103, "accuracy": 0.5, "examples": 10}


def test_a_client_of_serialised_parameters_trains_named_weights(tmp_path):
    run_app(
        tmp_path,
        """
        from flwr.client import Client, ClientApp
        from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays

        class Raw(Client):
            def fit(self, ins):
                (w,) = parameters_to_ndarrays(ins.parameters)
                return FitRes(Status(Code.OK, ""), ndarrays_to_parameters([w + 2]), 3, {})

        app = ClientApp(lambda context: Raw())
        """,
        prelude="",
    )
    assert weights(tmp_path / "run")["w"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ('Message(RecordDict({"arrays": message.content["arrays"]}), reply_to=message)', "no 'num-examples'"),
        ("reply(message, [np.zeros(2), np.zeros(2)])", "has 2 arrays, but the model has 1"),
        ('Message(Error(7, "no data"), reply_to=message)', "with error 7: no data"),
    ],
)
def test_a_bad_reply_is_reported_by_client(tmp_path, result, message):
    stderr = run_app(tmp_path, f"app.train()(lambda message, context: {result})", clients=1, status=1).stderr
    assert "site-1" in stderr
    assert message in stderr


@pytest.mark.parametrize(
    ("app", "message"),
    [("absent:app", "there is no module 'absent'"), ("script:reply", "expected a ClientApp")],
)
def test_a_wrong_app_is_named(tmp_path, app, message):
    assert message in run_app(tmp_path, "", trainer={"app": app}, clients=1, status=1).stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("from flwr.client.mod import secaggplus_mod", "flwr.client.mod is not covered"),
        ("from flwr.common import now", "flwr.common.now is not covered"),
        ("from flwr.app import RecordDict; RecordDict().deflate()", "RecordDict.deflate is not covered"),
        ("import flwr; flwr.client.start_client()", "flwr.client.start_client() does not run under Covey"),
        ("import flwr; flwr.serverapp.strategy.FedAvg().start()", "FedAvg.start does not run under Covey"),
        ("import flwr._covey_main; flwr.app.MetricRecord({'a': 'b'})", "MetricRecord maps str to int, float"),
    ],
)
def test_what_is_not_covered_fails_by_name(source, message):
    assert message in in_python("flower", source).splitlines()[-1]


ADDS_ONE = """
@app.train()
def train(message, context):
    return reply(message, [message.content["arrays"]["w"].numpy() + 1])
"""


def run_with_server_app(folder, source, **options):
    """The ServerApp is named in pyproject.toml, and would fail if it were run."""
    (folder / "project").mkdir(exist_ok=True)
    (folder / "project/own.py").write_text(
        "from flwr.server.strategy import FedAvg, FedYogi\n"
        "class Own(FedAvg):\n    def aggregate_fit(self): ...\n"
        "class Logging(FedYogi):\n    def evaluate(self): ...\n"
    )
    (folder / "project/main.py").write_text(f"import flwr as fl\nfrom . import own\nraise OSError\n{source}")
    (folder / "pyproject.toml").write_text(
        '[tool.flwr.app.components]\nserverapp = "project.main:app"\n[tool.flwr.app.config]\neta = 0.25\n'
    )
    trainer = {"retries": 0, **options.pop("trainer", {})}
    return run_app(folder, ADDS_ONE, clients=1, trainer=trainer, **options)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "from flwr.serverapp.strategy import FedAdam as A\ndef main(c): A(eta=c.run_config['eta'])",
            "main.py:5: the app uses the strategy FedAdam, and the job does not; give the job "
            "`server: {optimizer: adam, lr: 0.25, beta1: 0.9, beta2: 0.99, tau: <its tau>, v0: 0, "
            "bias_correction: true}`",
        ),
        ("fl.server.strategy.FedAvgM(server_momentum=m)", "{lr: 1, momentum: <its server_momentum>}"),
        ("{'median': fl.server.strategy.FedMedian}", "{aggregate: median, weighting: uniform}"),
        ("fl.server.strategy.FedProx(proximal_mu=0.1)", "put that under trainer.config"),
        ("fl.server.strategy.Krum()", "{aggregate: krum}"),
        ("fl.server.strategy.Bulyan()", "Bulyan, which Covey does not have"),
        ("own.Own()", "Own, whose aggregate_fit Covey cannot run"),
        ("own.Logging()", "optimizer: yogi"),
    ],
)
def test_a_strategy_that_the_job_lacks_is_refused(tmp_path, source, message):
    assert message in run_with_server_app(tmp_path, source, status=1).stderr


@pytest.mark.parametrize(
    ("source", "keys", "step"),
    [
        ("s: fl.server.strategy.Strategy = fl.server.strategy.FedAvg()", {}, 1),
        ("fl.server.strategy.FedAvgM(server_learning_rate=0.5)", {"server": {"lr": 0.5}}, 0.5),
        ("fl.server.strategy.FedProx(proximal_mu=0.1)", {"trainer": {"config": {"proximal_mu": 0.1}}}, 1),
        ("own.Own()", {"trainer": {"strategy": "ignore"}}, 1),
    ],
)
def test_a_strategy_that_the_job_describes_or_ignores_runs(tmp_path, source, keys, step):
    run_with_server_app(tmp_path, source, **keys)
    assert weights(tmp_path / "run")["w"].tolist() == [step] * 2


def test_a_site_compares_its_apps_strategy_with_the_servers(federation):
    strategy = "from flwr.server.strategy import FedMedian\nif __name__ == '__main__': FedMedian()\n"
    (federation.folder / "script.py").write_text(MESSAGES + ADDS_ONE + strategy)
    np.savez(federation.folder / "start.npz", w=np.zeros(2))
    job = {"rounds": 1, "clients": ["north"], "init": "start.npz"}
    site = {"trainer": {"api": "flower", "command": [sys.executable], "app": "script:app", "retries": 0}}
    server = federation.server(job)
    federation.site("north", site).says("the app uses the strategy FedMedian").kill()
    server.kill()
    federation.run = federation.folder / "median"
    server = federation.server(job, server={"aggregate": "median", "weighting": "uniform"})
    federation.site("north", site).ends()
    server.ends()
    assert weights(federation.run)["w"].tolist() == [1, 1]


SERVER_APP = """
import numpy as np
from flwr.app import ArrayRecord
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

app = ServerApp()

@app.main()
def main(grid, context):
    arrays = ArrayRecord([np.full(2, context.run_config["first"], "float32")])
    FedAvg(fraction_train=1.0).start(grid=grid, initial_arrays=arrays, num_rounds=9)
    raise SystemExit("this never runs")
"""
OLDER_SERVER_APP = """
import numpy as np
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerApp, ServerAppComponents
from flwr.server.strategy import FedAvg

def server_fn(context):
    parameters = ndarrays_to_parameters([np.full(2, context.run_config["first"], "float32")])
    return ServerAppComponents(strategy=FedAvg(initial_parameters=parameters))

app = ServerApp(server_fn=server_fn)
"""
ADDS_ONE = """
@app.train()
def train(message, context):
    return reply(message, [array + 1 for array in message.content["arrays"].to_numpy_ndarrays()])
"""
OLDER_ADDS_ONE = """
from flwr.client import NumPyClient

class Client(NumPyClient):
    def fit(self, arrays, config):
        return [array + 1 for array in arrays], 1, {}

app = ClientApp(client_fn=lambda context: Client().to_client())
"""


@pytest.mark.parametrize(
    ("server", "client"),
    [(SERVER_APP, ADDS_ONE), (OLDER_SERVER_APP, OLDER_ADDS_ONE)],
    ids=["messages", "older"],
)
def test_the_starting_arrays_come_from_the_server_app(tmp_path, server, client):
    (tmp_path / "server_app.py").write_text(server)
    run_app(tmp_path, client, start=None, trainer={"config": {"first": 7}})
    assert weights(tmp_path / "run")["0"].tolist() == [8, 8]
