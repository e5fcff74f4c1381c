"""A client's state folder goes with the run: it holds what the counted tasks wrote, and nothing else."""

import os
import signal

import pytest

from bare_jobs import COMMAND, bare_job, events, run_bare, weight
from federations import NAMES, SCRIPT_JOB
from harness import metrics, start, summary, wait_until, weights
from swarms import first_paused

# A client's n-th counted task adds n to the model.
COUNTING = """\
file = Path(state_dir, 'count')
count = int(file.read_text()) + 1 if file.exists() else 1
file.write_text(str(count))
value += count - index - 1
"""

# The same at a site, where each task also leaves its kind and round.
AT_SITE = """\
with open(task.state_dir + '/tasks', 'a+') as file:
    print(task.kind, task.round, file=file, flush=True)
    file.seek(0)
    update['w'] = task.weights['w'] + file.read().count('train')
"""


def count_of(folder, client="site-1"):
    return int((folder / "run/clients" / client / "state/count").read_text())


def tasks_in(folder):
    (file,) = folder.glob("clients/*/state/tasks")
    return file.read_text().splitlines()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("earlier_rounds", [0, 2])
def test_a_resumed_run_has_the_state_of_its_checkpoint(tmp_path, ending, earlier_rounds):
    before = (
        COUNTING + "if round == 5 and not Path('reached').exists(): Path('reached').touch(); time.sleep(1000)"
    )
    keys = {"clients": 2, "evaluate": {"every": 1}}
    if earlier_rounds:
        run_bare(tmp_path, before, rounds=earlier_rounds, **keys)
    process = start(
        "run", bare_job(tmp_path, before, rounds=6, **keys), "--out", tmp_path / "run", "--resume"
    )
    wait_until((tmp_path / "reached").exists)
    process.send_signal(ending)
    process.communicate()
    run_bare(tmp_path, before, "--resume", rounds=6, **keys)
    assert (weight(tmp_path), count_of(tmp_path), count_of(tmp_path, "site-2")) == (21, 6, 6)


def test_the_state_goes_back_to_the_previous_checkpoint_too_with_few_copies_kept(tmp_path):
    for rounds in (10, 20):
        run_bare(tmp_path, COUNTING, "--resume", rounds=rounds, clients=3, cohort=2)
    expected = weight(tmp_path)
    assert len(list((tmp_path / "run/clients/site-1/earlier-states").iterdir())) <= 4
    (tmp_path / "run/checkpoint/latest.ckpt").write_text("damaged")
    run_bare(tmp_path, COUNTING, "--resume", rounds=20, clients=3, cohort=2)
    assert summary(tmp_path / "run")["resumed_from"] < 20
    assert weight(tmp_path) == expected
    assert count_of(tmp_path) == sum("site-1" in line["clients"] for line in metrics(tmp_path / "run"))


def test_a_retry_starts_from_the_same_files(tmp_path):
    before = """\
state = Path(state_dir)
if round == 1:
    (state / 'deep/er').mkdir(parents=True)
    (state / 'deep/er/kept').write_text('old')
    (state / 'link').symlink_to('/nowhere')
    (state / 'file').write_text('a file')
    os.utime(state / 'file', (5, 5))
elif attempt < 3:
    (state / 'deep/er/kept').write_text('new')
    (state / 'link').unlink()
    (state / 'file').unlink()
    (state / 'file/now a folder').mkdir(parents=True)
    (state / 'extra').touch()
    os.abort()
"""
    run_bare(tmp_path, COUNTING + before, rounds=2, clients=1)
    state = tmp_path / "run/clients/site-1/state"
    assert (weight(tmp_path), metrics(tmp_path / "run")[1]["tasks"]["site-1"]["attempts"]) == (3, 3)
    assert sorted(path.name for path in state.iterdir()) == ["count", "deep", "file", "link"]
    assert ((state / "deep/er/kept").read_text(), os.readlink(state / "link")) == ("old", "/nowhere")
    assert ((state / "file").read_text(), (state / "file").stat().st_mtime) == ("a file", 5)


def test_a_dropped_update_leaves_no_state_and_is_in_the_summary(tmp_path):
    before = COUNTING + "if index == 1 and round in (2, 4): value = float('nan')"
    run_bare(tmp_path, before, rounds=3, clients=2)
    run_bare(tmp_path, before, "--resume", rounds=4, clients=2)
    assert weight(tmp_path) == 1 + 2 + (3 + 2) / 2 + 4
    assert (count_of(tmp_path), count_of(tmp_path, "site-2")) == (4, 2)
    assert summary(tmp_path / "run")["dropped"] == {"site-2": 2}


def test_a_bound_worker_that_remembers_an_undone_task_is_started_again(tmp_path):
    before = """\
file = Path(state_dir, 'count')
sys.count = getattr(sys, 'count', int(file.read_text()) if file.exists() else 0) + 1
file.write_text(str(sys.count))
if index == 1 and round == 2: value = float('nan')
"""
    run_bare(tmp_path, before, rounds=3, clients=2, trainer={"command": [*COMMAND, "{index}"]})
    assert (count_of(tmp_path), count_of(tmp_path, "site-2")) == (3, 2)
    assert len({event["pid"] for event in events(tmp_path)}) == 3


def test_a_file_that_does_not_change_is_stored_once(tmp_path):
    run_bare(tmp_path, COUNTING + "if round == 1: Path(state_dir, 'data').write_text('rows')", clients=1)
    run_bare(tmp_path, COUNTING, "--resume", clients=1, rounds=3)
    copies = list(tmp_path.glob("run/clients/site-1/earlier-states/*/data"))
    assert (len(copies), len({path.stat().st_ino for path in copies})) == (2, 1)


def test_a_site_goes_back_with_its_server_and_forgets_what_was_dropped(federation):
    site = federation.script(
        AT_SITE
        + "if (task.kind, task.round) == ('train', 4): wait_for('go')\n"
        + "if task.index == 1 and task.round in (2, 5): update['w'] *= np.nan"
    )
    job = {**SCRIPT_JOB, "rounds": 5, "clients": NAMES[:2], "evaluate": {"every": 3}}
    server = federation.server(job)
    sites = [federation.site(name, site, "--out", f"at-{name}") for name in NAMES[:2]]
    wait_until(lambda: {"north train 4", "east train 4"} <= set(federation.tasks()))
    for member in (server, sites[1]):
        member.kill()
    (federation.folder / "go").touch()
    sites[1] = federation.site("east", site, "--out", "at-east")
    for member in (federation.server(job, "--resume"), *sites):
        member.ends()
    assert weights(federation.run)["w"].tolist() == [1 + 2 + (3 + 2) / 2 + (4 + 3) / 2 + 5] * 4
    assert tasks_in(federation.folder / "at-east") == [
        "train 1",
        "train 3",
        "evaluate 3",
        "train 4",
        "evaluate 5",
    ]


def test_a_peer_keeps_only_the_rounds_that_the_ledger_counts(swarm):
    site = swarm.script(AT_SITE + "if task.index == 1 and task.round in (1, 4): update['w'] *= np.nan")
    job, env = {**SCRIPT_JOB, "rounds": 4}, {"COVEY_SWARM_PAUSE": "merged 2"}
    peers = {name: swarm.peer(name, job, site, "--lease", "2s", env=env) for name in NAMES}
    peers.pop(first_paused(peers)).kill()
    for name, peer in peers.items():
        peer.ends()
        counted = [f"train {line['round']}" for line in metrics(swarm.out(name)) if name in line["clients"]]
        assert tasks_in(swarm.out(name)) == counted


def test_a_large_file_that_has_lain_still_is_seen_to_change(tmp_path):
    """From round 3 on, it is known by its time and is not read."""
    before = """\
large = Path(state_dir, 'large')
if round == 1: large.write_bytes(bytes(17 << 20))
if round == 2: time.sleep(3.1)
if round == 4:
    with large.open('r+b') as opened:
        assert opened.read(1) == b'\\0'
        opened.seek(0)
        opened.write(b'1')
    assert attempt == 2
"""
    run_bare(tmp_path, COUNTING + before, rounds=4, clients=1)
    assert (weight(tmp_path), metrics(tmp_path / "run")[3]["tasks"]["site-1"]["attempts"]) == (10, 2)
