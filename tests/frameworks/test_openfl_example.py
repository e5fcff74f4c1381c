import sys

from harness import ROOT, metrics

EXAMPLE = ROOT / "examples/openfl"


def test_the_example_learns_at_two_sites(federation):
    listen = ["--listen", f"127.0.0.1:{federation.port}"]
    server = federation.start("server", EXAMPLE / "job.yaml", "--ca", federation.ca, *listen, "--out", "run")
    python = ["--set", f"trainer.command=[{sys.executable}, -B, train.py]"]
    sites = [
        federation.start(
            "site", EXAMPLE / "site.yaml", "--identity", name, "--join", federation.invite(name), *python
        )
        for name in ("board-1", "board-2")
    ]
    for member in (server, *sites):
        member.ends()
    assert metrics(federation.run)[-1]["test"]["accuracy"] > 0.9
