"""The benchmark's contestants do the same work, and its report is written. Nothing here asserts a time.

JAX, pfl-research and Flower are skipped unless this is run in `tools/conda-env rivals`.
"""

import contextlib
import functools
import importlib
import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import speed
from devices import on_device
from harness import COVEY, covey, metrics, relative_error, weights
from inputs import made_up_clients, made_up_examples, write_inputs
from results import Results
from rivals import RIVALS, Rival
from rivals.task import time_rounds
from workloads import CIFAR_50, RESNET_10, WRITERS_100, Length, evaluation_of

TWO_ROUNDS = {"cpu": Length(2), "cuda": Length(2)}
TINY = {
    workload.model: replace(
        workload, shape=(workload.shape[0], 8, 8), clients=4, cohort=3, batch=3, lengths=TWO_ROUNDS
    )
    for workload in (WRITERS_100, CIFAR_50)
}
# Its training is chaotic, so it takes one gentle round. At 24x24 its last norms have more than one value.
TINY["resnet18-gn"] = replace(
    RESNET_10, cohort=2, batch=4, lr=1e-4, lengths={"cpu": Length(1), "cuda": Length(1)}
)
# Short last batches, and clients that finish steps before the others. The ids are not positions.
OWNERS = np.random.default_rng(0).permutation(np.repeat([3, 10, 11, 25], [7, 1, 5, 6]))
# The error as a share of the update. A GPU's is TF32's, on both sides.
TOLERANCE = {"cpu": 0.01, "cuda": 0.1}

TRAINERS = [name for name, rival in RIVALS.items() if not rival.evaluates]
EVALUATORS = [name for name, rival in RIVALS.items() if rival.evaluates]


@pytest.fixture(autouse=True)
def leave_the_process_as_it_is(monkeypatch):
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(torch, "set_flush_denormal", lambda _: None)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    backends = torch.backends
    before = backends.cudnn.benchmark, backends.cuda.matmul.allow_tf32
    yield
    backends.cudnn.benchmark, backends.cuda.matmul.allow_tf32 = before


@pytest.fixture(scope="module")
def run_in_covey(tmp_path_factory):
    """Gives the rivals' task, with the cohorts that Covey drew, and Covey's run folder."""

    @functools.cache
    def run(model, device, evaluates=False):
        flags, env = on_device(device)
        workload = TINY[model]
        if evaluates:
            workload = replace(evaluation_of(workload), test_examples=30, lengths=TWO_ROUNDS)
        folder = tmp_path_factory.mktemp(model)
        train = {**made_up_examples(workload, len(OWNERS)), "client": OWNERS}
        inputs = write_inputs(folder, workload, train, device, random=False)
        covey("run", inputs.job, "--out", folder / "run", *flags, env=env)
        cohorts = [[int(client) for client in line["clients"]] for line in metrics(folder / "run")]
        return replace(inputs.task, cohorts=cohorts), folder / "run"

    return run


def module_of(name, device):
    on_device(device)
    if obstacle := RIVALS[name].obstacle(device):
        pytest.skip(f"{RIVALS[name].title}: {obstacle}")
    return importlib.import_module(f"rivals.{RIVALS[name].module}")


def error_of_update(outcome, task, run):
    start = dict(np.load(task.start))

    def update(tensors):
        return np.concatenate([(tensors[key] - start[key]).ravel() for key in start])

    return relative_error(update(outcome.tensors), update(weights(run)))


# pfl-research and Flower start slowly, and have the loop's models.
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("name", "model"),
    [
        (name, model)
        for name in TRAINERS
        for model in TINY
        if model == "fedavg-cnn" or name not in ("pfl-research", "flower")
    ],
)
def test_a_rival_ends_with_coveys_weights(run_in_covey, name, model, device):
    module = module_of(name, device)
    task, run = run_in_covey(model, device)
    variants = list(module.variants(task).items())
    # PyTorch's variants share their models, and JAX's do not.
    for variant, train in variants if model == "fedavg-cnn" or name == "jax-scan" else variants[:1]:
        outcome = train(task)
        assert len(outcome.seconds) == len(task.cohorts)
        assert error_of_update(outcome, task, run) < TOLERANCE[device], variant


@pytest.mark.parametrize("name", ["torch_loop_graph", "torch_vmap_graph"])
def test_a_graph_rival_meets_every_shape_before_it_is_timed(run_in_covey, monkeypatch, name):
    """With no GPU, streams do nothing and a graph is its function."""
    module, shapes, before_timing = importlib.import_module(f"rivals.{name}"), set(), []

    def graphed(function):
        def replay(*arguments):
            shapes.add((replay, arguments[0].shape))
            return function(*arguments)

        return replay

    def timed(rounds, run_round):
        before_timing.append(len(shapes))
        return time_rounds(rounds, run_round)

    monkeypatch.setattr(module, "Graphed", graphed)
    monkeypatch.setattr(f"rivals.{name.replace('vmap_graph', 'vmap')}.time_rounds", timed)
    for call in ("Stream", "stream", "synchronize"):
        monkeypatch.setattr(torch.cuda, call, contextlib.nullcontext)
    task, run = run_in_covey("fedavg-cnn", "cpu")
    outcome = next(iter(module.variants(task).values()))(task)
    assert error_of_update(outcome, task, run) < TOLERANCE["cpu"]
    assert before_timing == [len(shapes)]


def test_jaxs_settings_for_a_gpu_end_with_coveys_weights_on_a_cpu(run_in_covey):
    module = module_of("jax-scan", "cpu")
    task, run = run_in_covey("fedavg-cnn", "cpu")
    for variant, train in module.variants(replace(task, device="cuda")).items():
        assert error_of_update(train(task), task, run) < TOLERANCE["cpu"], variant


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("model", ["fedavg-cnn", "dropout-cnn"])
@pytest.mark.parametrize("name", EVALUATORS)
def test_an_evaluator_gives_coveys_score(run_in_covey, name, model, device):
    module = module_of(name, device)
    task, run = run_in_covey(model, device, evaluates=True)
    expected = metrics(run)[-1]["test"]
    for variant, evaluate in module.variants(task).items():
        # With `random`, dropout is in the model and must be switched off.
        scores = evaluate(replace(task, random=True)).tensors
        assert scores["loss"] == pytest.approx(expected["loss"], rel=1e-5 if device == "cpu" else 1e-3), (
            variant
        )
        if device == "cpu":
            assert scores["accuracy"] == pytest.approx(expected["accuracy"]), variant


def test_the_report_keeps_what_ran_beside_what_did_not(tmp_path, monkeypatch):
    monkeypatch.setattr(speed.floor, "measure_rates", lambda device: (1e11, 1e10))
    workload = replace(TINY["fedavg-cnn"], examples=4)
    inputs = write_inputs(tmp_path / "inputs", workload, made_up_clients(workload), "cpu")
    rivals = [
        Rival("unknown_to_its_process", "Crasher"),
        Rival("absent", "Absentee", ("no_such_package",)),
        RIVALS["torch-loop-graph"],
        RIVALS["torch-loop"],
    ]
    out = tmp_path / "report/cpu.json"
    results = speed.run_benchmark(COVEY, [inputs], rivals, turns=1, out=out)

    assert Results.load(out) == results
    (contest,) = json.loads(out.read_text())["contests"]
    entries = {entry["contestant"]: entry for entry in contest["entries"]}
    assert entries["Crasher"]["status"] == "failed"
    assert len(entries["Covey"]["seconds"]) == len(entries["PyTorch loop"]["seconds"]) == 2
    trials = entries["PyTorch loop"]["trials"]
    assert entries["PyTorch loop"]["note"] == min(trials, key=trials.get)
    # Three products for each layer, but no gradient for the input.
    first, rest = 8 * 8 * 32 * 25, 4 * 4 * 64 * 800 + 256 * 512 + 512 * 10
    assert contest["operations"] == 3 * 4 * 2 * (2 * first + 3 * rest)

    table = out.with_suffix(".md").read_text()
    assert "| Crasher | failed |" in table
    assert "| writers-100 (a rival or one of its settings failed) |" in table
    assert "not installed: no_such_package" in table
    assert "needs a GPU" in table
    labels = set(ElementTree.parse(out.with_suffix(".svg")).getroot().itertext())
    assert {"Covey", "PyTorch loop"} <= labels
    assert "Crasher" not in labels
