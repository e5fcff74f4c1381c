"""A worker written from docs/protocol.md alone, with no client and no NumPy, which starts at once.

Its model is one float, to which each client adds its number, from 1. `before` in trainer.config is
Python that each training task runs, and that may change its `value` or `reply`. Tasks are noted in `events`.
"""

import json
import os
import socket
import struct
import sys
import time
from pathlib import Path

EVENTS = Path(os.environ.get("EVENTS", "events"))


def note(kind, task, **more):
    event = {"event": kind, "client": task["client"], "round": task["round"], "pid": os.getpid(), **more}
    with EVENTS.open("a") as file:
        file.write(json.dumps({**event, "gpus": os.environ.get("CUDA_VISIBLE_DEVICES")}) + "\n")


def events(path=EVENTS):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def begun(round=1):
    return {event["client"] for event in events() if event["round"] == round}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def receive(connection):
    line, files = b"", []
    while not line.endswith(b"\n"):
        byte, more, _, _ = socket.recv_fds(connection, 1, 2)
        if not byte:
            sys.exit("Covey has gone")
        line, files = line + byte, files + more
    return json.loads(line), files


def answer(task, model_file, reply_file, config, connection):
    reply = {"type": "reply", "tensors": [{"name": "w", "dtype": "float32", "shape": [], "offset": 0}]}
    scope = {**globals(), **task, "reply": reply, "value": 0, "connection": connection}
    if task["kind"] != "weights":
        (weight,) = struct.unpack("<f", os.pread(model_file, 4, task["tensors"][0]["offset"]))
        scope["value"] = weight + task["index"] + 1
        reply.update(examples=1, metrics={"weight": weight})
    if task["kind"] == "train":
        scope["attempt"] = 1 + sum(
            (event["event"], event["client"], event["round"]) == ("begin", task["client"], task["round"])
            for event in events()
        )
        note("begin", task, seed=task["seed"])
        exec(config.get("before", ""), scope)
        note("end", task)
    os.pwrite(reply_file, struct.pack("<f", scope["value"]), 0)
    return reply


def main():
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(os.environ["COVEY_SOCKET"])
    connection.sendall(b'{"type": "hello", "protocol": 1}\n')
    welcome, _ = receive(connection)
    while True:
        task, files = receive(connection)
        if task["type"] == "stop":
            print("stopped; final:", task["final"])
            return
        reply = answer(task, *files, welcome["config"], connection)
        for file in files:
            os.close(file)
        connection.sendall(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    main()
