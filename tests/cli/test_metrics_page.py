"""The server's page of metrics answers a scraper, whatever other connections do."""

import contextlib
import re
import socket
import time
import urllib.error

import pytest

from federations import SCRIPT_JOB
from harness import DIRECT, PATIENCE


class Page:
    def __init__(self, federation, host="127.0.0.1"):
        self.server = federation.server(SCRIPT_JOB, "--metrics", f"{host}:0").says("/metrics")
        self.url, port = re.search(r"(http://\S+:(\d+))/metrics", self.server.log).groups()
        self.address = (host.strip("[]"), int(port))

    def get(self, path="/metrics", **options):
        return DIRECT.open(self.url + path, timeout=PATIENCE, **options)

    def answers(self):
        return "covey_round 0\n" in self.get().read().decode()

    def connect(self):
        return socket.create_connection(self.address, timeout=PATIENCE)


def reply_to(connection, request=b""):
    """All that comes before the connection closes."""
    reply = b""
    with connection, contextlib.suppress(ConnectionError):
        connection.sendall(request)
        while piece := connection.recv(4096):
            reply += piece
    return reply


def test_only_a_get_of_the_metrics_is_answered(federation):
    page = Page(federation)
    assert page.answers()
    assert page.get("/metrics?a=b").headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    for path, body in (("/", None), ("/metrics2", None), ("/metrics", b"")):
        with pytest.raises(urllib.error.HTTPError) as refused:
            page.get(path, data=body)
        assert (refused.value.code, refused.value.read()) == (404, b"The metrics are at /metrics.\n")
    assert b"covey_round" not in reply_to(page.connect(), b"\x16\x03\x01 not HTTP\r\n\r\n")
    assert page.answers()


def test_it_is_served_over_ipv6(federation):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    assert Page(federation, "[::1]").answers()


@pytest.mark.parametrize(
    "fields", [b"A: " + b"a" * 9000 + b"\r\n", b"A: a\r\n" * 5000], ids=["a long field", "many fields"]
)
def test_a_long_request_is_cut_off(federation, fields):
    page = Page(federation)
    request = b"GET /metrics HTTP/1.1\r\n%s\r\n"
    assert reply_to(page.connect(), request % fields) == b""
    assert reply_to(page.connect(), request % (b"A: a\r\n" * 1000)).startswith(b"HTTP/1.1 200 OK\r\n")


def test_a_slow_request_is_cut_off_and_holds_up_no_other(federation):
    page = Page(federation)
    start = time.monotonic()
    with page.connect() as slow, pytest.raises(ConnectionError):
        slow.sendall(b"GET /metrics HTTP/1.1\r\n")
        while time.monotonic() - start < 60:
            assert page.answers()
            slow.sendall(b"A: a\r\n")
            time.sleep(0.25)
    assert time.monotonic() - start > 9


def test_idle_connections_give_way_and_do_not_delay_the_end(federation):
    page = Page(federation)
    start = time.monotonic()
    idle = [page.connect() for _ in range(100)]
    assert page.answers()
    assert all(reply_to(connection) == b"" for connection in idle[:-31])
    assert b"covey_round" in reply_to(idle[-31], b"GET /metrics HTTP/1.1\r\n\r\n")
    page.server.process.terminate()
    page.server.ends(143)
    assert time.monotonic() - start < 9
    for connection in idle:
        connection.close()
