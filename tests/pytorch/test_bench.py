"""The benchmark's contestants do the same work, and its report is written. Nothing here asserts a time.

JAX, pfl-research and Flower are skipped unless this is run in `tools/conda-env rivals`.
"""

import contextlib
import functools
import importlib
import json
import math
import os
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import speed
from contest import Field
from devices import on_device
from harness import COVEY, ROOT, covey, environment, metrics, relative_error, weights
from machine import describe_machine
from results import Results
from rivals import OTHER_RIVALS, RIVALS, Rival
from rivals.__main__ import tune
from rivals.task import Outcome, time_rounds
from trials import tune_rival
from workloads import (
    ALL_WORKLOADS,
    CIFAR_50,
    RESNET_10,
    WORKLOADS,
    WRITERS_100,
    Length,
    evaluation_of,
    rehearsal_of,
)
from write_inputs import made_up_clients, made_up_examples, write_inputs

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
BY_POSITION = {
    workload.model: replace(
        workload,
        shape=(1, 32, 32) if workload.model == "unet" else (6,),
        classes=min(workload.classes, 20),
        cohort=2,
        batch=3,
        lr=0.01,
        lengths={"cpu": Length(1)},
        exported=workload.model != "char-lstm",
    )  # a built-in would keep its dropout
    for workload in ALL_WORKLOADS.values()
    if workload.by_position
}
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
    def run(model, device, evaluates=False, algorithm="fedavg"):
        flags, env = on_device(device)
        workload = (TINY | BY_POSITION)[model]
        if evaluates:
            workload = replace(evaluation_of(workload), test_examples=30, lengths=TWO_ROUNDS)
        folder = tmp_path_factory.mktemp(model)
        train = {**made_up_examples(workload, len(OWNERS)), "client": OWNERS}
        inputs = write_inputs(folder, workload, train, device, random=False)
        covey("run", inputs.job, "--out", folder / "run", "--set", f"algorithm={algorithm}", *flags, env=env)
        cohorts = [[int(client) for client in line["clients"]] for line in metrics(folder / "run")]
        return replace(inputs.task, cohorts=cohorts), folder / "run"

    return run


@pytest.fixture
def no_compiling_while_timed(monkeypatch):
    def timed(rounds, run_round):
        with torch.compiler.set_stance("fail_on_recompile"):
            return time_rounds(rounds, run_round)

    for name in ("loop", "loop_graph", "vmap", "inference"):
        monkeypatch.setattr(f"rivals.torch_{name}.time_rounds", timed)


def module_of(name, device):
    on_device(device)
    if obstacle := RIVALS[name].obstacle(device):
        pytest.skip(f"{RIVALS[name].title}: {obstacle}")
    return importlib.import_module(f"rivals.{RIVALS[name].module}")


def error_of_update(outcome, task, run):
    start = dict(np.load(task.start))

    def update(tensors):
        return np.concatenate([(tensors[key] - start[key]).ravel() for key in outcome.tensors])

    return relative_error(update(outcome.tensors), update(weights(run)))


def variants_to_test(name, module, task):
    """Compiling is slow, and the eager rivals cover the other settings."""
    variants = list(module.variants(task).items())
    return variants[:1] if "compiled" in name else variants


def is_worth_its_time(name, model):
    if name in ("pfl-research", "flower"):  # They start slowly, and have the loop's models.
        return model == "fedavg-cnn"
    # A ResNet takes minutes to compile.
    return "compiled" not in name or model != "resnet18-gn" or os.environ.get("COVEY_LARGE") == "1"


@pytest.mark.usefixtures("no_compiling_while_timed")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("name", "model"),
    [(name, model) for name in TRAINERS for model in TINY if is_worth_its_time(name, model)],
)
def test_a_rival_ends_with_coveys_weights(run_in_covey, name, model, device):
    module = module_of(name, device)
    task, run = run_in_covey(model, device)
    variants = variants_to_test(name, module, task)
    # PyTorch's variants share their models, and JAX's do not.
    for variant, train in variants if model == "fedavg-cnn" or name == "jax-scan" else variants[:1]:
        outcome = train(task)
        assert len(outcome.seconds) == len(task.cohorts)
        assert error_of_update(outcome, task, run) < TOLERANCE[device], variant


@pytest.mark.parametrize("model", BY_POSITION)
@pytest.mark.parametrize("name", ["torch-loop", "torch-vmap", "jax-scan", "pfl-research"])
def test_a_rival_does_so_with_a_label_for_each_position(run_in_covey, name, model):
    if model.endswith("lstm") and not RIVALS[name].takes_lstm:
        pytest.skip("vmap does not take PyTorch's fused LSTM")
    module = module_of(name, "cpu")
    task, run = run_in_covey(model, "cpu")
    assert error_of_update(next(iter(module.variants(task).values()))(task), task, run) < TOLERANCE["cpu"]


@pytest.mark.parametrize("name", ["torch-scaffold", "jax-scaffold"])
def test_a_rivals_scaffold_ends_with_coveys_weights(run_in_covey, name):
    if obstacle := OTHER_RIVALS[name].obstacle("cpu"):
        pytest.skip(obstacle)
    task, run = run_in_covey("fedavg-cnn", "cpu", algorithm="scaffold")
    for variant, train in (
        importlib.import_module(f"rivals.{OTHER_RIVALS[name].module}").variants(task).items()
    ):
        outcome = train(task)
        assert error_of_update(outcome, task, run) < TOLERANCE["cpu"], variant
    assert error_of_update(outcome, *run_in_covey("fedavg-cnn", "cpu")) > TOLERANCE["cpu"]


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


@pytest.mark.usefixtures("no_compiling_while_timed")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("model", ["fedavg-cnn", "dropout-cnn"])
@pytest.mark.parametrize("name", EVALUATORS)
def test_an_evaluator_gives_coveys_score(run_in_covey, name, model, device):
    module = module_of(name, device)
    task, run = run_in_covey(model, device, evaluates=True)
    expected = metrics(run)[-1]["test"]
    for variant, evaluate in variants_to_test(name, module, task):
        # With `random`, dropout is in the model and must be switched off.
        scores = evaluate(replace(task, random=True)).tensors
        assert scores["loss"] == pytest.approx(expected["loss"], rel=1e-5 if device == "cpu" else 1e-3), (
            variant
        )
        if device == "cpu":
            assert scores["accuracy"] == pytest.approx(expected["accuracy"]), variant


def test_a_trial_that_is_cut_short_goes_on_where_it_stopped(run_in_covey, tmp_path):
    tried = []

    def variant(name, rate):
        def run(_):
            tried.append(name)
            return Outcome([1 / rate], 0, {})

        return run

    variants = {"broken": variant("broken", 0), "slow": variant("slow", 1), "fast": variant("fast", 4)}
    task, answer = run_in_covey("fedavg-cnn", "cpu")[0], tmp_path / "answer"
    answer.write_text("{}")
    tune(variants, task, answer, most_seconds=0)
    assert json.loads(answer.read_text()) == {"broken": None, "slow": 1, "fast": None}
    tune(variants, task, answer, most_seconds=math.inf)
    assert json.loads(answer.read_text()) == {"broken": None, "slow": 1, "fast": 0.25}
    assert tried == ["broken", "slow", "broken", "fast"]


def test_the_report_keeps_what_ran_beside_what_did_not(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    workload = replace(TINY["fedavg-cnn"], examples=4)
    inputs = write_inputs(tmp_path / "inputs", workload, made_up_clients(workload), "cpu")
    rivals = [
        Rival("unknown_to_its_process", "Crasher"),
        Rival("absent", "Absentee", ("no_such_package",)),
        RIVALS["torch-loop-graph"],
        RIVALS["torch-loop"],
    ]
    out, results = tmp_path / "report/cpu.json", Results(describe_machine(COVEY, "cpu"), [])
    speed.run_benchmark(COVEY, [inputs], Field(("Covey",), rivals, turns=2), results, out)

    assert Results.load(out) == results
    (contest,) = results.contests
    entries = {entry.contestant: entry for entry in contest.entries}
    assert entries["Crasher"].status == "failed"
    assert len(entries["Covey"].seconds) == len(entries["PyTorch loop"].seconds) == 4
    trials = entries["PyTorch loop"].trials
    assert entries["PyTorch loop"].note == min(trials, key=trials.get)
    # A new trial would not give the same times.
    assert tune_rival(RIVALS["torch-loop"], inputs, results.machine, None) == trials

    profile = json.loads(covey("run", inputs.job, "--device", "cpu", "--profile", "--json").stdout)
    assert [floor.operations for floor in contest.floors] == pytest.approx(
        [profile["round"]["operations"]] * 2
    )

    table = out.with_suffix(".md").read_text()
    assert "| Crasher | failed |" in table
    assert "| writers-100 (a rival or one of its settings is missing) |" in table
    assert "not installed: no_such_package" in table
    assert "needs a GPU" in table
    labels = set(ElementTree.parse(out.with_suffix(".svg")).getroot().itertext())
    assert {"Covey", "PyTorch loop", "floor"} <= labels
    assert "Crasher" not in labels


def test_a_workload_is_measured_again_and_merged_only_on_the_same_machine(tmp_path):
    out = tmp_path / "cpu.json"
    for name in ("writers-2", "writers-100"):
        workload = rehearsal_of(WORKLOADS[name])
        write_inputs(tmp_path / name, workload, made_up_clients(workload), "cpu")

    def measure(workload, *flags):
        command = [
            sys.executable,
            "-B",
            ROOT / "bench/speed.py",
            "--covey",
            COVEY,
            "--device",
            "cpu",
            "--rehearse",
        ]
        command += [
            "--inputs",
            tmp_path,
            "--out",
            out,
            "--turns",
            "1",
            "--untuned",
            "--rivals",
            "torch-loop-graph",
        ]
        return subprocess.run(
            [*command, "--workloads", workload, *flags], env=environment(), capture_output=True, text=True
        )

    assert measure("writers-100").returncode == 0
    assert (
        "error: PyTorch loop, CUDA graph: needs a GPU" in measure("writers-2", "--merge", "--strict").stderr
    )
    before = Results.load(out)
    assert measure("writers-100", "--merge").returncode == 0
    after = Results.load(out)
    assert [contest.workload for contest in after.contests] == ["writers-2", "writers-100"]
    assert after.contests[0] == before.contests[0]
    assert after.contests[1] != before.contests[1]
    assert [len(entry.seconds) for entry in after.contests[1].entries] == [1, 0]

    after.machine.name = "another processor"
    after.save(out)
    assert "give another --out" in measure("writers-2", "--merge").stderr
    assert Results.load(out) == after
