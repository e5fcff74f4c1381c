"""The worker's side of the protocol in docs/protocol.md."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import socket
import sys
from array import array
from collections.abc import Iterable, Mapping
from typing import Any

from covey import arrays, scalars
from covey.arrays import Form, TensorInfo

PROTOCOL = 1
_TENSOR_ALIGNMENT = 64
_GONE = "covey: the run has gone, so this worker exits"


class Request:
    """One task as Covey sent it, to be answered once."""

    def __init__(self, message: dict[str, Any], channel: _Channel) -> None:
        self.kind: str = message["kind"]
        self.client: str = message["client"]
        self.index: int = message["index"]
        self.round: int = message["round"]
        self.seed: int = message["seed"]
        self.state_dir: str = message["state_dir"]
        self.details: Any = message.get("details")
        self.tensors = [
            TensorInfo(tensor["name"], tensor["dtype"], tuple(tensor["shape"]), tensor["offset"])
            for tensor in message["tensors"]
        ]
        self.replied = False
        self._channel = channel
        self._model_file, self._reply_file, *self._data_file = channel.take_descriptors(
            3 if message.get("data") else 2
        )

    def __str__(self) -> str:
        return f"the {self.kind} task of {self.client} in round {self.round}"

    def read(self, form: Form) -> dict[str, Any]:
        """The global model, in order, as new arrays."""
        return {info.name: self.read_tensor(info, form) for info in self.tensors}

    def read_tensor(self, info: TensorInfo, form: Form) -> Any:
        if self.replied:
            raise RuntimeError(f"{self} has been answered; read its weights before the reply")
        return arrays.read(self._model_file, info, form)

    def read_data(self, split: str) -> dict[str, Any]:
        if not self._data_file:
            raise RuntimeError(
                "the job has no `data`; add it beside `trainer`, or at a site, to the site's file"
            )
        if self.replied:
            raise RuntimeError(f"{self} has been answered; read its data before the reply")
        with open(self._data_file[0], "rb", closefd=False) as file:
            file.seek(0)
            archive = importlib.import_module("numpy").load(file)
            found = {
                name.partition("/")[2]: archive[name]
                for name in archive.files
                if name.startswith(f"{split}/")
            }
        if not found:
            raise ValueError(
                f"there is no data.{split}; task.data() takes 'train' or, if the job has it, 'test'"
            )
        return found

    def reply(
        self,
        tensors: Mapping[str, Any] | None = None,
        *,
        examples: object = 0,
        metrics: Mapping[str, Any] | None = None,
        difference: bool = False,
        buffers: Iterable[str] = (),
        structure: str | None = None,
        swarm: Mapping[str, object] | None = None,
    ) -> None:
        """Answers the task. If this raises, nothing was sent, and it may be called again."""
        if self.replied:
            raise RuntimeError(f"{self} has already been answered; reply once to each task")
        message: dict[str, object] = {
            "type": "reply",
            "examples": scalars.example_count(examples),
            "metrics": scalars.metric_values(metrics),
            "difference": bool(difference),
            "buffers": list(buffers),
            "tensors": self._write({} if tensors is None else tensors),
        }
        if structure is not None:
            message["structure"] = structure
        if swarm is not None:
            message["swarm"] = swarm
        self.replied = True
        for descriptor in (self._model_file, self._reply_file, *self._data_file):
            os.close(descriptor)
        _flush_output()
        self._channel.send(message)

    def _write(self, tensors: Mapping[str, Any]) -> list[dict[str, object]]:
        described = []
        end = 0
        for name, tensor in tensors.items():
            info, end = arrays.write(self._reply_file, end + -end % _TENSOR_ALIGNMENT, name, tensor)
            described.append(info._asdict())
        # An empty tensor writes nothing, but its offset must still lie within the file.
        if os.fstat(self._reply_file).st_size < end:
            os.ftruncate(self._reply_file, end)
        return described


class Connection:
    """A worker's connection to the run that started it. Raises SystemExit once the run has gone."""

    _joined = False

    def __init__(self) -> None:
        if Connection._joined:
            raise RuntimeError(
                "this process has already joined the run, and may do so only once; if the job's `init` "
                'imports this file, put its training under `if __name__ == "__main__":`'
            )
        path = os.environ.get("COVEY_SOCKET")
        if not path:
            raise RuntimeError(
                "this script is a Covey trainer, but COVEY_SOCKET is not set; "
                "name the script in a job's trainer.command and start it with `covey run JOB`"
            )
        self._channel = _Channel(path)
        Connection._joined = True
        self._channel.send({"type": "hello", "protocol": PROTOCOL})
        self.welcome: dict[str, Any] = self._channel.receive()
        if self.welcome.get("protocol") != PROTOCOL:
            raise RuntimeError(
                f"this client speaks protocol {PROTOCOL}, but Covey speaks {self.welcome.get('protocol')}; "
                f"remove {os.path.dirname(__file__)} from the path, so that Covey's own copy is used"
            )
        self.final = False
        self._stopped = False
        self._request: Request | None = None

    def next_task(self) -> Request | None:
        """Waits for a task. None means that the worker should exit; `final` says if the run is over."""
        if self._request is not None and not self._request.replied:
            raise RuntimeError(f"{self._request} has no reply; reply to each task before taking the next")
        if self._stopped:
            return None
        message = self._channel.receive()
        if message["type"] == "stop":
            self._stopped = True
            self.final = bool(message.get("final"))
            self._channel.close()
            return None
        self._request = Request(message, self._channel)
        return self._request


class _Channel:
    """Lines of JSON over a Unix socket, and the descriptors that come with them."""

    def __init__(self, path: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        # A script's setdefaulttimeout() must not end the wait for a task.
        self._socket.settimeout(None)
        try:
            self._socket.connect(path)
        except OSError as error:
            self._socket.close()
            raise ConnectionError(f"cannot reach Covey at {path} (COVEY_SOCKET): {error}") from None
        self._received = bytearray()
        self._descriptors = array("i")

    def close(self) -> None:
        self._socket.close()

    def send(self, message: Mapping[str, object]) -> None:
        try:
            self._socket.sendall(json.dumps(message, allow_nan=False).encode() + b"\n", socket.MSG_NOSIGNAL)
        except ConnectionError:
            raise SystemExit(_GONE) from None

    def receive(self) -> dict[str, Any]:
        while b"\n" not in self._received:
            self._receive_more()
        line, _, self._received = self._received.partition(b"\n")
        message: dict[str, Any] = json.loads(line)
        return message

    def take_descriptors(self, count: int) -> list[int]:
        if len(self._descriptors) < count:
            raise OSError("a task came without its files; this process may have too many open (ulimit -n)")
        return [self._descriptors.pop(0) for _ in range(count)]

    def _receive_more(self) -> None:
        room = socket.CMSG_SPACE(3 * self._descriptors.itemsize)
        try:
            data, controls, _, _ = self._socket.recvmsg(1 << 16, room, socket.MSG_CMSG_CLOEXEC)
        except ConnectionError:
            raise SystemExit(_GONE) from None
        if not data:
            raise SystemExit(_GONE)
        self._received += data
        for level, kind, payload in controls:
            if (level, kind) == (socket.SOL_SOCKET, socket.SCM_RIGHTS):
                self._descriptors.frombytes(payload)


def _flush_output() -> None:
    """What a task printed belongs in its own client's log, which Covey changes at the reply."""
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        # Scripts close these, or replace them with objects that cannot flush.
        with contextlib.suppress(AttributeError, OSError, ValueError):
            if stream is not None:
                stream.flush()
