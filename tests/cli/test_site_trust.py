"""Certificates, and all that a server and a site refuse."""

import os
import stat
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from fake_peers import FakeSite, chunks, fake_server, messages, refusal_of
from federations import NAMES, NATIVE_JOB, SYNTHETIC, Federation
from harness import SANITIZED, covey, metrics, refusal, wait_until
from relays import Proxy

ALONE = {**NATIVE_JOB, "clients": ["north"]}


def joining(federation, token, folder="own", *flags, **options):
    file = federation.write("site.yaml", {"data": SYNTHETIC})
    return federation.start(
        "site", file, "--identity", folder, *(["--join", token] if token else []), *flags, **options
    )


def openssl(*arguments, **options):
    return subprocess.run(
        ["openssl", *map(str, arguments)], check=True, capture_output=True, text=True, **options
    ).stdout


def test_a_token_enrols_one_key_and_later_starts_need_only_the_identity(federation):
    token = federation.invite("north")
    assert len(token.split()) == 1
    first = joining(federation, token).says("cannot reach")
    server = federation.server(NATIVE_JOB, clients=NAMES[:2])
    server.says("'north' is ready")
    first.kill()
    assert "has already been used" in joining(federation, token, "thief").ends(2)
    server.says("the token for 'north' has already been used")
    joining(federation, token).says("connected to").kill()
    again = joining(federation, None)
    federation.site("east")
    server.ends()
    again.ends()
    for key in (federation.folder / "own/key.pem", federation.ca / "ca-key.pem"):
        assert stat.S_IMODE(key.stat().st_mode) == 0o600
    certificate = federation.folder / "own/cert.pem"
    assert "OK" in openssl(
        "verify", "-x509_strict", "-purpose", "sslclient", "-CAfile", federation.ca / "ca.pem", certificate
    )
    secret = (federation.folder / "own/key.pem").read_text()
    assert not any(secret in file.read_text() for file in federation.ca.rglob("*") if file.is_file())


def test_a_token_that_is_expired_revoked_or_damaged_is_refused(federation):
    expired, revoked, good = (
        federation.invite("north", "--expires", "1s"),
        federation.invite("east"),
        federation.invite("north"),
    )
    covey("ca", "revoke", federation.ca, "east")
    server = federation.server(ALONE)
    assert "was revoked" in joining(federation, revoked).ends(2)
    assert "damaged or cut short" in joining(federation, good[:-4]).ends(2)
    time.sleep(1)
    assert "expired at" in joining(federation, expired).ends(2)
    joining(federation, good).ends()
    assert "expired at" in server.ends()
    listed = [line.split()[:3] for line in covey("ca", "list", federation.ca).stdout.splitlines()[1:]]
    assert listed == [
        ["east", "token", "revoked"],
        ["north", "token", "expired"],
        ["north", "certificate", "valid"],
    ]
    assert "with its unit" in refusal("ca", "issue", federation.ca, "a", "--out", "a", "--valid", "365")
    assert "holds the identity of 'north'" in joining(federation, federation.invite("east")).ends(2)


def test_an_offline_request_is_signed(federation):
    own = federation.folder / "own"
    covey("ca", "request", "north", "--out", own)
    assert "have request.csr signed" in joining(federation, None).ends(2)
    covey("ca", "sign", federation.ca, own / "request.csr", "--out", own / "cert.pem")
    assert "add --server" in joining(federation, None).ends(2)
    federation.server(ALONE)
    federation.site("north", identity=own).ends()
    assert "holds something else" in refusal(
        "ca", "sign", federation.ca, own / "request.csr", "--out", own / "key.pem"
    )


def test_a_request_cannot_ask_for_more_than_a_name(federation):
    request = [
        "req",
        "-new",
        "-nodes",
        "-keyout",
        "k",
        "-out",
        "r.csr",
        "-addext",
        "basicConstraints=CA:TRUE",
    ]
    openssl(*request, "-newkey", "rsa:2048", "-subj", "/OU=server/CN=north", cwd=federation.folder)
    covey("ca", "sign", federation.ca, "r.csr", "--out", "c.pem", cwd=federation.folder)
    text = openssl("x509", "-in", federation.folder / "c.pem", "-text", "-noout")
    assert "OU = site, CN = north" in text and "CA:FALSE" in text
    for key, subject, expected in [
        ("rsa:1024", "/CN=north", "weak"),
        ("ed25519", "/CN=..", "cannot be a site's name"),
    ]:
        openssl(*request, "-newkey", key, "-subj", subject, cwd=federation.folder)
        assert expected in refusal(
            "ca", "sign", federation.ca, "r.csr", "--out", "d.pem", cwd=federation.folder
        )


def test_the_authority_and_identities_are_never_overwritten(federation):
    identity = federation.identity("north")
    assert "already holds an authority" in refusal("ca", "init", federation.ca)
    assert "already holds an identity" in refusal("ca", "issue", federation.ca, "east", "--out", identity)
    assert "it knows north" in refusal("ca", "revoke", federation.ca, "nort")
    assert "not one to dial" in refusal("ca", "invite", federation.ca, "east", "--server", "0.0.0.0:1")
    (identity / "key.pem").chmod(0o644)
    assert "chmod 600" in federation.site("north").ends(2)
    (federation.ca / "authority.json").write_text('{"format": 2}')
    assert "upgrade Covey" in refusal("ca", "revoke", federation.ca, "north")


def test_strangers_are_refused_and_logged_and_the_run_goes_on(federation):
    other = Federation(federation.folder / "other")
    expired = federation.folder / "expired"
    covey("ca", "issue", federation.ca, "east", "--out", expired, "--valid", "1s")
    server = federation.server(NATIVE_JOB, clients=NAMES[:2])
    north = federation.site("north")
    server.says("'north' is ready")

    assert "no certificate" in refusal_of(FakeSite(federation).join)
    assert "not signed by this federation's authority" in refusal_of(
        FakeSite(federation, other.identity("east")).join
    )
    assert "does not list the site 'west'" in federation.site("west").ends(2)
    assert "already connected" in federation.site("north").ends(2)
    assert "upgrade Covey on the server" in refusal_of(
        FakeSite(federation, federation.identity("east"), "2").join
    )
    assert "upgrade Covey at the site" in refusal_of(
        FakeSite(federation, federation.identity("east"), "0").join
    )
    time.sleep(2)
    assert "expired at" in federation.site("east", identity=expired).ends(2)

    federation.site("east")
    log = server.ends()
    for cause in [
        "no certificate",
        "not signed by",
        "'west'",
        "already connected",
        "protocol 2",
        "expired at",
    ]:
        assert any(cause in line and "refused a call from 127.0.0.1" in line for line in log.splitlines()), (
            cause
        )
    assert "lost" not in north.ends()
    assert [line["clients"] for line in metrics(federation.run)] == [NAMES[:2]] * 3


def test_a_site_refuses_another_authoritys_server_before_it_shows_its_token(federation):
    other = Federation(federation.folder / "other")
    other.port = federation.port
    server = other.server(ALONE)
    federation.members.append(server)
    for site in (joining(federation, federation.invite("north")), federation.site("north")):
        assert "was not signed by this federation's authority" in site.ends(2)
    assert "token" not in server.log


def test_a_site_cannot_pose_as_the_server(federation):
    key, chain = ((federation.identity("east") / name).read_bytes() for name in ("key.pem", "cert.pem"))
    server, _ = fake_server(federation, key, chain, [])
    assert "is that of the site 'east'" in federation.site("north").ends(2)
    server.stop(0)


def test_a_site_dials_through_a_proxy_by_a_name_that_the_server_does_not_listen_at(federation):
    server = federation.server(NATIVE_JOB, "--host", "fl.example", clients=NAMES[:2])
    with Proxy(federation.port) as proxy:
        env = {
            "HTTPS_PROXY": f"http://ann%40corp:p%40ss@127.0.0.1:{proxy.port}",
            "https_proxy": None,
            "no_proxy": None,
            "NO_PROXY": "localhost,l.example",
        }
        federation.address = "other.example:443"
        assert "start the server with --host other.example" in federation.site("north", env=env).ends(2)
        joining(federation, federation.invite("east"), env=env)
        federation.address = "fl.example:443"
        federation.site("north", env=env)
        server.ends()
    assert {request.split()[1] for request in proxy.requests} == {"fl.example:443", "other.example:443"}
    assert all("Basic YW5uQGNvcnA6cEBzcw==" in request for request in proxy.requests)


def test_a_proxy_that_refuses_is_gone_round_only_for_no_proxy(federation):
    server = federation.server(ALONE)
    federation.address = f"127.0.0.1:{federation.port}"
    with Proxy(federation.port, "407 Proxy Authentication Required") as proxy:
        env = {"https_proxy": f"http://a%40b:c@127.0.0.1:{proxy.port}", "no_proxy": "10.0.0.0/8"}
        federation.site("north", env=env).says("the proxy wants a user and a password").kill()
        assert "does not name" in federation.site("north", env={**env, "https_proxy": "a:b"}).ends(2)
        assert "north" not in server.log
        federation.site("north", env={**env, "no_proxy": "127.0.0.0/8"}).ends()


def test_bad_answers_are_refused_and_a_sound_one_counts_once(federation):
    wire = messages()
    server = federation.server(NATIVE_JOB, clients=NAMES[:2], rounds=2)
    north, east = (FakeSite(federation, federation.identity(name)).join() for name in NAMES[:2])
    task, other = north.next_task(), east.next_task()
    tensors, start = north.fetch(task)
    moved = (np.frombuffer(start, np.float32) + 1).tobytes()
    first, *rest = tensors
    (damaged,) = chunks(moved)
    damaged.checksum ^= 1

    def changed(**fields):
        return [
            wire.Tensor(**{"name": first.name, "dtype": first.dtype, "shape": first.shape, **fields}),
            *rest,
        ]

    cases = [
        ("another site's task", tensors, moved, {"task": other.id}),
        ("another round", tensors, moved, {"round": 2}),
        ("oversized", changed(shape=[1 << 40, 1 << 40]), b"", {}),
        ("more bytes than its tensors hold", tensors, moved + b"\0", {}),
        ("ended after", tensors, moved[:-1], {}),
        ("checksum", tensors, [damaged], {}),
        ("impossible shape", changed(shape=[-1]), moved, {}),
        ("unknown type", changed(dtype="object"), moved, {}),
        ("extra tensor", changed(name="other"), moved, {}),
        ("name twice", [first, *tensors], moved, {}),
        ("has no tensor", rest, moved, {}),
        ("examples out of range", tensors, moved, {"examples": -1}),
        ("not finite", tensors, moved, {"metrics": wire.Metrics(count=1, loss_sum=float("nan"))}),
        ("too long", tensors, moved, {"metrics": wire.Metrics(count=1, reported=[wire.Tally(name="a")])}),
    ]
    for expected, layout, data, fields in cases:
        assert expected in refusal_of(north.submit, task, layout, data, **fields)
        server.says(expected)
    assert "has not joined" in refusal_of(north.submit, task, tensors, moved, instance=2)
    assert "another site's task" in refusal_of(north.fetch, other)
    refusal_of(north.send, b"\xff" * 100)
    refusal_of(north.send, wire.Upload(chunk=wire.Chunk(data=bytes(5 << 20))))
    server.says("oversized or malformed")

    north.submit(task, tensors, moved)
    assert "answered already" in refusal_of(north.submit, task, tensors, start)
    east.submit(other, tensors, struct.pack("f", float("nan")) + moved[4:])
    second = north.next_task()
    assert "closed" in refusal_of(north.submit, task, tensors, start)
    np.testing.assert_allclose(
        np.frombuffer(north.fetch(second)[1], np.float32), np.frombuffer(moved, np.float32), rtol=1e-6
    )
    wait_until(lambda: metrics(federation.run))
    (line,) = metrics(federation.run)
    assert line["clients"] == ["north"] and "NaN" in line["dropped"]["east"]
    assert "round 1: this site was not counted" in east.next_task().last_drop


@pytest.mark.skipif(SANITIZED, reason="the sanitizers keep freed memory")
def test_a_strangers_huge_message_is_not_held_whole(federation):
    server = federation.server(ALONE)
    wire = messages()
    refusal_of(FakeSite(federation).call, "unary_unary", "Enrol", bytes(800 << 20), wire.Issued)
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 400 << 10
    federation.site("north").ends()


@pytest.fixture
def rogue(federation):
    """Starts a server that holds the authority's key, and sends what it likes."""
    folder, servers = federation.folder, []
    authority = ["-CA", federation.ca / "ca.pem", "-CAkey", federation.ca / "ca-key.pem"]
    names = ["-subj", "/OU=server/CN=rogue", "-addext", "subjectAltName=DNS:localhost"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", folder / "k"]
    chain = openssl("req", "-x509", *key, *authority, *names) + (federation.ca / "ca.pem").read_text()

    def start(settings, *orders, downloads=(), busy=(), **plan):
        wire = messages()
        plan = wire.Plan(**{"run": "ab", "settings": settings, "clients": 1, "heartbeat_seconds": 10, **plan})
        servers.append(
            fake_server(
                federation,
                (folder / "k").read_bytes(),
                chain.encode(),
                [wire.Order(plan=plan), *orders],
                downloads,
                busy,
            )
        )
        return servers[-1][1]

    yield start
    servers[0][0].stop(0)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("trainer: {command: [touch, ran]}", "sets 'trainer.command'"),
        ("trainer: {env: {LD_PRELOAD: x}}", "sets 'trainer.env'"),
        ("data: {train: /etc/passwd}", "sets 'data.train'"),
        ("data.train: /etc/passwd", "sets 'data.train'"),
        ("init: train.py:f", "sets 'init'"),
        ("model: train.py:f", "not built in"),
        ("name: ../../x", "no '/'"),
        ("local: " + "[" * 100 + "]" * 100, "nested more than"),
    ],
    ids=lambda value: value[:24],
)
def test_a_server_can_send_no_command_and_no_path(federation, rogue, settings, expected):
    rogue("rounds: 1\n" + settings)
    assert expected in federation.site("north", federation.script()).ends(2)
    assert not {"ran", "runs"} & set(os.listdir(federation.folder))


def test_a_server_cannot_name_a_function_as_the_loss(federation, rogue):
    rogue("rounds: 1\nmodel: logistic\nloss: train.py:f\ndata: {shape: [4], classes: 2}")
    assert "a function of your own is not sent to sites" in federation.site("north").ends(2)


def test_a_site_bounds_what_a_server_sends(federation, rogue):
    wire = messages()
    huge = wire.Download(tensors=[wire.Tensor(name="model.pt2", dtype="uint8", shape=[1 << 50])])
    rogue("rounds: 1", downloads=[huge], has_graph=True)
    assert "of memory" in federation.site("north").ends(2)


def test_a_site_outlasts_a_busy_server_but_not_an_oversized_message(federation, rogue):
    rogue("#" * (5 << 20), busy=["Received RST_STREAM with error code 11", "Server Threadpool Exhausted"])
    assert "a message is too large: Received message larger than max" in federation.site("north").ends(2)


def test_a_runs_id_cannot_name_a_folder(federation, rogue):
    rogue("rounds: 1", run="../x")
    assert "not in hex" in federation.site("north").ends(2)
