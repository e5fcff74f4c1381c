"""The example's script under a real Slurm, whose one node is this machine."""

import getpass
import os
import shutil
import socket

import pytest

from fake_gpus import uuid
from federations import free_port
from harness import stand_in, summary, wait_until, write_job
from manual import block, like_checkout, run_in_bash
from ranks import MPI_SETTINGS, require_mpi

CONFIGURATION = """\
ClusterName=trial
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
SlurmUser={user}
SlurmdUser={user}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def slurm(federation):
    """The environment of its commands."""
    require_mpi()
    if not shutil.which("slurmd") or os.geteuid() != 0:
        pytest.skip("this needs Debian's slurmctld, slurmd and slurm-client, and root")
    folder, host = federation.folder, socket.gethostname().split(".")[0]
    ports = free_port(), free_port()
    (folder / "slurm.conf").write_text(
        CONFIGURATION.format(host=host, ports=ports, user=getpass.getuser(), folder=folder)
    )
    devices = "/dev/null,/dev/zero,/dev/full,/dev/urandom"
    (folder / "gres.conf").write_text("".join(f"Name=gpu File={path}\n" for path in devices.split(",")))
    env = {"SLURM_CONF": str(folder / "slurm.conf")}
    for daemon in ("slurmctld", "slurmd"):
        federation.start("-D", program=[daemon], env=env, label=daemon)
    wait_until(lambda: run_in_bash("sinfo -h -o %t", folder, env) == "idle\n")
    yield {**env, **MPI_SETTINGS, **stand_in(gpus=4)}
    run_in_bash("scancel --me", folder, env)


def test_a_cancelled_job_leaves_a_checkpoint_and_the_same_line_goes_on(tmp_path, slurm):
    submit = block("docs/scaling.md", "sbatch").replace("sbatch ", "sbatch --nodes=1 --parsable ", 1)
    run = like_checkout(tmp_path) / "runs/big"
    write_job(tmp_path, rounds=10**9)
    job = run_in_bash(submit, tmp_path, slurm).strip()
    wait_until(lambda: (run / "metrics.jsonl").exists() and (run / "metrics.jsonl").stat().st_size > 0)
    run_in_bash(f"scancel {job}", tmp_path, slurm)
    wait_until((run / "summary.json").exists)
    stopped = summary(run)
    assert stopped["status"] == "stopped"

    write_job(tmp_path, rounds=stopped["rounds"] + 2)
    run_in_bash(submit.replace("--parsable", "--wait"), tmp_path, slurm)
    assert (summary(run)["status"], summary(run)["resumed_from"]) == ("finished", stopped["rounds"])
    assert [device["uuid"] for device in summary(run)["devices"]] == [uuid(index) for index in range(4)]
