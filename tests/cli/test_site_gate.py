"""What a site allows, what it keeps of each job, and the audit logs."""

import json
import re

import pytest

from federations import NAMES, NATIVE_JOB, SCRIPT_JOB, SYNTHETIC
from harness import covey, metrics, wait_until

ALONE = {**NATIVE_JOB, "clients": ["north"]}


def allowing(**allow):
    return {"data": SYNTHETIC, "allow": allow}


def audit(federation, name="north", status=0):
    place = ["--identity", federation.folder / name] if name else ["--ca", federation.ca]
    return json.loads(covey("audit", *place, "--json", status=status).stdout)


def events(log, kind):
    return [entry for entry in log["entries"] if entry["event"] == kind]


@pytest.mark.parametrize("then", ["first", "always"])
def test_an_identity_that_has_masked_refuses_a_clear_job(federation, then):
    federation.train(ALONE, out="before")
    federation.train(NATIVE_JOB, lambda name: allowing(clear=then), out="masked")
    federation.run = federation.folder / "after"
    server = federation.server(ALONE)
    refused = federation.site("north").ends(2)
    assert "this identity has masked before" in refused and "clear: always" in refused
    server.says("sends no unmasked update")
    federation.site("north", allowing(clear="always")).ends()


def test_a_site_may_never_send_in_the_clear(federation):
    federation.server(NATIVE_JOB, secure=False)
    assert "allow.clear is never" in federation.site("north", allowing(clear="never")).ends(2)
    assert not events(audit(federation), "sent") and events(audit(federation), "refused")


def test_a_job_waits_for_approval_and_so_does_a_changed_one(federation):
    place = ["approve", "--identity", federation.identity("north")]
    assert covey(*place).stdout == "no job is waiting\n"
    server = federation.server(ALONE, name="trial \x1b[2J")
    site = federation.site("north", allowing(jobs="approved"), "--stay").says("waits for approval")
    wait_until(lambda: "approve the job" in (federation.status()["sites"][0]["problem"] or ""))
    shown = covey(*place).stdout
    for words in ("reads:", "up to 3 rounds of fedavg on logistic", "batch 8", "UNMASKED, since"):
        assert words in shown
    assert "\x1b" not in shown and not events(audit(federation), "ready")
    first = re.match(r"job (\w+)", shown)[1]
    assert "no job of this site" in covey(*place, "0" * 20, status=2).stderr
    covey(*place, first.upper())
    server.ends()

    server = federation.server(ALONE, "--resume", name="trial \x1b[2J", rounds=5)
    wait_until(lambda: site.log.count("waits for approval") == 2)
    second = re.match(r"job (\w+)", covey(*place).stdout)[1]
    covey(*place, second, "--deny")
    assert "its operator has denied the job" in server.ends(1)
    assert len(metrics(federation.run)) == 3 and covey(*place).stdout == "no job is waiting\n"
    kept = {
        path.parent.name[:16]: path.read_text()
        for path in (federation.folder / "north").glob("jobs/*/job.yaml")
    }
    assert "rounds: 3" in kept[first] and "rounds: 5" in kept[second]
    assert [len(events(audit(federation), kind)) for kind in ("approved", "denied")] == [1, 1]


def test_a_swarms_peer_waits_for_approval_too(swarm):
    job = {**NATIVE_JOB, "name": "trial", "round": {"quorum": 3}}
    peers = [swarm.peer(name, job, allowing(jobs="approved" if name == "east" else "any")) for name in NAMES]
    covey(
        "approve",
        "--identity",
        swarm.folder / "east",
        re.search(r"the job (\w+) waits", peers[1].says("waits for").log)[1],
    )
    assert all("finished 3 rounds" in peer.ends() for peer in peers)


def test_a_job_reads_only_the_allowed_columns(federation):
    rows = [f"{row},{row % 5},{row % 3},{row % 2}" for row in range(20, 40)]
    (federation.folder / "own.csv").write_text("\n".join(["Age,ward,hiv,label", *rows]))
    site = {
        "data": {"train": {"path": "own.csv", "label": "label"}},
        "allow": {"columns": ["age", "ward", "label"]},
    }
    federation.train(ALONE, lambda name: site, data={"shape": [2], "classes": 2})
    assert [name.lower() for name in events(audit(federation), "ready")[0]["columns"]] == ["age", "ward"]
    federation.run = federation.folder / "second"
    server = federation.server(ALONE, data={"features": ["age", "HIV"], "classes": 2})
    assert "reads the column 'HIV', which allow.columns does not list" in federation.site("north", site).ends(
        2
    )
    server.says("allow.columns does not list")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("allow:\n  columns:\n", "columns: this key has no value"),
        ("privacy:\n", "privacy: this key has no value"),
        ("privacy: {delta: 1e-6}\n", "privacy.epsilon"),
        ("allow: {clear: sometimes}\n", "expected first or always or never"),
        ("allow: {min_sites: 2}\n", "allow.min_sites"),
    ],
)
def test_a_policy_that_is_mistyped_is_refused(tmp_path, text, expected):
    (tmp_path / "site.yaml").write_text(f"data: {json.dumps(SYNTHETIC)}\n{text}")
    assert expected in covey("site", tmp_path / "site.yaml", "--loopback", status=2).stderr


def test_the_logs_have_every_round_and_byte_and_show_tampering(federation):
    federation.train(SCRIPT_JOB, lambda name: federation.script(size=1000))
    own, servers = audit(federation, "east"), audit(federation, None)
    assert own["intact"] and servers["intact"]
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", entry["time"]) for entry in own["entries"])
    uploads = [entry for entry in events(own, "sent") if entry.get("what") == "masked words"]
    assert [entry["round"] for entry in uploads] == [1, 2, 3] and all(
        4004 < entry["bytes"] < 5000 for entry in uploads
    )
    assert own["bytes_sent"] == sum(entry["bytes"] for entry in events(own, "sent"))
    assert events(own, "job")[0]["job"] == events(servers, "job")[0]["job"]
    assert [(entry["sites"], entry["masked"]) for entry in events(servers, "round")] == [(NAMES, True)] * 3
    assert {entry["site"] for entry in events(servers, "signed")} == set(NAMES)
    assert own["last_hash"] in covey("audit", "--identity", federation.folder / "east").stdout

    file = federation.folder / "east/audit.jsonl"
    lines = file.read_text().splitlines(True)
    for place, changed in [
        (6, [*lines[:5], lines[5].replace('"bytes":', '"bytes":1'), *lines[6:]]),
        (6, lines[:5] + lines[6:]),
        (1, lines[1:]),
        (3, [*lines[:2], "junk\n", *lines[2:]]),
        (len(lines), [*lines[:-1], lines[-1].replace("finished", "started")]),
    ]:
        file.write_text("".join(changed))
        assert f"broken at line {place}:" in covey("audit", "--identity", file.parent, status=1).stderr

    # A crash may leave half a line.
    file.write_text("".join(lines) + lines[3][:40])
    federation.train(SCRIPT_JOB, lambda name: federation.script(), out="second")
    assert len(events(audit(federation, "east"), "job")) == 2
