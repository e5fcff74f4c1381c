"""A server and its sites on loopback, each a process of the built executable."""

import json
import random
import signal
import socket
import subprocess
import sys
import textwrap

import pytest

from harness import COVEY, PATIENCE, covey, environment, wait_until

NAMES = ["north", "east", "south"]
SYNTHETIC = {"synthetic": {"shape": [12], "classes": 3, "examples": 20, "test": 30}}
NATIVE_JOB = {"rounds": 3, "clients": NAMES, "model": "logistic", "data": SYNTHETIC, "local": {"batch": 8}}

# Each round adds the mean of index + 1. `before` is run ahead of each task.
SCRIPT = """\
import os, time
import numpy as np
import covey

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)

for task in covey.tasks({{"w": np.zeros({size}), "count": np.array(0)}}):
    with open("tasks.txt", "a") as log:
        print(task.client, task.kind, task.round, file=log)
    update = {{"w": task.weights["w"] + task.index + 1, "count": task.weights["count"] + 1}}
{before}
    task.reply(update, examples=1, metrics={{"index": task.index}})
"""
SCRIPT_JOB = {"rounds": 3, "clients": NAMES, "evaluate": {"every": 0}}


def free_port():
    """Below the range that outgoing connections take theirs from, so that it stays free over a restart."""
    while True:
        with socket.socket() as trial:
            try:
                trial.bind(("127.0.0.1", random.SystemRandom().randrange(10000, 32000)))
            except OSError:
                continue
            return trial.getsockname()[1]


class Member:
    def __init__(self, log, arguments, env, program):
        self.path = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*program, *map(str, arguments)],
                stdout=output,
                stderr=output,
                cwd=log.parent,
                env=environment(env),
            )

    @property
    def log(self):
        return self.path.read_text()

    @property
    def is_running(self):
        return self.process.poll() is None

    def says(self, text):
        wait_until(lambda: not self.is_running or text in self.log)
        assert text in self.log, self.log
        return self

    def ends(self, status=0):
        assert self.process.wait(PATIENCE) == status, self.log
        return self.log

    def kill(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        if number == signal.SIGKILL:
            self.process.wait()


class Federation:
    def __init__(self, folder):
        self.folder, self.ca, self.run = folder, folder / "ca", folder / "run"
        self.port = free_port()
        self.address = f"localhost:{self.port}"
        self.members = []
        covey("ca", "init", self.ca)

    def start(self, *arguments, env=None, program=(COVEY,), label=None):
        log = self.folder / f"{label or arguments[0]}-{len(self.members)}.log"
        self.members.append(Member(log, arguments, env, program))
        return self.members[-1]

    def write(self, name, content):
        (self.folder / name).write_text(json.dumps(content))
        return self.folder / name

    def server(self, job, *flags, waits=True, program=(COVEY,), **keys):
        job = self.write("job.yaml", {**job, **keys})
        listen = f"127.0.0.1:{self.port}"
        server = self.start(
            "server", job, "--ca", self.ca, "--listen", listen, "--out", self.run, *flags, program=program
        )
        return server.says("listening at") if waits else server

    def identity(self, name, *flags):
        if not (self.folder / name).exists():
            covey("ca", "issue", self.ca, name, "--out", self.folder / name, *flags)
        return self.folder / name

    def invite(self, name, *flags):
        return covey("ca", "invite", self.ca, name, "--server", self.address, *flags).stdout.strip()

    def site(self, name, content=None, *flags, identity=None, **options):
        content = content or {"data": SYNTHETIC}
        # The tests' files are tiny.
        allow = {"allow": {"min_examples": 1}} if "train" in content.get("data", {}) else {}
        file = self.write(f"{name}.yaml", allow | content)
        identity = identity or self.identity(name)
        return self.start("site", file, "--identity", identity, "--server", self.address, *flags, **options)

    def script(self, before="", size=4):
        """The file of a site that runs SCRIPT."""
        before = textwrap.indent(textwrap.dedent(before), "    ")
        (self.folder / "train.py").write_text(SCRIPT.format(before=before, size=size))
        return {"trainer": {"command": [sys.executable, "-B", "train.py"], "retries": 0}}

    def train(self, job, site=lambda name: None, out="run", **keys):
        """A whole run. Returns its folder, and the logs of the server and of each site."""
        self.run, job = self.folder / out, job | keys
        members = [self.server(job), *(self.site(name, site(name)) for name in job["clients"])]
        return self.run, [member.ends() for member in members]

    def tasks(self):
        """Those that scripts have begun, such as "north train 2"."""
        file = self.folder / "tasks.txt"
        return file.read_text().splitlines() if file.exists() else []

    def status(self):
        return json.loads(covey("status", self.address, "--identity", self.ca, "--json").stdout)

    def simulate(self, job, *flags, **keys):
        covey("run", self.write("job.yaml", {**job, **keys}), "--out", self.folder / "simulated", *flags)
        return self.folder / "simulated"

    def close(self):
        for member in self.members:
            member.kill()
            assert "Sanitizer" not in member.log and "runtime error" not in member.log, member.log


@pytest.fixture
def federation(tmp_path):
    made = Federation(tmp_path)
    yield made
    made.close()
