"""What earlier releases stored for a federation goes on working."""

import shutil

import pytest

from harness import ROOT, covey, metrics, summary, weights


@pytest.mark.parametrize(
    "stored", sorted((ROOT / "tests/stored-federations").iterdir()), ids=lambda path: path.name
)
def test_the_authority_identities_token_and_run_all_serve(federation, stored):
    folder = federation.folder
    shutil.rmtree(federation.ca)
    shutil.copytree(stored, folder, dirs_exist_ok=True)
    # Git does not keep this.
    for key in folder.glob("*/*key.pem"):
        key.chmod(0o600)
    earlier = weights(folder / "site-out")
    more = ["--set", "rounds=3", "--set", "clients=[north, east]", "--resume", "--out", "run"]
    server = federation.start(
        "server", "job.yaml", "--ca", "ca", "--listen", f"127.0.0.1:{federation.port}", *more
    )

    def site(*flags):
        return federation.start("site", "site.yaml", "--server", federation.address, "--identity", *flags)

    assert "was revoked" in site("south").ends(2)
    for member in (
        site("north", "--out", "site-out"),
        site("east", "--join", (folder / "east.token").read_text()),
        server,
    ):
        member.ends()
    assert [line["clients"] for line in metrics(federation.run)] == [["north"], ["north"], ["north", "east"]]
    assert summary(federation.run)["resumed_from"] == 2
    assert any((weights(folder / "site-out")[name] != earlier[name]).any() for name in earlier)
    assert "revoked" in covey("ca", "list", federation.ca).stdout
