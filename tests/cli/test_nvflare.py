"""Scripts written for NVFlare, on the stand-in. tests/frameworks compares it with the real one."""

import json
from textwrap import dedent

import numpy as np
import pytest
from standin_scripts import in_python, run_standin

import fake_gpus
from harness import BUILD, ROOT, covey, metrics, weights

CLIENT_API = """
import numpy as np
import nvflare.client as flare

flare.init()
site = int(flare.get_site_name()[len("site-"):])
"""

EXECUTOR = """
import numpy as np
from nvflare.apis.dxo import DXO, DataKind, MetaKey, from_shareable
from nvflare.apis.event_type import EventType
from nvflare.apis.executor import Executor
from nvflare.apis.fl_constant import FLContextKey, ReturnCode
from nvflare.apis.shareable import make_reply
from nvflare.app_common.app_constant import AppConstants
"""

ADD_SITE = """
while flare.is_running():
    flare.send(flare.FLModel(params={"w": flare.receive().params["w"] + site}))
"""


def run_client_api(folder, source, *flags, **options):
    return run_standin(folder, "nvflare", CLIENT_API + dedent(source), *flags, **options)


def run_executor(folder, source, *flags, config=None, **options):
    trainer = {"app": "script:Trainer", "config": config or {}}
    return run_standin(folder, "nvflare", EXECUTOR + dedent(source), *flags, trainer=trainer, **options)


def test_rounds_count_from_zero_and_steps_weigh_the_updates(tmp_path):
    run_client_api(
        tmp_path,
        """
        while flare.is_running():
            model = flare.receive()
            flare.send(flare.FLModel(
                params={"w": model.params["w"] + 4 * site},
                metrics={"round": model.current_round, "rounds": np.int64(model.total_rounds)},
                meta={"NUM_STEPS_CURRENT_ROUND": 3} if site == 2 else None,
            ))
        open(f"ended-{site}", "w").close()
        """,
        rounds=2,
    )
    assert weights(tmp_path / "run")["w"].tolist() == [14, 14]
    lines = metrics(tmp_path / "run")
    assert [line["train"] for line in lines] == [{"round": n, "rounds": 2, "examples": 4} for n in (0, 1)]
    assert "test" not in lines[-1]
    assert {path.name for path in tmp_path.glob("ended-*")} == {"ended-1", "ended-2"}


def test_a_difference_may_leave_tensors_out_and_its_types_may_drift(tmp_path):
    start = {"w": np.ones(2, np.float32), "frozen": np.float32([5]), "steps": np.array(100)}
    run_client_api(
        tmp_path,
        """
        while flare.is_running():
            flare.receive()
            params = {"w": np.full(2, site, np.float64), "steps": 10.0 * site}
            flare.send(flare.FLModel(params_type="DIFF", params=params))
        """,
        start=start,
    )
    found = weights(tmp_path / "run")
    assert {name: array.tolist() for name, array in found.items()} == {
        "w": [2.5, 2.5],
        "frozen": [5],
        "steps": 115,
    }
    assert [found[name].dtype for name in start] == [array.dtype for array in start.values()]


def test_a_nan_in_a_counter_is_not_cast_into_a_number(tmp_path):
    run_client_api(
        tmp_path,
        """
        while flare.is_running():
            flare.receive()
            flare.send(flare.FLModel(params={"steps": np.array(np.nan if site == 1 else 7.0)}))
        """,
        start={"steps": np.array(0)},
    )
    assert weights(tmp_path / "run")["steps"] == 7
    assert list(metrics(tmp_path / "run")[0]["dropped"]) == ["site-1"]


def test_a_job_with_evaluate_sends_validate_tasks_to_decorated_functions(tmp_path):
    run_client_api(
        tmp_path,
        """
        @flare.train
        def train(model=None, step=0):
            return flare.FLModel(params={"w": model.params["w"] + step})

        @flare.evaluate
        def score(model=None):
            return {"mean": model.params["w"].mean(), flare.get_task_name(): 1}

        while flare.is_running():
            score()
            if flare.is_train():
                train(step=site)
        """,
        evaluate={"every": 1},
    )
    (line,) = metrics(tmp_path / "run")
    assert line["train"] == {"mean": 0, "train": 1, "examples": 2}
    assert line["test"] == {"mean": 1.5, "validate": 1, "examples": 2}


def test_keras_layers_come_as_lists_in_the_order_of_set_weights(tmp_path):
    start = {f"block_nvf_{place}": np.float32([place]) for place in sorted(range(11), key=str)}
    run_client_api(
        tmp_path,
        """
        while flare.is_running():
            block = flare.receive().params["block"]
            scaled = [place * weight for place, weight in enumerate(block)]
            flare.send(flare.FLModel(params={"block": scaled, "relu": []}))
        """,
        start=start,
    )
    found = weights(tmp_path / "run")
    assert {name: array[0] for name, array in found.items()} == {f"block_nvf_{i}": i * i for i in range(11)}


def test_seven_sites_take_turns_on_four_gpus_and_keep_what_they_save_on_swapping_out(tmp_path):
    source = """
    import pathlib
    import fake_gpus

    class Trainer(Executor):
        def handle_event(self, event_type, fl_ctx):
            saved = pathlib.Path(fl_ctx.get_engine().get_workspace().get_run_dir("job"), "turns")
            if event_type == EventType.SWAP_IN:
                self.turns = int(saved.read_text()) if saved.exists() else 0
            elif event_type == EventType.SWAP_OUT:
                saved.write_text(str(self.turns))

        def execute(self, task_name, shareable, fl_ctx, abort_signal):
            fake_gpus.take(20)
            self.turns += 1
            site = int(fl_ctx.get_identity_name()[-1])
            return DXO(DataKind.WEIGHT_DIFF, {"w": np.float32([site, self.turns])}).to_shareable()
    """
    env = fake_gpus.install(tmp_path, BUILD, 32, 32, 32, 32)
    run_executor(tmp_path, source, "-n", 7, "-t", 4, "-gpu", "0,1,2,3", rounds=2, env=env)
    assert weights(tmp_path / "run")["w"].tolist() == pytest.approx([4 + 4, 1 + 2])
    assert not (tmp_path / "gpus/failures").exists()


def test_a_script_that_answers_one_task_and_exits_is_started_for_each(tmp_path):
    source = 'flare.send(flare.FLModel(params={"w": flare.receive().params["w"] + site}))'
    run_client_api(tmp_path, source, rounds=5, clients=1)
    assert weights(tmp_path / "run")["w"].tolist() == [5, 5]


def test_tracking_goes_to_the_clients_state_folder(tmp_path):
    source = """
    from nvflare.client.tracking import SummaryWriter
    SummaryWriter().add_scalar("loss", np.float32(0.5), global_step=3)
    """
    run_client_api(tmp_path, dedent(source) + ADD_SITE, clients=1)
    (path,) = (tmp_path / "run/clients/site-1").rglob("tracking.jsonl")
    assert json.loads(path.read_text()) == {"key": "loss", "value": 0.5, "type": "SCALAR", "global_step": 3}


def test_a_job_without_init_is_told_to_have_one(tmp_path):
    result = run_client_api(tmp_path, ADD_SITE, start=None, status=2)
    assert "init: is required" in result.stderr


JOB_SCRIPT = """
import argparse
import numpy as np
from nvflare.app_common.np.recipes.fedavg import NumpyFedAvgRecipe
from nvflare.client.config import TransferType
from nvflare.recipe import SimEnv

def make(size):
    return np.ones(size)

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", default=9)
    rounds = parser.parse_args().rounds
    recipe = NumpyFedAvgRecipe(num_rounds=rounds, params_transfer_type=TransferType.FULL, {given})
    open("went-on", "w")
    recipe.execute(SimEnv(num_clients=2))
"""


@pytest.mark.parametrize(
    ("given", "start"),
    [
        ("model=[[1, 2], [3, 4]]", [[1, 2], [3, 4]]),
        ("initial_model=np.arange(3)", [0, 1, 2]),
        ("model={'class_path': 'job.make', 'args': {'size': 2}}", [1, 1]),
    ],
)
def test_the_starting_model_comes_from_the_job_script(tmp_path, given, start):
    (tmp_path / "job.py").write_text(JOB_SCRIPT.format(given=given))
    run_client_api(tmp_path, ADD_SITE.replace('"w"', '"numpy_key"'), start=None)
    found = weights(tmp_path / "run")["numpy_key"]
    assert found.dtype == np.float32 and (found == np.add(start, 1.5)).all()
    assert not (tmp_path / "went-on").exists()
    covey("run", tmp_path / "run/job.yaml", "--resume", "--set", "rounds=2")


@pytest.mark.parametrize(
    ("given", "words"), [("", "gives no model"), ("model=[1], initial_ckpt='a.npy'", "from a checkpoint")]
)
def test_a_job_script_with_no_usable_model_is_named(tmp_path, given, words):
    (tmp_path / "job.py").write_text(JOB_SCRIPT.format(given=given))
    assert words in run_client_api(tmp_path, ADD_SITE, start=None, status=2).stderr


def test_an_executor_gets_its_arguments_events_and_tasks(tmp_path):
    run_executor(
        tmp_path,
        """
        class Trainer(Executor):
            def __init__(self, step):
                super().__init__()
                self.step, self.seen = step, []

            def handle_event(self, event_type, fl_ctx):
                if event_type == EventType.START_RUN:
                    self.seen.append("start")
                elif event_type == EventType.END_RUN:
                    with open(fl_ctx.get_prop(FLContextKey.APP_ROOT) + "/seen", "w") as file:
                        print(fl_ctx.get_identity_name(), *self.seen, file=file)

            def execute(self, task_name, shareable, fl_ctx, abort_signal):
                self.seen.append(f"{task_name}:{shareable.get_header(AppConstants.CURRENT_ROUND)}")
                w = from_shareable(shareable).data["w"]
                if task_name == AppConstants.TASK_VALIDATION:
                    return DXO(DataKind.METRICS, {"mean": w.mean()}).to_shareable()
                meta = {MetaKey.NUM_STEPS_CURRENT_ROUND: 6, MetaKey.INITIAL_METRICS: {"before": w.mean()}}
                return DXO(DataKind.WEIGHTS, {"w": w + self.step}, meta).to_shareable()
        """,
        config={"step": 3},
        rounds=2,
        evaluate={"every": 2},
    )
    last = metrics(tmp_path / "run")[-1]
    assert (last["examples"], last["train"]["before"], last["test"]["mean"]) == (12, 3, 6)
    (seen,) = (tmp_path / "run/clients/site-2").rglob("seen")
    assert seen.read_text() == "site-2 start train:0 train:1 validate:1\n"


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("make_reply(ReturnCode.TASK_UNKNOWN)", "handle the task 'train'"),
        ("DXO(DataKind.METRICS, {}).to_shareable()", "expected WEIGHTS or WEIGHT_DIFF"),
        ("fl_ctx.get_peer_context()", "FLContext.get_peer_context is not covered"),
    ],
)
def test_an_executors_failure_is_reported_by_client(tmp_path, result, message):
    source = f"""
    class Trainer(Executor):
        def execute(self, task_name, shareable, fl_ctx, abort_signal):
            return {result}
    """
    stderr = run_executor(tmp_path, source, clients=1, status=1).stderr
    assert "site-1" in stderr
    assert message in stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import nvflare.client.lightning", "nvflare.client.lightning is not covered"),
        ("from nvflare.apis.dxo import from_file", "nvflare.apis.dxo.from_file is not covered"),
        ("import nvflare.client as flare; flare.IPCAgent", "nvflare.client.IPCAgent is not covered"),
        ("import nvflare.client as flare; flare.init(rank=1)", "a rank other than 0 is not covered"),
        ("import nvflare.client as flare; flare.receive()", "call flare.init() first"),
        (
            "from nvflare.apis.executor import Executor\nclass Mine(Executor): pass\nMine().modle",
            "Mine has no attribute 'modle'",
        ),
    ],
)
def test_what_is_not_covered_fails_by_name(source, message):
    assert message in in_python("nvflare", source).splitlines()[-1]


def test_an_executor_may_have_other_bases():
    source = """
    from abc import ABC
    from nvflare.apis.executor import Executor

    class Module:
        def __getattr__(self, name):
            return f"the module's {name}"

    class Mine(Executor, Module, ABC):
        pass

    print(Mine().layer)
    """
    assert in_python("nvflare", source) == "the module's layer\n"


def test_every_module_imports_with_only_the_standard_library():
    root = ROOT / "python/standins/nvflare"
    paths = (path.relative_to(root).with_suffix("") for path in root.rglob("*.py"))
    modules = [".".join(path.parts).replace(".__init__", "") for path in paths]
    assert in_python("nvflare", f"import {', '.join(modules)}; print('imported')") == "imported\n"


def test_an_entry_that_is_no_array_stays_at_the_site_and_comes_back(tmp_path):
    source = """
    while flare.is_running():
        params = flare.receive().params
        turns = params.get("_extra_state", {"turns": 0})["turns"] + 1
        flare.send(flare.FLModel(params={"w": params["w"] + turns, "_extra_state": {"turns": turns}}))
    """
    run_client_api(tmp_path, source, rounds=3)
    assert weights(tmp_path / "run")["w"].tolist() == [6, 6]
