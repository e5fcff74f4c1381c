"""Trainer jobs: how workers are started and used again, and what the run makes of their replies."""

import json
import os
import signal
import sys

import numpy as np
import pytest
import yaml

from bare_jobs import COMMAND, bare_job, events, most_at_once, run_bare, weight
from client_scripts import run_script
from harness import covey, metrics, model_bytes, refusal, start, summary, wait_until, weights


def test_a_worker_in_any_language_trains_and_evaluates(tmp_path):
    run_bare(
        tmp_path, "reply['examples'] = index + 1; print('hello', client)", rounds=2, evaluate={"every": 1}
    )
    step = (1 * 1 + 2 * 2 + 3 * 3) / 6
    assert weight(tmp_path) == pytest.approx(2 * step)
    first, second = metrics(tmp_path / "run")
    assert (first["clients"], first["examples"]) == (["site-1", "site-2", "site-3"], 6)
    assert second["train"] == {"weight": pytest.approx(step), "examples": 6}
    assert (
        second["test"]
        == summary(tmp_path / "run")["test"]
        == {"weight": pytest.approx(2 * step), "examples": 3}
    )
    for client in first["clients"]:
        log = (tmp_path / "run/clients" / client / "log.txt").read_text()
        assert log.startswith(f"--- round 1 ---\nhello {client}\n--- round 2 ---\nhello {client}\n")
        assert (tmp_path / "run/clients" / client / "state").is_dir()


def test_workers_stay_warm_across_rounds_and_clients(tmp_path):
    run_bare(tmp_path, "wait_for(lambda: len(begun()) > 1)", "-n", 7, "-t", 2, rounds=3)
    assert len(events(tmp_path, "end")) == 21
    assert len({event["pid"] for event in events(tmp_path)}) == most_at_once(events(tmp_path)) == 2
    logs = "".join(path.read_text() for path in tmp_path.glob("run/clients/*/log.txt"))
    assert logs.count("stopped; final: True") == 2


@pytest.mark.parametrize("binding", [{"command": [*COMMAND, "{index}"]}, {"env": {"OWN": "{state_dir}"}}])
def test_a_worker_whose_start_names_its_client_serves_no_other(tmp_path, binding):
    run_bare(tmp_path, "", "-t", 1, rounds=2, trainer=binding)
    assert len({(event["client"], event["pid"]) for event in events(tmp_path)}) == 3
    assert len({event["pid"] for event in events(tmp_path)}) == 3


def test_marks_expand_once_and_no_shell_is_involved(tmp_path):
    name = "a b;$(touch x){index}"
    trainer = {
        "command": " ".join(COMMAND) + " '{client}' \"{job_dir}/$HOME\" {other}",
        "env": {"OWN": "{index}:{state_dir}", "EVENTS": "{job_dir}/events"},
        "workdir": "{state_dir}",
    }
    seen = "[sys.argv[1:], os.environ['OWN'], os.environ['OMP_NUM_THREADS']]"
    before = f"Path('seen').write_text(json.dumps({seen}))"
    run_bare(tmp_path, before, clients=[name], trainer=trainer, env={"OMP_NUM_THREADS": "5"})
    state = tmp_path / "run/clients" / name / "state"
    assert json.loads((state / "seen").read_text()) == [
        [name, f"{tmp_path}/$HOME", "{other}"],
        f"0:{state}",
        "5",
    ]


def test_a_worker_keeps_its_cores_whatever_openmp_is_told(tmp_path):
    before = f"assert len(os.sched_getaffinity(0)) == {len(os.sched_getaffinity(0))}"
    run_bare(tmp_path, before, env={"OMP_PROC_BIND": "true"})
    assert weight(tmp_path) == 2


def test_config_keeps_its_types_in_the_resolved_job_too(tmp_path):
    config = {
        "whole": 3,
        "real": 1e-3,
        "text": "007",
        "truth": True,
        "word": "true",
        "none": None,
        "deep": {"list": [1, "a"]},
    }
    source = f"""
        import json, numpy
        for task in covey.tasks([numpy.zeros(1)]):
            assert json.dumps(task.config) == {json.dumps(config)!r}, task.config
            task.reply([numpy.ones(1)])
    """
    run_script(tmp_path, source, trainer={"config": config})
    covey("run", tmp_path / "run/job.yaml", "--out", tmp_path / "again")
    assert yaml.safe_load((tmp_path / "again/job.yaml").read_text())["trainer"]["config"] == config


def test_the_sum_has_one_order_however_the_replies_come(tmp_path):
    """In float32 these cancel to 3 in the clients' order, and to 0 in the reverse."""
    values = "value = [1e8, -1e8, 1, 1, 1][index]\n"
    reverse = (
        "wait_for(lambda: sum(event['event'] == 'end' for event in events()) >= 4 - index); time.sleep(0.02)"
    )
    run_bare(tmp_path, values + reverse, "-t", 5, clients=5, server={"screen": False})
    assert [event["client"] for event in events(tmp_path, "end")] == [f"site-{n}" for n in (5, 4, 3, 2, 1)]
    assert weight(tmp_path) == pytest.approx(3 / 5)


def test_seeds_follow_the_seed_the_round_and_the_name(tmp_path):
    def seeds(name, **keys):
        run_bare(tmp_path / name, rounds=2, **keys)
        return {
            (event["client"], event["round"]): event["seed"] for event in events(tmp_path / name, "begin")
        }

    first = seeds("first", clients=["a", "b"])
    assert first == seeds("reordered", clients=["b", "a"])
    assert len({*first.values(), *seeds("other", clients=["a", "b"], seed=1).values()}) == 8


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"server": {"aggregate": "median"}}, 2),
        ({"server": {"lr": 0.5}}, 103 / 6),
        ({"server": {"lr": 0.5, "buffers": ["w"]}}, 103 / 3),
        ({"privacy": {"clip": 1.5, "noise_multiplier": 0.01}}, pytest.approx(4 / 3, abs=0.04)),
    ],
)
def test_the_server_rules_apply(tmp_path, keys, expected):
    run_bare(tmp_path, "value = [1, 2, 100][index]", **keys)
    assert weight(tmp_path) == (pytest.approx(expected) if isinstance(expected, int | float) else expected)


def test_adam_moves_parameters_and_leaves_statistics_and_counters_to_the_mean(tmp_path):
    source = """
        import numpy as np
        model = {"fc": np.zeros(2, "float32"), "bn.running_mean": np.zeros(2), "seen": np.array(2**60 + 1)}
        for task in covey.tasks(model):
            task.reply({name: array + 1 + task.index for name, array in task.weights.items()})
    """
    run_script(tmp_path, source, rounds=2, server={"optimizer": "adam", "lr": 0.1})
    found = weights(tmp_path / "run")
    expected, mean, square = 0, 0, 1e-6
    for _ in range(2):
        mean, square = 0.9 * mean + 0.1 * 1.5, 0.99 * square + 0.01 * 1.5**2
        expected += 0.1 * mean / (np.sqrt(square) + 1e-3)
    np.testing.assert_allclose(found["fc"], expected, rtol=1e-6)
    assert found["bn.running_mean"].tolist() == [3, 3]
    # 2.5 rounds to 2, and then 3.5 to 4.
    assert (found["seen"].dtype, int(found["seen"])) == (np.int64, 2**60 + 4)


def test_a_stopped_run_resumes_to_the_same_bytes(tmp_path):
    keys = {"rounds": 4, "cohort": 2, "server": {"optimizer": "yogi", "lr": 0.1}}
    before = "if round == 3 and Path('hang').exists(): time.sleep(100)"
    run_bare(tmp_path / "unbroken", before, **keys)
    (tmp_path / "hang").touch()
    process = start("run", bare_job(tmp_path, before, **keys), "--out", tmp_path / "run")
    wait_until(lambda: any(event["round"] == 3 for event in events(tmp_path)))
    process.send_signal(signal.SIGINT)
    assert "after round 2, with a checkpoint written" in process.communicate()[1]
    assert (process.returncode, summary(tmp_path / "run")["status"]) == (130, "stopped")
    (tmp_path / "hang").unlink()
    assert "resuming from round 2" in run_bare(tmp_path, before, "--resume", **keys)
    assert model_bytes(tmp_path / "run") == model_bytes(tmp_path / "unbroken/run")
    assert "clients was 3 and is now 4" in run_bare(tmp_path, before, "--resume", "-n", 4, status=2, **keys)
    assert summary(tmp_path / "run")["status"] == "finished"


def test_a_sweep_runs_one_after_another(tmp_path):
    run_bare(tmp_path, "", "--sweep", "server.lr=1,2")
    assert [float(weights(tmp_path / f"run/server.lr={lr}")["w"]) for lr in (1, 2)] == [2, 4]


def test_a_model_of_many_tensors_passes(tmp_path):
    """Its description is larger than a socket's buffer."""
    source = """
        import numpy as np
        for task in covey.tasks({f"{'layer.' * 20}{n}": np.float32(n) for n in range(4000)}):
            task.reply({name: array + np.float32(task.index) for name, array in task.weights.items()})
    """
    run_script(tmp_path, source)
    assert sorted(map(float, weights(tmp_path / "run").values())) == [n + 0.5 for n in range(4000)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"trainer": {"command": ["no-such-python"]}}, "cannot run 'no-such-python': No such file"),
        ({"trainer": {"command": "python 'open"}}, "with every quote closed"),
        ({"trainer": {"workdir": "missing"}}, "missing is not a folder"),
        ({"trainer": {"gpu_memory": 20}}, "a size with its unit"),
        ({"trainer": {"gpus_per_client": 1}}, "CUDA_VISIBLE_DEVICES hides every GPU"),
        ({"trainer": {"env": {"CUDA_VISIBLE_DEVICES": 0}}}, "choose GPUs with `gpus`"),
        ({"trainer": {"api": "nvflare"}}, "init: is required"),
        ({"trainer": {"api": "flower"}}, "trainer.app"),
        ({"trainer": {"comand": "x"}}, "did you mean"),
        ({"clients": ["a", "a"]}, "listed twice"),
        ({"clients": ["../a"]}, "cannot be a folder's name"),
        ({"cohort": 4}, "more than the number of clients"),
        ({"round": {"grace": "soon"}}, "expected a length of time"),
        ({"round": {"quorum": 4}}, "more than the 3 clients of a round"),
        ({"init": "missing.npz"}, "cannot read"),
    ],
)
def test_a_bad_trainer_job_is_refused_and_leaves_nothing(tmp_path, keys, message):
    assert message in refusal("run", bare_job(tmp_path, **keys), cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["job.yaml"]


@pytest.mark.parametrize("command", [["data"], ["eval", "--weights", "w"], ["run", "--explain"]])
def test_the_engines_commands_refuse_a_trainer_job(tmp_path, command):
    assert "is for the native engine" in refusal(*command, bare_job(tmp_path))


def test_a_program_that_never_asks_for_a_task_is_told_so(tmp_path):
    text = run_bare(tmp_path, status=1, trainer={"command": [sys.executable, "-c", "print('done')"]})
    assert "exited without asking Covey for a task; its log ends:\n  | done\n" in text
    assert summary(tmp_path / "run")["status"] == "failed"
    run_bare(tmp_path, "", "--resume")
    assert weight(tmp_path) == 2
