"""How long a site takes part: renewal, a stated end and revocation, and what a run does without it."""

import time

import pytest

from fake_peers import FakeSite, messages, refusal_of
from federations import NAMES, NATIVE_JOB, SCRIPT_JOB
from harness import BUILD, SANITIZED, covey, metrics, wait_until, weights

DAY = 24 * 3600
HELD = "if task.round == 2 and task.index == 1: wait_for('never')"
BRIEF = {"grace": "0.1s"}
preloads = pytest.mark.skipif(SANITIZED, reason="the sanitizers must be loaded first")


def skewed(seconds):
    return {"LD_PRELOAD": str(BUILD / "stand-in-clock/libclock.so"), "COVEY_STAND_IN_SKEW": str(seconds)}


def issued_earlier(federation, name, seconds, *flags):
    covey("ca", "issue", federation.ca, name, "--out", federation.folder / name, *flags, env=skewed(-seconds))
    return federation.folder / name


def refusal_to_renew(federation, identity):
    wire = messages()
    return refusal_of(FakeSite(federation, identity).call, "unary_unary", "Renew", wire.Empty(), wire.Issued)


def test_a_certificate_is_renewed_in_the_middle_of_a_task(federation):
    server = federation.server(SCRIPT_JOB, clients=["north"], rounds=1)
    identity = federation.identity("north", "--renewable", "6s")
    first = (identity / "cert.pem").read_text()
    started = time.monotonic()
    site = federation.site("north", federation.script("wait_for('go')"))
    wait_until(lambda: time.monotonic() > started + 7)
    (federation.folder / "go").touch()
    assert "refused" not in server.ends()
    assert "renewed the certificate" in site.ends()
    assert (identity / "cert.pem").read_text() != first
    assert federation.tasks() == ["north train 1"]


@preloads
@pytest.mark.parametrize(("age", "skew", "renewals"), [(0, 3 * DAY, 0), (7000, 3 * DAY, 1), (7000, -7000, 1)])
def test_renewal_goes_by_the_servers_clock(federation, age, skew, renewals):
    server = federation.server(SCRIPT_JOB, "--heartbeat", "1s", clients=["north"])
    issued_earlier(federation, "north", age, "--renewable", "3h")
    site = federation.site("north", federation.script("wait_for('go')"), env=skewed(skew))
    site.says("renewed the certificate" if renewals else "connected to")
    wait_until(federation.tasks)
    (federation.folder / "go").touch()
    for log in (site.ends(), server.ends()):
        assert log.count("renewed the certificate") == renewals
        assert "cannot renew" not in log and "refused" not in log


@preloads
def test_a_stated_end_is_never_put_off(federation):
    federation.server(NATIVE_JOB)
    final = issued_earlier(federation, "north", 7000, "--valid", "3h")
    first = (final / "cert.pem").read_text()
    federation.site("north").says("this site's certificate ends at")
    assert "was given an end" in refusal_to_renew(federation, final)
    assert (final / "cert.pem").read_text() == first
    assert "not due for renewal" in refusal_to_renew(federation, federation.identity("south"))

    east = issued_earlier(federation, "east", 7000, "--renewable", "3h")
    covey("ca", "sign", federation.ca, east / "request.csr", "--out", east / "later.pem", "--valid", "1h")
    assert "was given an end" in refusal_to_renew(federation, east)


def test_a_token_gives_the_same_end_each_time(federation):
    federation.server(NATIVE_JOB)
    token, own = federation.invite("north", "--valid", "3h"), federation.folder / "own"
    certificates = set()
    for _ in range(2):
        (own / "cert.pem").unlink(missing_ok=True)
        federation.site("north", None, "--join", token, identity=own).says("enrolled as").kill()
        certificates.add((own / "cert.pem").read_text())
    assert len(certificates) == 1
    assert "was given an end" in refusal_to_renew(federation, own)


def test_a_site_that_is_revoked_and_invited_again_misses_no_round(federation):
    site = federation.script(HELD)
    server = federation.server(SCRIPT_JOB, clients=NAMES[:2], round={"grace": "10m"})
    federation.site("north", site)
    east = federation.site("east", site)
    wait_until(lambda: "east train 2" in federation.tasks())
    covey("ca", "revoke", federation.ca, "east")
    assert "was revoked" in east.ends(1)
    assert "was revoked" in federation.site("east", site).ends(2)
    again = federation.site("east", site, "--join", federation.invite("east"))
    assert "empty identity folder" in again.ends(2)
    federation.site("east", federation.script(), "--join", federation.invite("east"), identity="new")
    assert "the certificate of 'east' was revoked" in server.ends()
    assert weights(federation.run)["w"].tolist() == [4.5] * 4


def test_rounds_go_on_without_a_revoked_site_until_it_is_back(federation):
    site = federation.script(HELD + "\nif task.round == 4: wait_for('go')")
    server = federation.server(SCRIPT_JOB, clients=NAMES[:2], rounds=5, round=BRIEF)
    for name in NAMES[:2]:
        federation.site(name, site)
    wait_until(lambda: "east train 2" in federation.tasks())
    covey("ca", "revoke", federation.ca, "east")
    wait_until(lambda: "north train 4" in federation.tasks())
    assert federation.status()["sites"][1]["problem"] == "was revoked"
    federation.site("east", site, "--join", federation.invite("east"), identity="new")
    wait_until(lambda: federation.status()["sites"][1]["connected"])
    (federation.folder / "go").touch()
    assert server.ends().count("no round waits for it") == 1
    log = metrics(federation.run)
    assert [line["dropped"] for line in log[1:3]] == [{"east": "was revoked"}] * 2
    assert log[-1]["clients"] == NAMES[:2]


def test_a_private_run_goes_on_without_a_revoked_site(federation):
    federation.identity("north")
    covey("ca", "revoke", federation.ca, "north")
    privacy = {"clip": 1, "noise_multiplier": 1, "delta": 1e-5}
    server = federation.server(NATIVE_JOB, clients=NAMES[:2], privacy=privacy, round=BRIEF)
    federation.site("east").ends()
    assert "did not reach" not in server.ends()
    assert len(metrics(federation.run)) == 3


@preloads
def test_the_next_site_gives_the_starting_weights_if_the_first_has_expired(federation):
    issued_earlier(federation, "north", DAY, "--valid", "1h")
    server = federation.server(SCRIPT_JOB, clients=NAMES[:2], round=BRIEF)
    federation.site("east", federation.script()).ends()
    assert "'north' has a certificate that expired" in server.ends()
    assert weights(federation.run)["w"].tolist() == [6] * 4


@pytest.mark.parametrize(
    ("revoked", "quorum", "cause"),
    [(NAMES[:1], 2, "cannot be met without north"), (NAMES[:2], "all", "no site is left")],
)
def test_a_run_that_cannot_go_on_stops_at_once(federation, revoked, quorum, cause):
    for name in revoked:
        federation.identity(name)
        covey("ca", "revoke", federation.ca, name)
    assert cause in federation.server(NATIVE_JOB, clients=NAMES[:2], round={**BRIEF, "quorum": quorum}).ends(
        1
    )
