"""Runs the manual's commands. Only addresses, and paths that need root, are changed."""

import ast
import re
import sys
import tarfile

import fake_gpus
from bare_jobs import bare_job
from fake_machine import LiveEnvironment, snapshot
from federations import NAMES, NATIVE_JOB, SYNTHETIC, free_port
from harness import (
    BUILD,
    COVEY,
    ROOT,
    covey,
    metrics,
    model_bytes,
    relative_error,
    stand_in,
    summary,
    weights,
    write_job,
)
from manual import block, blocks, like_checkout, on_loopback, run_in_bash
from ranks import MPI_SETTINGS, require_mpi
from swarms import Etcd

# They are about Covey's own build and its timings.
NO_TASK_PAGES = {"docs/building.md", "docs/performance.md"}


def test_some_test_runs_each_command_of_the_readme_and_the_task_pages():
    sources = "".join(path.read_text() for path in (ROOT / "tests").glob("*/test_*.py"))
    calls = re.findall(r'\bblock\(("[^"]+", "[^"]+")\)', sources)
    taken = {(page, block(page, part)) for page, part in map(ast.literal_eval, calls)}
    for page in re.findall(r'\bblocks\("([^"]+)"\)', sources):
        taken |= {(page, each) for each in blocks(page)}
    pages = {"README.md", *(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))} - NO_TASK_PAGES
    written = {(page, each) for page in pages for each in blocks(page) if "bench/" not in each}
    assert written - taken == set()


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], page


def test_each_message_under_troubleshooting_is_one_of_coveys():
    files = [*ROOT.glob("src/**/*.[ch]*"), *ROOT.glob("python/**/*.py"), ROOT / "cmake/Kernels.cmake"]
    sources = re.sub(r'"\s+"', "", "".join(file.read_text() for file in files))
    messages = re.findall(r"^\| `([^`]+)` \|", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    assert len(messages) > 20 and [message for message in messages if message not in sources] == []


def test_the_operators_tutorial(tmp_path):
    output = run_in_bash(on_loopback("".join(blocks("docs/operator-tutorial.md"))), tmp_path)
    assert "approved the job" in output and "sent in all" in output and "all 3 keys" in output
    assert metrics(tmp_path / "study")[-1]["train"]["accuracy"] > 0.85
    assert "updates are masked" in (tmp_path / "server.log").read_text()


def test_the_walk_through_runs_as_written(tmp_path):
    script = (
        block("docs/sites.md", "ca init")
        + block("docs/sites.md", "--loopback")
        + block("docs/sites.md", "until")
    )
    output = run_in_bash(on_loopback(script), tmp_path)
    assert re.search(r"^south +absent", output, re.MULTILINE)
    assert summary(tmp_path / "run")["test"]["accuracy"] > 0.5
    for folder in (tmp_path / "run", *(tmp_path / "runs").iterdir()):
        for name, expected in weights(tmp_path / "simulated").items():
            assert relative_error(weights(folder)[name], expected) < 1e-4
    assert len(list((tmp_path / "runs").iterdir())) == 3


def test_the_swarms_demo_ends_with_three_equal_models(swarm):
    output = run_in_bash(block("docs/swarm.md", "demo.sh"), like_checkout(swarm.folder))
    digests = re.findall(r"^([0-9a-f]{64})  runs/", output, re.MULTILINE)
    assert len(digests) == 3 and len(set(digests)) == 1
    assert summary(next(swarm.folder.glob("runs/*/east")))["test"]["accuracy"] > 0.5


def test_the_three_members_set_up_runs_with_each_at_its_own_address(swarm):
    script = block("docs/swarm.md", "ca init")
    etcd, peer = block("docs/swarm.md", "etcd --name"), block("docs/swarm.md", "--advertise ")
    for name in NAMES:
        own = (etcd + peer).replace("$NAME", name).replace("0.0.0.0", f"{name}.example")
        script += (
            f"cp {ROOT}/examples/swarm/*.yaml {name}\n(cd {name}\ntrap 'kill $!' EXIT\n{own}) & {name}=$!\n"
        )
    script = script.replace("$name.example", "${!name}") + "wait $north; wait $east; wait $south"
    # Each one's calls come from 127.0.0.1, which no certificate names, as if through NAT.
    addresses = {name: f"127.0.0.{index + 2}" for index, name in enumerate(NAMES)}
    for name, address in addresses.items():
        script = f"{name}={address}\n" + script.replace(f"{name}.example", address)
    for port in ("2379", "2380", "8443"):
        script = script.replace(f":{port}", f":{free_port()}")
    folder = swarm.folder / "members"
    folder.mkdir()
    run_in_bash(script, folder)
    assert len({model_bytes(folder / name / f"runs/swarm-{name}") for name in NAMES}) == 1


def test_the_readmes_first_job_and_its_report(tmp_path):
    output = run_in_bash(
        block("README.md", "covey init") + "which covey", like_checkout(tmp_path), {"HOME": str(tmp_path)}
    )
    assert output.endswith(f"{tmp_path}/.local/bin/covey\n")
    (run,) = (tmp_path / "runs").iterdir()
    assert summary(run)["test"]["accuracy"] > 0.5
    assert (run / "report.html").exists()


def write_files_of_one_site(folder):
    write_job(folder, NATIVE_JOB, clients=["north"]).rename(folder / "job.yaml")
    (folder / "site.yaml").write_text(f"data: {SYNTHETIC}")


def test_the_readmes_server_and_site(federation):
    write_files_of_one_site(federation.folder)
    server, site = block("README.md", "covey server").splitlines()
    invite = "$(covey ca invite ca north --server localhost:8443)"
    run_in_bash(on_loopback(f"{server} &\n{site.replace('TOKEN', invite)}\nwait $!"), federation.folder)
    assert [line["clients"] for line in metrics(next(federation.folder.glob("runs/job-*[0-9]")))] == [
        ["north"]
    ] * 3


def test_the_readmes_swarm_and_a_look_at_its_ledger(swarm):
    write_files_of_one_site(swarm.folder)
    swarm.identity("north").rename(swarm.folder / "me")
    (url,) = Etcd(swarm).urls
    peer = on_loopback(block("README.md", "covey swarm")).replace("https://north.example:2379", url)
    output = run_in_bash(
        peer + block("docs/swarm-protocol.md", "etcdctl"), swarm.folder, {"ETCDCTL_ENDPOINTS": url}
    )
    assert "/job/rounds/0000000003" in output


def test_a_sweep_and_reports(tmp_path):
    job = write_job(tmp_path)
    run_in_bash(block("docs/commands.md", "--sweep"), tmp_path)
    assert len(list(tmp_path.glob("runs/*/*/model.safetensors"))) == 9
    for name in ("first", "second"):
        covey("run", job, "--out", tmp_path / "runs" / name)
    assert (
        run_in_bash(block("docs/report.md", "compared.html"), tmp_path)
        == "runs/first/report.html\ncompared.html\n"
    )


def test_a_study_its_best_model_and_predictions(tmp_path):
    write_job(tmp_path)
    run_in_bash(block("docs/report.md", "--out study"), tmp_path)
    assert len((tmp_path / "study/report-files/scores.csv").read_text().splitlines()) == 5
    covey(
        "run",
        ROOT / "examples/hospitals.yaml",
        "--set",
        "evaluate.best=auc",
        "--out",
        tmp_path / "runs/first",
    )
    (tmp_path / "new.csv").symlink_to(ROOT / "examples/hospitals/test.csv")
    assert (
        run_in_bash(block("docs/evaluation.md", "covey export"), tmp_path)
        == "best.safetensors\npredictions.csv\n"
    )


def test_splitting_a_run_with_a_plug_in_built_by_hand(tmp_path):
    require_mpi()
    write_job(like_checkout(tmp_path))
    script = block("docs/scaling.md", "mpicxx") + block("docs/scaling.md", "mpirun")
    run_in_bash(script, tmp_path, {**MPI_SETTINGS, **stand_in(gpus=4)})
    assert sorted(len(summary(run)["devices"]) for run in (tmp_path / "runs").iterdir()) == [2, 4]


def test_a_script_alone_and_with_nvflares_flags(tmp_path):
    bare_job(tmp_path, "import fake_gpus; fake_gpus.take(20)", clients=2, rounds=1)
    script = block("docs/trainers.md", "--loopback") + block("docs/moving.md", "-gpu")
    assert "GPU used: yes" in run_in_bash(
        script, tmp_path, fake_gpus.install(tmp_path, BUILD, 32, 32, 32, 32)
    )
    assert len(metrics(tmp_path / "workspace")[0]["clients"]) == 7


def test_leases(tmp_path):
    (tmp_path / "train.py").write_text(
        "import os; print('sees', os.environ['CUDA_VISIBLE_DEVICES'].count('GPU'))"
    )
    for name in ("python", "torchrun"):
        (tmp_path / name).symlink_to(sys.executable)
    script = "PATH=$PWD:$PATH\n" + block("docs/gpus.md", "covey exec")
    assert run_in_bash(script, tmp_path, fake_gpus.install(tmp_path, BUILD, 32, 32)).endswith(
        "sees 1\nsees 1\nsees 2\n"
    )


def test_the_doctors_four_steps(tmp_path):
    venv = LiveEnvironment(tmp_path)
    venv.tensorflow("2.16.1", "12.3", finds_wheels=False)
    venv.wheels("12.3", "8.9.7.29")
    venv.compiler(f"{venv.site}/nvidia/cuda_nvcc", "12.3.107")
    (tmp_path / "train.py").write_text("import tensorflow; print('libcudnn.so.8' in tensorflow.missing)")
    before = snapshot(tmp_path)
    env = {"PATH": f"{venv.python.parent}:{BUILD}:/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": "1"}
    steps = block("docs/doctor.md", "--undo").splitlines()
    script = "".join(f"{step}\nprintf '= %s ' $?; python train.py\n" for step in steps)
    lines = run_in_bash(f"set +e\n{script}", tmp_path, env).splitlines()
    assert [line for line in lines if line.startswith("= ")] == [
        "= 1 True",
        "= 0 True",
        "= 0 False",
        "= 0 True",
    ]
    assert "False" in lines
    assert snapshot(tmp_path) == before


# What needs root, systemd or a container engine is stood in for, down to the command that it would start.
ROOTS_COMMANDS = """
sudo() { if [[ $1 == -u ]]; then shift 2; fi; "$@"; }
useradd() { :; }
systemctl() { eval "$(sed -nE "s/ --stay//; s| /| $HOME/|g; s/^ExecStart=//p" ~/etc/systemd/system/$3.*)"; }
docker() { if [[ $1 == build ]]; then test -f "$3"; else "${@:6}"; fi; }
"""


def test_a_jetsons_installation_service_and_container(federation):
    home = like_checkout(federation.folder)
    write_files_of_one_site(home)
    with tarfile.open(home / "covey-0-linux-aarch64.tar.gz", "w:gz", compresslevel=0) as archive:
        for path in (COVEY, ROOT / "deploy/covey-site.service"):
            archive.add(path, f"covey/{path.name}")
    for folder in ("usr/local/bin", "etc/systemd/system"):
        (home / folder).mkdir(parents=True)

    def run(script):
        script = re.sub(r" /(usr|etc|var)/", r" ~/\1/", script.replace(" -o covey", ""))
        script = script.replace("TOKEN", federation.invite("north"))
        return run_in_bash(ROOTS_COMMANDS + script, home, {"HOME": str(home)})

    assert "GPU used: no" in run(block("docs/jetson.md", "tar -xzf"))
    enrolling, starting = block("docs/jetson.md", "systemctl").split("sudo install -m 644 ~")
    for script in (enrolling, f"sudo install -m 644 ~{starting}", block("docs/jetson.md", "docker")):
        federation.run = home / f"run-{len(federation.members)}"
        server = federation.server(NATIVE_JOB, clients=["north"])
        run(script)
        server.ends()
        assert summary(federation.run)["rounds"] == 3
