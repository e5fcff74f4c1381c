"""Clients and commands sharing the GPUs of a stand-in NVML."""

import fcntl
import json
import random
import shutil
import signal
import subprocess
import sys

import pytest

import fake_gpus
from bare_jobs import COMMAND, bare_job, events, most_at_once, run_bare, weight
from fake_gpus import uuid
from harness import BUILD, ROOT, covey, metrics, refusal, stand_in, start, summary, wait_until, write_job

GIB = 1 << 30
BOUND = {"command": [*COMMAND, "{client}"]}


def cards(folder, *gib, **options):
    return fake_gpus.install(folder, BUILD, *gib, **options)


def taking(gib, then=""):
    return f"import fake_gpus; fake_gpus.take({gib})\n{then}"


def together(count, round=1):
    return f"wait_for(lambda: len(begun({round})) >= {count} or round != {round})"


def ledger(env):
    return json.loads(covey("gpus", "--json", env=env).stdout)


def holder(env, *flags, gib=0):
    """A command that holds its lease until it is killed."""
    source = f"import fake_gpus, time; fake_gpus.take({gib}); print(flush=True); time.sleep(1000)"
    return start("exec", *flags, "--", sys.executable, "-B", "-S", "-c", source, env=env)


@pytest.fixture
def held():
    processes = []
    yield processes
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("binding", [{}, BOUND], ids=["shared", "bound"])
def test_seven_clients_of_20_gib_run_four_and_then_three(tmp_path, binding):
    env = cards(tmp_path, 32, 32, 32, 32)
    flags = ("-n", 7, "-gpu", "0,1,2,3")
    trainer = {"gpu_memory": "20GiB", **binding}
    text = run_bare(tmp_path, taking(20, together(4)), *flags, env=env, rounds=2, trainer=trainer)
    assert "warning" not in text
    assert most_at_once(events(tmp_path)) == 4
    assert [most_at_once(events(tmp_path), uuid(index)) for index in range(4)] == [1] * 4
    assert weight(tmp_path) == 2 * 4

    # The proof agrees with what the scripts saw.
    seen = {(event["round"], event["client"]): event["gpus"] for event in events(tmp_path)}
    for line in metrics(tmp_path / "run"):
        assert len(line["clients"]) == 7
        for client, task in line["tasks"].items():
            assert (task["gpus"], task["used_gpu"]) == ([seen[line["round"], client]], True)
            assert task["peak_memory_bytes"] == 20 * GIB
    found = summary(tmp_path / "run")
    assert [(gpu["uuid"], gpu["peak_memory_bytes"]) for gpu in found["devices"]] == [
        (uuid(index), 20 * GIB) for index in range(4)
    ]
    assert found["clients"]["site-7"]["peak_memory_bytes"] == 20 * GIB
    assert list((tmp_path / "leases").iterdir()) == []


def test_seven_clients_of_10_gib_run_together(tmp_path):
    env = cards(tmp_path, 32, 32, 32, 32)
    run_bare(tmp_path, taking(10, together(7)), env=env, clients=7, trainer={"gpu_memory": "10GiB"})
    assert sorted(most_at_once(events(tmp_path), uuid(index)) for index in range(4)) == [1, 2, 2, 2]


@pytest.mark.parametrize(("gib", "each_card"), [(20, 1), (12.8, 2)])
@pytest.mark.parametrize("kind", ["card", "opaque", "silent", "foreign"])
def test_auto_measures_the_first_task_alone_and_then_packs(tmp_path, kind, gib, each_card):
    env = cards(tmp_path, 32, 32, kind=kind)
    before = taking(gib, f"index == 0 or {together(1 + 2 * each_card)}")
    assert "warning" not in run_bare(tmp_path, before, env=env, clients=7, rounds=2)
    assert [(event["client"], event["event"]) for event in events(tmp_path)[:2]] == [
        ("site-1", "begin"),
        ("site-1", "end"),
    ]
    assert [most_at_once(events(tmp_path), uuid(index)) for index in range(2)] == [each_card] * 2
    assert weight(tmp_path) == 8


def test_a_client_that_runs_out_gets_more_room_and_at_last_the_largest_card(tmp_path):
    env = cards(tmp_path, 16, 40)
    before = taking("[2, 39, 2][index]")
    text = run_bare(tmp_path, before, env=env, rounds=2, trainer={"retries": 0, **BOUND})
    first, second = (line["tasks"]["site-2"] for line in metrics(tmp_path / "run"))
    assert 2 <= first["attempts"] <= 4
    assert text.count("ran out of GPU memory, and will be tried again with more") >= first["attempts"] - 1
    assert first["gpus"] == second["gpus"] == [uuid(1)]
    assert weight(tmp_path) == 4


def test_the_room_doubles_twice_before_the_card_is_given_whole(tmp_path):
    env = cards(tmp_path, 32)
    lease = "json.loads(Path(os.environ['COVEY_LEASE_DIR']).with_suffix('').read_text())['request']"
    before = f"note('lease', locals(), asked={lease}); raise RuntimeError('CUDA out of memory')"
    text = run_bare(
        tmp_path, before, status=1, env=env, clients=1, trainer={"gpu_memory": "2GiB", "retries": 0}
    )
    asked = [event["asked"] for event in events(tmp_path, "lease")]
    assert ["alone" if one["alone"] else one["bytes"] / GIB for one in asked] == [2, 4, 8, "alone"]
    assert "'site-1' ran out of GPU memory with the largest GPU to itself" in text


def test_auto_measures_beside_another_program_on_an_opaque_card(tmp_path):
    env = cards(tmp_path, 32, kind="opaque")
    fake_gpus.take(10, uuid(0), tmp_path / "gpus")
    before = "time.sleep(0.25)\n" + taking(8, f"index == 0 or {together(3)}")
    assert "warning" not in run_bare(tmp_path, before, env=env, trainer=BOUND)
    assert summary(tmp_path / "run")["clients"]["site-1"]["peak_memory_bytes"] == 8 * GIB


def test_memory_that_is_freed_late_is_not_taken_for_the_next_clients(tmp_path):
    env = cards(tmp_path, 80, kind="lingering")
    assert "warning" not in run_bare(tmp_path, taking(32), env=env, clients=5, rounds=2, trainer=BOUND)
    assert {client["peak_memory_bytes"] for client in summary(tmp_path / "run")["clients"].values()} <= {
        32 * GIB,
        None,
    }


@pytest.mark.parametrize(("gib", "stated"), [(27, {}), ("[14, 27.5, 1][index]", {"gpu_memory": "15GiB"})])
def test_a_margin_that_cannot_fit_beside_another_program_is_given_up(tmp_path, gib, stated):
    env = cards(tmp_path, 32)
    fake_gpus.take(4, uuid(0), tmp_path / "gpus")
    fails_once = "if (index, attempt) == (1, 1): raise RuntimeError('out of memory')\n" if stated else ""
    run_bare(tmp_path, fails_once + taking(gib), env=env, trainer={**BOUND, **stated})
    assert weight(tmp_path) == 2


def test_running_out_beside_another_program_names_it(tmp_path):
    env = cards(tmp_path, 32)
    fake_gpus.take(20, uuid(0), tmp_path / "gpus")
    assert "but for 20.0 GiB that other programs use" in run_bare(tmp_path, taking(20), status=1, env=env)


def test_tensorflows_harmless_warning_is_not_running_out(tmp_path):
    before = "print('ran out of memory trying to allocate 2GiB. This is not a failure'); assert attempt > 1"
    assert "GPU memory" not in run_bare(tmp_path, taking(1, before), env=cards(tmp_path, 8))


def test_an_exclusive_card_has_one_worker(tmp_path):
    run_bare(
        tmp_path, "time.sleep(0.1)", env=cards(tmp_path, 8, kind="exclusive"), trainer={"gpu_memory": "1GiB"}
    )
    assert len({event["pid"] for event in events(tmp_path)}) == 1


def test_a_client_that_was_stopped_for_room_is_not_late_for_starting(tmp_path):
    slow = {"command": ["sh", "-c", 'sleep 1.2; exec "$@"', "-", *BOUND["command"]], "gpu_memory": "5GiB"}
    run_bare(
        tmp_path,
        taking(5),
        env=cards(tmp_path, 8),
        clients=2,
        trainer=slow,
        round={"quorum": 1, "grace": "1s"},
    )
    assert weight(tmp_path) == 1.5


def test_a_request_that_can_never_fit_is_refused_with_the_numbers(tmp_path):
    env = cards(tmp_path, 16, 32)
    job = bare_job(tmp_path, trainer={"gpu_memory": "40GiB"})
    assert "40.0 GiB can never fit: the most that a GPU here has is 32.0 GiB" in refusal(
        "run", job, env=env, cwd=tmp_path
    )
    assert "is 16.0 GiB" in refusal("exec", "--gpus", "0", "--gpu-memory", "17GiB", "--", "true", env=env)
    assert "may use 2 GPUs" in refusal(
        "run", job, "--set", "trainer.gpus_per_client=3", env=env, cwd=tmp_path
    )
    assert not (tmp_path / "runs").exists()


def test_unequal_cards_and_other_programs_are_counted(tmp_path):
    env = cards(tmp_path, 8, 32, 32)
    fake_gpus.take(25, uuid(2), tmp_path / "gpus")
    run_bare(tmp_path, taking(10, together(3)), env=env, clients=5, trainer={"gpu_memory": "10GiB"})
    assert {event["gpus"] for event in events(tmp_path)} == {uuid(1)}
    assert not (tmp_path / "gpus/failures").exists()


@pytest.mark.parametrize(
    ("inherited", "flags", "expected"),
    [
        ("3,1", ["--gpus", "1"], [1]),
        ("2,9,1", [], [2]),
        ("GPU-a3,GPU-a0", ["--gpus", "device=0"], [3]),
        (None, ["--gpus", "GPU-a2"], [2]),
        ("3,2,1", ["--gpus", "[0,2]"], [3, 1]),
        ("0,2", ["--set", "trainer.gpus_per_client=2"], [0, 2]),
        (None, ["--device", "cpu"], []),
        (None, ["--set", "trainer.gpus_per_client=0"], []),
    ],
)
def test_a_worker_sees_only_its_own_gpus(tmp_path, inherited, flags, expected):
    env = {**cards(tmp_path, 8, 8, 8, 8), "CUDA_VISIBLE_DEVICES": inherited}
    told = (
        "assert os.environ['TF_FORCE_GPU_ALLOW_GROWTH'] == 'true'\n"
        "assert os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] == 'false'"
    )
    run_bare(tmp_path, told if expected else "", *flags, env=env)
    assert {event["gpus"] for event in events(tmp_path)} == {",".join(map(uuid, expected))}


def test_a_gpu_outside_the_inherited_list_is_refused(tmp_path):
    env = {**cards(tmp_path, 8, 8), "CUDA_VISIBLE_DEVICES": "1"}
    for outside in ("1", uuid(0)):
        assert "names none of the visible GPUs" in refusal("exec", "--gpus", outside, "--", "true", env=env)


def test_mig_instances_are_leased_one_by_one(tmp_path):
    env = cards(tmp_path, 80, lines=["MIG-aaaa 10240 instance", "MIG-bbbb 20480 instance"])
    run_bare(tmp_path, taking(9, together(3)), env=env, clients=4, trainer={"gpu_memory": "9GiB"})
    assert [most_at_once(events(tmp_path), name) for name in ("MIG-aaaa", "MIG-bbbb")] == [1, 2]
    assert "only one MIG instance" in refusal("exec", "--gpus", "[0,1]", "--", "true", env=env)


def test_a_jetson_shares_the_hosts_memory(tmp_path):
    env = cards(tmp_path, 0, kind="jetson")
    with open("/proc/meminfo") as lines:
        total = int(lines.readline().split()[1]) * 1024
    (gpu,) = ledger(env)["gpus"]
    assert 0 < gpu["free_bytes"] <= gpu["total_bytes"] == total
    assert "warning" not in run_bare(tmp_path, together(3), env=env, trainer={"gpu_memory": "256MiB"})
    assert {event["gpus"] for event in events(tmp_path)} == {"0"}
    assert summary(tmp_path / "run")["clients"]["site-1"]["used_gpu"] is None


def test_without_nvml_the_driver_gives_the_inventory(tmp_path):
    env = stand_in(gpus=2, memory_mib=4096)
    assert [(gpu["uuid"], gpu["total_bytes"]) for gpu in ledger(env)["gpus"]] == [
        (uuid(0), 4 * GIB),
        (uuid(1), 4 * GIB),
    ]
    run_bare(tmp_path, together(2), env=env, trainer={"gpu_memory": "3GiB"})
    assert [most_at_once(events(tmp_path), uuid(index)) for index in range(2)] == [1, 1]


def test_an_unusable_driver_is_only_a_warning_for_a_program(tmp_path):
    assert "neither queued by memory" in run_bare(tmp_path, env=stand_in(init_result=803))
    assert {event["gpus"] for event in events(tmp_path)} == {None}


def test_a_gpu_that_is_never_used_is_warned_of(tmp_path):
    text = run_bare(tmp_path, f"if index != 1: {taking(1)}", env=cards(tmp_path, 8), rounds=2, trainer=BOUND)
    assert text.count("held a GPU and never used it") == 1
    assert "1 client held a GPU and never used it (site-2)" in text
    assert [client["used_gpu"] for client in summary(tmp_path / "run")["clients"].values()] == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("before", "flags", "verdict"),
    [
        (taking(3), [], f"GPU used: yes; Stand-in 8192 MiB ({uuid(0)}), with a peak of 3.0 GiB"),
        ("", [], "GPU used: no; it held Stand-in"),
        ("", ["--device", "cpu"], "GPU used: no; it was given none"),
    ],
)
def test_loopback_trains_one_client_once(tmp_path, before, flags, verdict):
    job = bare_job(tmp_path, before + "\nprint('training')", rounds=5)
    result = covey("run", job, "--loopback", *flags, env=cards(tmp_path, 8), cwd=tmp_path)
    assert "client 'site-1' trained on 1 example" in result.stdout
    assert verdict in result.stdout
    assert "training\n" in result.stderr
    assert len(events(tmp_path, "begin")) == 1
    assert not (tmp_path / "runs").exists()


def test_loopback_of_the_engine(tmp_path):
    assert "GPU used: no" in covey("run", write_job(tmp_path), "--loopback").stdout
    assert "GPU used: yes" in covey("run", write_job(tmp_path), "--loopback", env=stand_in()).stdout


def test_two_jobs_at_once_never_overbook_and_take_turns(tmp_path):
    env = {**cards(tmp_path, 32), "EVENTS": str(tmp_path / "events")}
    # Each goes on until the other has trained too, so neither could finish if the card were not given up.
    before = taking(
        20, "time.sleep(0.02)\nif len({event['client'][0] for event in events()}) == 2: value = float('nan')"
    )
    runs = []
    for name in "ab":
        job = bare_job(
            tmp_path / name,
            before,
            rounds=100000,
            clients=[name + "1", name + "2"],
            trainer={"gpu_memory": "20GiB"},
        )
        runs.append(start("run", job, "--out", tmp_path / name / "run", env=env))
    assert all("every update was dropped" in run.communicate(timeout=100)[1] for run in runs)
    assert most_at_once(events(tmp_path)) == 1
    assert not (tmp_path / "gpus/failures").exists()


def test_commands_are_served_in_order_and_freed_by_death(tmp_path, held):
    env = cards(tmp_path, 32)
    held.append(holder(env, "--gpu-memory", "20GiB", gib=5))
    held[0].stdout.readline()
    # The last would fit at once, but must not overtake.
    for flags in ([], ["--gpu-memory", "1GiB"]):
        held.append(holder(env, *flags))
        wait_until(lambda: len(ledger(env)["waiting"]) == len(held) - 1)
    (gpu,) = ledger(env)["gpus"]
    assert (gpu["free_bytes"], gpu["available_bytes"]) == (27 * GIB, 12 * GIB)
    assert [(one["pid"], one["memory_bytes"]) for one in ledger(env)["waiting"]] == [
        (held[1].pid, None),
        (held[2].pid, GIB),
    ]
    assert f", process {held[0].pid}), 20.0 GiB\nwaiting: exec: " in covey("gpus", env=env).stdout
    for index in (1, 2):
        held[index - 1].kill()
        held[index].stdout.readline()
        assert [one["pid"] for one in ledger(env)["gpus"][0]["holders"]] == [held[index].pid]


def test_random_commands_and_deaths_never_overbook(tmp_path, held):
    draw = random.Random(5)
    env = cards(tmp_path, 16, 32, 24)
    source = (
        "import fake_gpus, sys, time; time.sleep(0.03); fake_gpus.take(int(sys.argv[1])); time.sleep(0.1)"
    )
    for _ in range(30):
        gib = draw.randint(1, 32)
        held.append(
            start(
                "exec",
                "--gpu-memory",
                f"{gib}GiB",
                "--",
                sys.executable,
                "-B",
                "-S",
                "-c",
                source,
                gib,
                env=env,
            )
        )
        if draw.random() < 0.3:
            draw.choice(held).kill()
    assert {process.wait(100) for process in held} == {0, -signal.SIGKILL}
    assert not (tmp_path / "gpus/failures").exists()


def test_exec_passes_the_command_through_untouched(tmp_path):
    env = cards(tmp_path, 8, 8)
    script = 'echo "$CUDA_VISIBLE_DEVICES $0 $1"; exit 7'
    assert (
        covey("exec", "-gpu", "1", "--", "sh", "-c", script, "-gpu", "--", status=7, env=env).stdout
        == f"{uuid(1)} -gpu --\n"
    )
    assert (
        covey("exec", "--gpus", "0", "--", BUILD / "covey", "exec", "--", "echo", "nested", env=env).stdout
        == "nested\n"
    )
    assert "runs with no lease" in covey("exec", "--", "true").stderr
    assert "cannot run 'no-such'" in refusal("exec", "--", "no-such", env=env)
    assert "put the command after --" in refusal("exec", "true", env=env)
    assert "needs a command" in refusal("exec", env=env)


def test_the_engine_leases_too(tmp_path, held):
    env = {**stand_in(gpus=2), **cards(tmp_path, 2, 2)}
    env["LD_LIBRARY_PATH"] += f":{BUILD / 'stand-in'}"
    held.append(holder(env, "--gpus", "0"))
    held[0].stdout.readline()
    covey("run", write_job(tmp_path), "--out", tmp_path / "beside", env=env)
    assert summary(tmp_path / "beside")["devices"][0]["uuid"] == uuid(1)

    held.append(
        start("run", write_job(tmp_path, rounds=10**6), "--out", tmp_path / "after", "--gpus", "0", env=env)
    )
    assert "waiting for 256.0 MiB on a GPU: GPU 0 has 0 bytes to give" in held[1].stderr.readline()
    held[0].kill()
    wait_until(lambda: (tmp_path / "after/metrics.jsonl").exists())
    (lease,) = ledger(env)["gpus"][0]["holders"]
    assert lease["pid"] == held[1].pid
    assert GIB < lease["memory_bytes"] < 1.1 * GIB
    with pytest.raises(subprocess.TimeoutExpired):
        held[1].wait(0)


@pytest.mark.parametrize(
    "stored", sorted((ROOT / "tests/stored-leases").iterdir()), ids=lambda path: path.name
)
def test_an_earlier_releases_lease_still_holds_its_memory(tmp_path, stored):
    env = cards(tmp_path, 32)
    (tmp_path / "leases").mkdir()
    with open(shutil.copy(stored, tmp_path / "leases")) as lease:
        fcntl.flock(lease, fcntl.LOCK_EX)
        (gpu,) = json.loads(covey("gpus", "--json", env=env).stdout)["gpus"]
    assert [holder["memory_bytes"] for holder in gpu["holders"]] == [20 * GIB]
    assert gpu["available_bytes"] == 12 * GIB
