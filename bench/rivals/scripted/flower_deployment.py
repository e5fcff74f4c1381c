"""Flower's deployment of a Federation: a SuperLink and a SuperNode for each client, with TLS between them.

The settings are the fastest that a user can reach without patching Flower:
- The ServerApp polls for replies itself, because the deployed grid waits a fixed 3 s between polls.
- FLWR_SUPEREXEC_TASK_POLL_INTERVAL, 1 s by default, is lowered.
- The state is in memory, nodes are not authenticated, and no dependencies are installed.

No setting changes a SuperNode's 3 s sleep when it finds no message, or its 0.5 s between looks for the
ClientApp's reply. Both isolation modes start a new Python process for every message.
"""

import contextlib
import importlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from rivals.scripted import Federation

HOST = "127.0.0.1"
# Every poll is an HTTP request, so polling faster takes the cores from the clients.
POLL_SECONDS = 0.25


def exchange(grid: Any, messages: Iterable[Any], *, timeout: float | None = None) -> list[Any]:
    """In place of the grid's send_and_receive. The whole run has a timeout, so this needs none."""
    awaited = set(grid.push_messages(messages))
    replies = []
    while awaited:
        time.sleep(POLL_SECONDS)
        for reply in grid.pull_messages(awaited):
            # FedAvg would go on without this client, and the round would be timed as if it were whole.
            if reply.has_error():
                raise RuntimeError(f"a client failed: {reply.error.reason}")
            awaited.remove(reply.metadata.reply_to_message_id)
            replies.append(reply)
    return replies


def server_app(settings: str) -> Any:
    # Only the ServerApp's process needs these, and they are slow to import.
    from rivals.scripted.flower_simulation import message_server, numpy_client_server

    # isort: split
    from flwr.serverapp import ServerApp

    federation = Federation.load(settings)
    script = importlib.import_module(federation.module)
    fedavg = (numpy_client_server if hasattr(script, "client_fn") else message_server)(federation)

    def serve(grid: Any, context: Any) -> None:
        grid.send_and_receive = partial(exchange, grid)
        fedavg(grid, context)

    server = ServerApp()
    server.main()(serve)
    return server


def write_app(folder: Path, federation: Federation, settings: Path) -> None:
    """Flower wants both apps inside the project that it bundles. These two import them from PYTHONPATH."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "deployed_client.py").write_text(
        f"import {federation.module}\napp = {federation.module}.{federation.app}\n"
    )
    (folder / "deployed_server.py").write_text(
        f"from rivals.scripted.flower_deployment import server_app\napp = server_app({str(settings)!r})\n"
    )
    (folder / "pyproject.toml").write_text(
        '[project]\nname = "federation"\nversion = "1.0.0"\n'
        '[tool.flwr.app]\npublisher = "covey"\n'
        '[tool.flwr.app.components]\nserverapp = "deployed_server:app"\nclientapp = "deployed_client:app"\n'
    )


def write_certificate(certificate: Path, key: Path) -> None:
    """Self-signed, so it is its own authority."""
    request = ["req", "-x509", "-nodes", "-days", "1", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    names = ["-subj", "/CN=superlink", "-addext", f"subjectAltName=IP:{HOST}"]
    subprocess.run(["openssl", *request, *names, "-keyout", key, "-out", certificate], check=True)


def free_ports(count: int) -> list[int]:
    # All are held at once, so that none is given twice.
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Services(contextlib.ExitStack):
    """Flower's programs, which are killed on leaving."""

    def __init__(self, home: Path) -> None:
        super().__init__()
        self.home = home
        self.processes: list[subprocess.Popen[bytes]] = []

    def start(self, *command: object, home: str = "link") -> subprocess.Popen[bytes]:
        environment = {
            **os.environ,
            # Flower starts its own programs by name.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
            "no_proxy": HOST,
            "FLWR_HOME": str(self.home / home),
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
            "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": str(POLL_SECONDS),
        }
        process = self.enter_context(subprocess.Popen(list(map(str, command)), env=environment))
        self.callback(process.kill)
        self.processes.append(process)
        return process

    def pause(self, *, but_for: subprocess.Popen[bytes] | None = None) -> None:
        """Fails if a program has ended, since the others would wait for it for ever."""
        time.sleep(0.2)
        for process in self.processes:
            if process is not but_for and process.poll() is not None:
                raise RuntimeError(f"{process.args!r} ended with status {process.returncode}")


def main() -> None:
    settings = Path(sys.argv[1]).resolve()
    federation = Federation.load(str(settings))
    home = settings.parent / "flower"
    app, certificate, key = home / "app", home / "link.pem", home / "link.key"
    write_app(app, federation, settings)
    write_certificate(certificate, key)
    port, *node_ports = free_ports(1 + federation.clients)
    link, trust = f"{HOST}:{port}", ["--root-certificates", certificate]
    (home / "link").mkdir(exist_ok=True)
    (home / "link" / "config.toml").write_text(
        '[superlink]\ndefault = "bench"\n'
        f'[superlink.bench]\naddress = "{link}"\nroot-certificates = "{certificate}"\n'
    )

    with Services(home) as services:
        tls = ["--ssl-certfile", certificate, "--ssl-keyfile", key, "--ssl-ca-certfile", certificate]
        # The SuperLink would start its SuperExec in a new session, which killing this group would miss.
        services.start("flower-superlink", "--host", HOST, "--port", port, *tls, "--isolation", "process")
        while not listening(port):
            services.pause()
        services.start("flower-superexec", "--runtime-api-address", link, *trust)
        for client, node_port in enumerate(node_ports):
            addresses = ["--superlink", link, "--host", HOST, "--port", node_port]
            config = ["--node-config", f"partition-id={client} num-partitions={federation.clients}"]
            services.start("flower-supernode", *addresses, *trust, *config, home=f"node{client}")
        run = services.start("flwr", "run", app, "bench", "--stream")
        while run.poll() is None:
            services.pause(but_for=run)
    sys.exit(run.returncode)


if __name__ == "__main__":
    main()
