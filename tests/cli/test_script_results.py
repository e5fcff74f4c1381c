"""What a run makes of scripts that learn nothing or hang, and of unusual weights and metrics."""

import signal

import numpy as np
import pytest

from bare_jobs import bare_job, run_bare, weight
from client_scripts import kept, run_script
from federations import NAMES, NATIVE_JOB, SCRIPT_JOB
from harness import covey, metrics, model_bytes, start, summary, weights

UNCHANGED = "value -= index + 1\n"
NAN_LOSS = "reply['metrics'] = {'loss': None}\n"


@pytest.mark.parametrize(
    ("before", "rounds", "message"),
    [
        (
            UNCHANGED + NAN_LOSS,
            4,
            "every loss was NaN or infinite in the last 4 rounds, and no weight changed",
        ),
        (UNCHANGED, 50, "no weight changed in "),
        ("if round > 2: " + NAN_LOSS, 50, "every loss was NaN or infinite in the last "),
    ],
)
def test_a_run_that_learns_nothing_fails(tmp_path, before, rounds, message):
    for flags in ([], ["--resume"]):
        assert message in run_bare(tmp_path, before, *flags, rounds=rounds, status=1)
        assert summary(tmp_path / "run")["status"] == "failed"
    assert summary(tmp_path / "run")["rounds"] <= 8
    run_bare(tmp_path, "", "--resume", rounds=9)
    assert summary(tmp_path / "run")["status"] == "finished"


def test_a_warm_up_and_some_nan_losses_are_no_failure(tmp_path):
    before = (
        f"if round != 3: {UNCHANGED}reply['metrics'] = {{'loss': 1 if (round, index) == (4, 0) else None}}"
    )
    assert "metrics that are NaN or infinite are left out: loss" in run_bare(tmp_path, before, rounds=7)
    assert weight(tmp_path) == 2
    assert metrics(tmp_path / "run")[0]["left_out"] == {"train": {"loss": "NaN or infinite"}}


def test_statistics_that_move_are_not_learning(tmp_path):
    script = """
        import numpy as np
        for task in covey.tasks({"w": np.ones(2), "bn.running_mean": np.zeros(2), "batches": np.array(0)}):
            task.reply({name: array + (name != "w") for name, array in task.weights.items()})
    """
    assert "no weight changed" in run_script(tmp_path, script, status=1).stderr


def test_sites_whose_losses_are_all_nan_stop_their_server(federation):
    server = federation.server(SCRIPT_JOB, clients=["north"])
    federation.site("north", federation.script("task.reply(update, metrics={'loss': np.nan}); continue"))
    assert "every loss was NaN or infinite in the last 3 rounds" in server.ends(1)


def test_a_swarm_that_changes_no_weight_halts(swarm):
    site = swarm.script("update['w'] = task.weights['w']")
    for peer in [swarm.peer(name, {**SCRIPT_JOB, "clients": NAMES[:2]}, site) for name in NAMES[:2]]:
        assert "no weight changed in 3 rounds" in peer.ends(1)


def test_the_result_names_the_clients_that_were_dropped(tmp_path):
    job = bare_job(tmp_path, "if index == 1: value = float('nan')", rounds=2)
    assert "\ndropped: 2 updates, of site-2 (2)\n" in covey("run", job, "--out", tmp_path / "run").stdout


def test_a_hung_worker_is_named_with_its_last_words_before_the_deadline(tmp_path):
    before = "if (round, index) == (2, 0): print('stuck'); time.sleep(1000)"
    job = bare_job(tmp_path, before, rounds=2, clients=1, round={"deadline": "10s"})
    process = start("run", job, "--out", tmp_path / "run", "--quiet")
    first = next(line for line in process.stderr if "round 2" in line)
    second = next(process.stderr)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert first.startswith("warning: round 2: waiting for client 'site-1', after ")
    assert second == "  | stuck\n"


def batch_norm_script(start, variance):
    """Clients move every array but the variance by -0.01, and the variance half way to 0.01."""
    return f"""
        import numpy as np
        zeros, ones = np.zeros(4), np.ones(4)
        for task in covey.tasks([np.ones((4, 4)), {start}]):
            update = [array - 0.01 if array.ndim else array + 1 for array in task.weights]
            update[{variance}] = 0.5 * task.weights[{variance}] + 0.005
            task.reply(update)
    """


@pytest.mark.parametrize("server", [{"momentum": 0.9}, {"optimizer": "adam", "lr": 0.5}, {"lr": 3}])
@pytest.mark.parametrize("start", ["ones, zeros, zeros, ones", "ones * 3, ones, zeros, ones, np.array(9)"])
def test_batch_norms_statistics_in_a_list_bypass_the_optimiser(tmp_path, server, start):
    run_script(tmp_path, batch_norm_script(start, 4), rounds=4, server=server)
    found = weights(tmp_path / "run")
    assert found["4"] == pytest.approx([0.01 + 0.99 / 16] * 4)
    assert found["3"] == pytest.approx([-0.04] * 4)
    assert found["0"].max() < 0.95


def test_statistics_that_cannot_be_recognised_are_asked_for(tmp_path):
    script = batch_norm_script("-ones, ones", 2)
    text = run_script(tmp_path, script, rounds=4, server={"momentum": 0.9}, status=2).stderr
    assert "server.buffers is required" in text and "any of 2)" in text
    run_script(tmp_path, script, rounds=2)
    run = ["run", tmp_path / "job.yaml", "--out", tmp_path / "run", "--resume", "--set", "rounds=4"]
    assert "server.buffers is required" in covey(*run, "--set", "server.momentum=0.9", status=2).stderr
    covey(*run, "--set", "server={momentum: 0.9, buffers: [1, 2]}")
    assert weights(tmp_path / "run")["2"] == pytest.approx([0.01 + 0.99 / 16] * 4)


MASKED = """
    import numpy as np
    mask = np.triu(np.full((3, 3), -np.inf, "{dtype}"), 1)
    for task in covey.tasks({{"w": np.ones(2), "mask": mask}}):
        assert (task.weights["mask"] == mask).all()
        if task.index == 0:
            task.reply({{"w": task.weights["w"] + 1, "mask": mask}})
        elif task.index == 1:
            task.reply({{"w": np.ones(2), "mask": mask - mask}}, difference=True)
        else:
            task.reply({{"w": np.ones(2), "mask": mask.T}})
"""


@pytest.mark.parametrize(
    ("dtype", "server"), [("float32", {"optimizer": "adam", "lr": 0.1}), ("float64", {"aggregate": "median"})]
)
def test_a_mask_of_infinities_passes_through_a_run_a_resume_and_an_init(tmp_path, dtype, server):
    script = MASKED.format(dtype=dtype)
    run_script(tmp_path, script, clients=3, server=server)
    covey("run", tmp_path / "job.yaml", "--out", tmp_path / "run", "--resume", "--set", "rounds=2")
    covey("run", tmp_path / "job.yaml", "--out", tmp_path / "next", "--set", "init=run/model.safetensors")
    for run in (tmp_path / "run", tmp_path / "next"):
        np.testing.assert_array_equal(weights(run)["mask"], np.triu(np.full((3, 3), -np.inf), 1))
        assert metrics(run)[-1]["dropped"] == {"site-3": "the update has a NaN or an infinity in 'mask'"}


def test_a_mask_passes_through_a_server(federation):
    site = federation.script("update['mask'] = task.weights['mask']")
    script = federation.folder / "train.py"
    script.write_text(
        script.read_text().replace('"count": np', '"mask": np.array([0, -np.inf]), "count": np')
    )
    for rounds, flags in ((1, []), (2, ["--resume"])):
        server = federation.server(SCRIPT_JOB, *flags, rounds=rounds, clients=["north"])
        federation.site("north", site).ends()
        server.ends()
    assert weights(federation.run)["mask"].tolist() == [0, -np.inf]


def test_entries_that_are_no_arrays_stay_with_the_script_and_a_float_is_averaged(tmp_path):
    run_script(
        tmp_path,
        """
        import numpy as np
        notes = {"version": 2, "name": "net", "block._extra_state": {"rates": [0.5], "kinds": {1, 2}}}
        for task in covey.tasks({"w": np.zeros(1), "temperature": 1.0, **notes}):
            keep((task.weights, notes))
            task.reply({**task.weights, "temperature": 2.0 + task.index, "version": 3})
        """,
    )
    seen, notes = kept(tmp_path)
    assert seen == {"w": [0], "temperature": 2.5, **notes} and type(seen["temperature"]) is float
    assert weights(tmp_path / "run").keys() == {"w", "temperature"}
    assert "not shared: 'version', 'name'" in (tmp_path / "run/clients/site-1/log.txt").read_text()


def test_lists_of_any_depth_are_metrics(tmp_path):
    result = run_script(
        tmp_path,
        """
        import numpy as np
        for task in covey.tasks([np.zeros(1)]):
            values = [task.index, 1] if task.kind == "train" else {"spread": np.eye(2) * task.index}
            task.reply([np.ones(1)], metrics=values)
        """,
    )
    (line,) = metrics(tmp_path / "run")
    assert (line["train"]["metrics"], line["test"]["spread"]) == ([0.5, 1], [0.5, 0, 0, 0.5])
    assert "test: spread [0.5, 0, 0, 0.5]\n" in result.stdout
    assert "damaged" not in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    ("examples", "expected"),
    [("0", {"score": 1, "examples": 0}), ("task.index // 2", {"score": 2, "examples": 1})],
)
def test_evaluations_of_no_examples_count_only_if_all_are_so(tmp_path, examples, expected):
    script = f"""
        import numpy as np
        for task in covey.tasks([np.zeros(1)]):
            count = 1 if task.kind == "train" else {examples}
            task.reply([np.ones(1)], examples=count, metrics={{"score": task.index}})
    """
    text = run_script(tmp_path, script, clients=3).stderr
    assert summary(tmp_path / "run")["test"] == expected
    assert ("every client counted 0 examples" in text) == (examples == "0")


def test_an_evaluation_with_nothing_in_it_is_warned_of(tmp_path):
    script = """
        import numpy as np
        for task in covey.tasks([np.zeros(1)]):
            task.reply([np.ones(1)], examples=int(task.kind == "train"))
    """
    assert "the evaluation of round 1 has no score" in run_script(tmp_path, script).stderr


def test_a_sites_metrics_are_kept_or_named(federation):
    site = federation.script("""
        values = {'loss': 1, 'curve': [0] * 100_001, 'n' * 201: 1, **{f'a{n:03}': n for n in range(1000)}}
        trains = task.kind == 'train'
        task.reply(update, examples=int(trains), metrics=values if trains else {'loss': task.index})
        continue""")
    server = federation.server(SCRIPT_JOB, rounds=1, clients=NAMES[:2], evaluate={"every": 1})
    for member in (*[federation.site(name, site) for name in NAMES[:2]], server):
        assert "over the limits of a site's message are left out: a999, curve, nnn" in member.ends()
    (line,) = metrics(federation.run)
    assert (line["train"]["loss"], line["train"]["a998"]) == (1, 998)
    assert list(line["left_out"]["train"]) == ["a999", "curve", "n" * 100 + "..."]
    assert line["test"] == {"loss": 0.5, "examples": 0}


def test_a_site_with_no_gpu_trains_a_tf32_job_in_fp32(federation):
    job = {**NATIVE_JOB, "clients": ["north"]}
    server = federation.server(job, precision="tf32")
    site = federation.site("north", None, "--stay")
    server.ends()
    assert "trains in fp32" in site.says("waiting for the next job").log
    first, federation.run = federation.run, federation.folder / "fp32"
    federation.server(job, precision="fp32").ends()
    assert model_bytes(first) == model_bytes(federation.run)
