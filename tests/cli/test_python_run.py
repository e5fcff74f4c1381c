"""covey.run(), in a Python of its own."""

import json
import os
import signal
import subprocess
import sys

from harness import (
    BUILD,
    PATIENCE,
    ROOT,
    SMALL_JOB,
    covey,
    environment,
    summary,
    wait_until,
    write_job,
)
from manual import block


def python(source, folder):
    env = environment({"PYTHONPATH": str(ROOT / "python"), "PATH": f"{BUILD}:{os.environ['PATH']}"})
    command = [sys.executable, "-B", "-c", "import covey, json, pathlib, numpy\n" + source]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, env=env, text=True, **pipes)


def printed(source, folder):
    output, errors = python(source, folder).communicate(timeout=PATIENCE)
    assert output, errors
    return json.loads(output)


def test_a_file_and_a_dict_give_the_commands_model(tmp_path):
    covey("run", write_job(tmp_path), "--out", tmp_path / "run", "--set", "local.lr=1e-5")
    source = f"""
first = covey.run(pathlib.Path("job.yaml"), set={{"local.lr": 1e-5, "rounds": numpy.int64(2)}})
first = covey.run("job.yaml", set={{"local": {{"lr": 1e-5}}}}, out=first.folder, resume=True)
second = covey.run({SMALL_JOB}, set={{"local.lr": 1e-5}}, out="-odd name", device="cpu", quiet=True)
runs = first, second
print(json.dumps([[str(run.weights), run.metrics[-1]["round"], run.summary["status"]] for run in runs]))
"""
    for path, *rest in printed(source, tmp_path):
        assert (tmp_path / path).read_bytes() == (tmp_path / "run/model.safetensors").read_bytes()
        assert rest == [3, "finished"]
    assert not list(tmp_path.glob(".job-*"))


def test_a_refusal_raises_with_its_cause_and_next_step(tmp_path):
    source = f"""
try:
    covey.run({{**{SMALL_JOB}, "cohrot": 2}})
except covey.RunError as error:
    print(json.dumps([error.status, str(error)]))
"""
    status, message = printed(source, tmp_path)
    assert status == 2
    assert message.startswith("the job: unknown key 'cohrot'")
    assert "did you mean 'cohort'" in message


def test_an_interrupt_leaves_a_checkpoint(tmp_path):
    write_job(tmp_path, rounds=10**9)
    source = "import signal; signal.signal(2, signal.default_int_handler); covey.run('job.yaml', out='run')"
    with python(source, tmp_path) as process:
        wait_until((tmp_path / "run/model.safetensors").exists)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=PATIENCE)[1]
    assert summary(tmp_path / "run")["status"] == "stopped"


def test_a_jobs_python_is_the_callers_own(tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/python3").symlink_to("/bin/false")
    source = f"""
import os
os.environ["PATH"] = "{tmp_path}/other:" + os.environ["PATH"]
print(len(covey.run("{ROOT}/examples/numpy/job.yaml", set={{"rounds": 2}}).metrics))
"""
    assert printed(source, tmp_path) == 2


def test_the_manuals_example(tmp_path):
    write_job(tmp_path)
    output = python(block("docs/notebooks.md", "covey.run", "python"), tmp_path).communicate()[0]
    assert "'accuracy'" in output and output.endswith("model.safetensors\n")


def test_arrays_and_a_sweep_over_maps(tmp_path):
    source = """
x = numpy.arange(40.0).reshape(20, 2) / 40
data = {"train": (x, x[:, 0] > 0.5), "partition": {"clients": 2}}
sweep = {"algorithm": ["fedavg", {"name": "feddyn", "alpha": 0.5}], "local.lr": [1e-5]}
print(json.dumps(list(covey.run(model="logistic", data=data, rounds=1, sweep=sweep).runs)))
"""
    assert printed(source, tmp_path) == [
        "algorithm=fedavg,local.lr=1e-05",
        "algorithm={name: feddyn, alpha: 0.5},local.lr=1e-05",
    ]
