"""A server without the authority's key, an organisation's own certificates, and who may see what."""

import json
import shutil
import subprocess

from federations import NAMES, NATIVE_JOB
from harness import covey, metrics


def status_of(federation, identity):
    return json.loads(covey("status", federation.address, "--identity", identity, "--json").stdout)


def test_a_server_runs_on_a_delegated_key_that_can_mint_no_site(federation):
    authority, delegated = federation.ca, federation.folder / "delegated"
    token = federation.invite("late")
    for name in NAMES[:2]:
        federation.identity(name)
    covey("ca", "delegate", authority, "--out", delegated, "--host", "server.example")
    federation.identity("south")
    secret = (authority / "ca-key.pem").read_bytes()
    assert not any(secret in path.read_bytes() for path in delegated.rglob("*") if path.is_file())
    authority.rename(federation.folder / "offline")
    federation.ca = delegated
    assert metrics(federation.train(NATIVE_JOB)[0])[-1]["masked"]

    for command in (
        ["issue", delegated, "fake", "--out", federation.folder / "fake"],
        ["invite", delegated, "x", "--server", "a:1"],
    ):
        assert "only a delegated key" in covey("ca", *command, status=2).stderr
    federation.run = federation.folder / "second"
    federation.server(NATIVE_JOB)
    joining = federation.start(
        "site", federation.folder / "north.yaml", "--identity", "late", "--join", token
    )
    assert "token is not one that this server's authority gave" in joining.ends(2)
    assert [site["name"] for site in federation.status()["sites"]] == NAMES
    # It was signed after the delegation, and is known only from having joined.
    covey("ca", "revoke", delegated, "south")
    assert "was revoked" in federation.site("south").ends(2)
    offline = federation.folder / "offline"
    covey("ca", "revoke", offline, "east")
    covey("ca", "delegate", offline, "--out", delegated, "--host", "server.example")
    assert "was revoked" in federation.site("east").ends(2)
    assert (
        "already holds an authority's key"
        in covey("ca", "delegate", offline, "--out", offline, "--host", "a", status=2).stderr
    )


def certify(folder, name, issuer, extensions, key="rsa:2048"):
    """Returns the certificate, and leaves its key as NAME.key."""
    signer = ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else []
    added = [part for extension in extensions for part in ("-addext", extension)]
    request = ["-newkey", key, "-nodes", "-keyout", f"{name}.key", "-subj", f"/O=Clinics/OU=IT/CN={name}"]
    command = [
        "openssl",
        "req",
        "-x509",
        "-config",
        "/dev/null",
        *request,
        *signer,
        *added,
        "-out",
        f"{name}.pem",
    ]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return (folder / f"{name}.pem").read_text()


def test_an_organisations_own_certificates_serve(federation):
    folder = federation.folder
    root = certify(folder, "root", None, ["basicConstraints=critical,CA:TRUE"])
    issuer = certify(folder, "issuer", "root", ["basicConstraints=critical,CA:TRUE"])
    server = certify(folder, "hub", "issuer", ["subjectAltName=DNS:localhost", "extendedKeyUsage=serverAuth"])
    for name, signer, use in [
        *((name, "issuer", "clientAuth") for name in NAMES),
        ("web", "issuer", "serverAuth"),
        ("guest", "root", "clientAuth"),
    ]:
        (folder / name).mkdir()
        (folder / name / "cert.pem").write_text(
            certify(folder, name, signer, [f"extendedKeyUsage={use}"]) + issuer + root
        )
        shutil.move(folder / f"{name}.key", folder / name / "key.pem")
    federation.ca = folder / "adopted"
    adopt = ["ca", "adopt", federation.ca, "--cert", folder / "hub.pem", "--key", folder / "hub.key"]
    assert "and then its issuer's" in covey(*adopt, status=2).stderr
    (folder / "hub.pem").write_text(server + issuer)
    covey(*adopt)
    assert metrics(federation.train(NATIVE_JOB)[0])[-1]["masked"]
    federation.run = folder / "second"
    federation.server(NATIVE_JOB, clients=["web", "guest"])
    assert "is not a site's" in federation.site("web").ends(2)
    assert "not signed by this federation's authority" in federation.site("guest").ends(2)
    assert len(federation.status()["sites"]) == 2


def test_a_site_sees_only_its_own_status_and_an_operator_cannot_train(federation):
    federation.server(NATIVE_JOB)
    operator = federation.identity("east", "--operator")
    assert [site["name"] for site in status_of(federation, federation.identity("north"))["sites"]] == [
        "north"
    ]
    assert [site["name"] for site in status_of(federation, operator)["sites"]] == NAMES
    assert "is an operator's, and not a site's" in federation.site("east").ends(2)


def test_the_version_lists_the_libraries():
    linked = dict(entry.split() for entry in covey("--version").stdout.split("libraries: ")[1].split(", "))
    assert (
        linked["openssl"]
        == subprocess.check_output(["pkg-config", "--modversion", "openssl"], text=True).strip()
    )
    assert {"grpc++", "zlib", "libpng", "sqlite3"} <= linked.keys()
