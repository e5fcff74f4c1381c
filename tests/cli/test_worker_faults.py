"""Scripts that go wrong, and runs that are killed."""

import signal
from pathlib import Path

import pytest

from bare_jobs import bare_job, events, processes_with, run_bare, weight
from harness import metrics, start, summary, wait_until

ON_SECOND = "if index == 1:\n    print('last words'); "
CRASHES = {
    "raise ValueError('bad batch')": "exited with status 1",
    "sys.exit(0)": "exited without a reply",
    "os.abort()": "was killed by SIGABRT",
    "os.kill(os.getpid(), 9)": "was killed by SIGKILL",
    "connection.sendall(b'hello\\n'); time.sleep(100)": "expected a JSON object, found 'hello'",
    "connection.sendall(b'[' * 100000 + b'\\n'); time.sleep(100)": "more than 16 levels",
    "connection.sendall(b' ' * 20_000_000); time.sleep(100)": "over 16 MiB long",
    "reply['examples'] = -1": "examples: expected a whole number",
    "reply['tensors'] *= 2": "'w' is listed twice",
    "reply['tensors'][0]['shape'] = [2**62, 4]": "'w' goes past the end",
    "reply['tensors'][0]['dtype'] = 'complex64'": "unknown dtype 'complex64'",
    "del reply['tensors'][0]['offset']": "key 'offset' not found",
}
BAD_UPDATES = {
    "value = float('nan')": "a NaN or an infinity in 'w'",
    "value = float('inf'); reply['difference'] = True": "a NaN or an infinity in 'w'",
    "value = 3e38; reply['examples'] = 100": "a change of over 1e20 in 'w'",
    "reply['tensors'][0]['shape'] = [1]": "float32 of shape [1], and the model's is float32 of shape []",
    "reply['tensors'][0]['dtype'] = 'int32'": "is int32",
    "reply['tensors'][0]['name'] = 'v'": "extra tensor 'v'",
    "reply['tensors'] = []": "no tensor 'w'",
    "reply['examples'] = 0": "counts 0 examples",
}


@pytest.mark.parametrize("fault", [*CRASHES, *BAD_UPDATES])
def test_a_fault_is_reported_by_client_and_the_round_goes_on(tmp_path, fault):
    # A bad update is an answer, so it needs no quorum of less than all.
    text = run_bare(tmp_path, ON_SECOND + fault, round={"quorum": 2 if fault in CRASHES else "all"})
    (line,) = metrics(tmp_path / "run")
    assert (line["clients"], weight(tmp_path)) == (["site-1", "site-3"], 2)
    assert {**CRASHES, **BAD_UPDATES}[fault] in line["dropped"]["site-2"]
    assert "round 1: client 'site-2' " in text
    assert f"{line['dropped']['site-2']}; its log ends:\n  | last words\n" in text


def test_a_metric_that_some_clients_lack_is_warned_of(tmp_path):
    text = run_bare(tmp_path, "reply['metrics'] = {'loss': [0.1, None, None][index]}", rounds=2)
    assert text.count("the metric 'loss' covers only 1 of 3 examples") == 1


def test_a_missing_framework_suggests_its_stand_in(tmp_path):
    assert "set trainer.api: flower" in run_bare(tmp_path, "import flwr", status=1)


def test_a_crash_is_retried_and_then_counts(tmp_path):
    text = run_bare(tmp_path, ON_SECOND + "assert attempt == 3")
    assert text.count("'site-2' exited with status 1, and will be tried again") == 2
    (line,) = metrics(tmp_path / "run")
    assert (line["examples"], line["tasks"]["site-2"]["attempts"]) == (3, 3)


@pytest.mark.parametrize("retries", [0, 2])
def test_without_a_quorum_the_run_stops_and_can_be_resumed(tmp_path, retries):
    before = "assert (round, index) != (2, 1) or Path('fixed').exists(), 'bad batch'"
    keys = {"rounds": 2, "trainer": {"retries": retries}}
    text = run_bare(tmp_path, before, status=1, **keys)
    assert "round 2 cannot reach its quorum of 3 of 3 clients: client 'site-2' exited with status 1" in text
    assert "  | AssertionError: bad batch\n" in text
    assert str(tmp_path / "run/clients/site-2/log.txt") in text
    assert sum(event["client"] == "site-2" for event in events(tmp_path, "begin")) == 2 + retries
    assert (summary(tmp_path / "run")["status"], weight(tmp_path)) == ("failed", 2)
    (tmp_path / "fixed").touch()
    run_bare(tmp_path, before, "--resume", **keys)
    assert weight(tmp_path) == 4


def test_a_hang_is_cut_short_by_the_grace(tmp_path):
    before = "if index == 1 and round == 2: print('stuck'); time.sleep(1000)"
    text = run_bare(tmp_path, before, rounds=3, round={"quorum": 2, "grace": "2s"})
    assert [list(line["dropped"]) for line in metrics(tmp_path / "run")] == [[], ["site-2"], []]
    assert "(round.grace); its log ends:\n  | stuck\n" in text


def test_a_hang_without_a_quorum_meets_the_deadline(tmp_path):
    text = run_bare(tmp_path, ON_SECOND + "time.sleep(1000)", status=1, round={"deadline": "2s"})
    assert "client 'site-2' did not answer within 2.0s (round.deadline)" in text


def test_time_in_the_queue_is_not_counted(tmp_path):
    run_bare(
        tmp_path,
        "time.sleep(0.5)",
        "-t",
        1,
        clients=5,
        round={"quorum": 1, "grace": "1500ms", "deadline": "2s"},
    )
    assert metrics(tmp_path / "run")[0]["dropped"] == {}


def test_when_every_update_is_dropped_the_run_stops(tmp_path):
    assert "every update was dropped (client 'site-1'" in run_bare(tmp_path, "value = float('nan')", status=1)


def test_a_flood_of_output_is_bounded(tmp_path):
    text = run_bare(
        tmp_path, ON_SECOND + "[print('\\x1b[2J' + 'x' * 1000) for _ in range(40000)]; print('the end')"
    )
    assert text.count("client 'site-2' has printed over 8.0 MiB") == 1
    assert "\x1b" not in text
    assert len(text) < 20000
    logs = list((tmp_path / "run/clients/site-2").glob("*.txt"))
    assert sum(path.stat().st_size for path in logs) < 17 << 20
    assert "the end\n" in (tmp_path / "run/clients/site-2/log.txt").read_text()
    assert weight(tmp_path) == 2


def test_a_script_that_leaves_after_each_task_is_started_again(tmp_path):
    before = "Path(str(os.getpid())).exists() and sys.exit(); Path(str(os.getpid())).touch()"
    assert "warning" not in run_bare(tmp_path, before, rounds=2, trainer={"retries": 0})
    assert weight(tmp_path) == 4


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_run(tmp_path, ending):
    """Each task starts a daemon, in a session of its own, that ignores SIGTERM."""
    before = (
        "import subprocess\n"
        "subprocess.run(['sh', '-c', 'trap \"\" TERM; sleep 1000 &'], start_new_session=True)\n"
        f"Path(client).touch(); time.sleep({1000 if ending else 0})"
    )
    (tmp_path / "tmp").mkdir()
    shared_memory = set(Path("/dev/shm").iterdir())
    mark = f"MARK={tmp_path}"
    env = {"MARK": str(tmp_path), "TMPDIR": str(tmp_path / "tmp")}
    process = start("run", bare_job(tmp_path, before), "--out", tmp_path / "run", "-t", 3, env=env)
    if ending:
        wait_until(lambda: len(list(tmp_path.glob("site-*"))) == 3)
        assert len(processes_with(mark)) >= 10
        process.send_signal(ending)
    assert process.wait() == {None: 0, signal.SIGTERM: 143, signal.SIGKILL: -9}[ending]
    if ending == signal.SIGKILL:
        wait_until(lambda: not processes_with(mark))
    assert processes_with(mark) == []
    assert list((tmp_path / "tmp").iterdir()) == []
    assert not any("covey" in path.name for path in set(Path("/dev/shm").iterdir()) - shared_memory)
