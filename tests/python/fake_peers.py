"""A site and a server written from the protocol's description, which send whatever a test likes."""

import functools
import importlib.util
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import xxhash

from harness import ROOT

SERVICE = "covey.wire.Federation"


@functools.cache
def messages(name="covey"):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["protoc", f"-I{ROOT}/proto", f"--python_out={folder}", f"{name}.proto"], check=True)
        spec = importlib.util.spec_from_file_location(f"{name}_pb2", f"{folder}/{name}_pb2.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def encoded(message):
    return message if isinstance(message, bytes) else message.SerializeToString()


def chunks(data, size=1 << 20):
    parts = ((start, data[start : start + size]) for start in range(0, len(data), size))
    return [
        messages().Chunk(data=part, checksum=xxhash.xxh3_64_intdigest(part, start)) for start, part in parts
    ]


class FakeSite:
    def __init__(self, federation, identity=None, protocol="1"):
        own = [(identity / name).read_bytes() for name in ("key.pem", "cert.pem")] if identity else []
        credentials = grpc.ssl_channel_credentials((federation.ca / "ca.pem").read_bytes(), *own)
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.secure_channel(federation.address, credentials, options)
        self.metadata = [("covey-protocol", protocol)]

    def call(self, kind, name, request, reply):
        method = getattr(self.channel, kind)(f"/{SERVICE}/{name}", encoded, reply.FromString)
        return method(request, metadata=self.metadata, timeout=100)

    def join(self):
        wire = messages()
        self.orders = self.call("unary_stream", "Join", wire.Hello(instance=1), wire.Order)
        self.plan = next(self.orders).plan
        ready = wire.Heartbeat(instance=1, ready=wire.Readiness(digest=self.plan.digest))
        self.call("stream_unary", "Beat", iter([ready]), wire.Empty)
        return self

    def next_task(self):
        return next(order.task for order in self.orders if order.HasField("task"))

    def fetch(self, task):
        wire = messages()
        first, *rest = self.call(
            "unary_stream", "Fetch", wire.Wanted(task=task.id, instance=1), wire.Download
        )
        data = b"".join(message.chunk.data for message in rest)
        assert xxhash.xxh3_64_intdigest(data) == task.model_checksum
        return list(first.tensors), data

    def send(self, *uploads):
        self.call("stream_unary", "Submit", iter(uploads), messages().Empty)

    def submit(self, answered, tensors=(), data=b"", **fields):
        wire = messages()
        fields = {
            "task": answered.id,
            "round": answered.round,
            "examples": 1,
            "instance": 1,
            "tensors": tensors,
            **fields,
        }
        parts = chunks(data) if isinstance(data, bytes) else data
        self.send(wire.Upload(result=wire.Result(**fields)), *(wire.Upload(chunk=chunk) for chunk in parts))


def refusal_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except grpc.RpcError as error:
        return error.details()
    raise AssertionError("the call was not refused")


def fake_server(federation, key, chain, orders, downloads=(), busy=()):
    """Gives any site these orders, and answers every Fetch alike. Returns it, and the results it gets.

    First it drops one Join with each of the messages in `busy`.
    """
    wire, results, busy = messages(), [], list(busy)

    def join(_hello, call):
        if busy:
            call.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, busy.pop())
        yield from orders
        while call.is_active():
            time.sleep(0.02)

    def submit(uploads, _call):
        results.append(wire.Upload.FromString(next(uploads)).result)
        list(uploads)
        return b""

    handlers = {
        "Join": grpc.unary_stream_rpc_method_handler(join, None, encoded),
        "Beat": grpc.stream_unary_rpc_method_handler(lambda *_: b""),
        "Fetch": grpc.unary_stream_rpc_method_handler(lambda *_: iter(downloads), None, encoded),
        "Submit": grpc.stream_unary_rpc_method_handler(submit),
    }
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler(SERVICE, handlers)])
    server.add_secure_port(f"127.0.0.1:{federation.port}", grpc.ssl_server_credentials([(key, chain)]))
    server.start()
    return server, results
