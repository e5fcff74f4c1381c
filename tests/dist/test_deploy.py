"""The systemd unit and the Containerfile, started for real in a small Debian system that is made here.

They need root, and `tools/install-packages deploy`.
"""

import json
import os
import shutil
import subprocess
import tarfile

import pytest

from federations import NATIVE_JOB, SYNTHETIC
from harness import COVEY, ROOT, summary
from manual import block

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, ("debootstrap", "systemd-nspawn", "buildah"))),
    reason="needs root, and tools/install-packages deploy",
)


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    root = tmp_path_factory.mktemp("debian")
    root.chmod(0o755)
    mirror = call("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Codename: bookworm").split()[0]
    call("debootstrap", "--variant=minbase", "--include=systemd,sudo", "bookworm", root, mirror)
    return root


TRIAL = """\
cd /root
covey ca init ca
TOKEN=$(covey ca invite ca north --server localhost:8443)
serve() {{ covey server job.yaml --ca /root/ca --listen 127.0.0.1:8443 --out /root/$1; }}
serve first &
{steps}
wait $!
cd /root
serve second
systemctl kill --signal=KILL covey-site
serve third
stat -c %U /proc/$(systemctl show --value -p MainPID covey-site) > user
systemctl stop covey-site
systemctl show --value -p Result -p NRestarts covey-site > ending
"""


def test_the_unit_serves_job_after_job_and_comes_back_from_a_crash(debian, tmp_path):
    root = tmp_path / "root"
    call("cp", "-a", debian, root)
    shutil.copy(COVEY, root / "usr/local/bin")
    shutil.copy(ROOT / "deploy/covey-site.service", root / "root")
    (root / "root/job.yaml").write_text(json.dumps(NATIVE_JOB | {"clients": ["north"]}))
    (root / "root/site.yaml").write_text(json.dumps({"data": SYNTHETIC}))
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    steps = block("docs/jetson.md", "systemctl").replace("TOKEN", "$TOKEN")
    (root / "root/trial.sh").write_text(TRIAL.format(steps=steps))
    (root / "etc/systemd/system/trial.service").write_text(
        "[Unit]\nSuccessAction=exit\nFailureAction=exit\nWants=basic.target\n"
        "[Service]\nUser=root\nExecStart=bash -ex /root/trial.sh\nStandardOutput=journal+console\n"
    )
    flags = "--register=no --keep-unit --private-network --console=pipe --link-journal=no".split()
    call("systemd-nspawn", "-D", root, *flags, "/lib/systemd/systemd", "--unit=trial.service", stdin=subprocess.DEVNULL)
    assert [summary(root / "root" / run)["rounds"] for run in ("first", "second", "third")] == [3] * 3
    assert (root / "root/user").read_text() == "covey\n"
    assert "success" in (root / "root/ending").read_text()


def test_the_image_builds_and_trains(debian, tmp_path):
    buildah = ["buildah", "--root", tmp_path / "store", "--runroot", tmp_path / "state", "--storage-driver", "vfs"]
    base = call(*buildah, "from", "scratch").strip()
    call(*buildah, "add", base, debian, "/")
    call(*buildah, "commit", base, "localhost/base")
    for folder in ("dist", "work"):
        (tmp_path / folder).mkdir()
    with tarfile.open(tmp_path / f"dist/covey-0-linux-{os.uname().machine}.tar.gz", "w:gz", compresslevel=0) as archive:
        for name, path in {"covey": COVEY, "LICENSE": ROOT / "LICENSE", "THIRD-PARTY-LICENSES": ROOT / "LICENSE"}.items():
            archive.add(path, f"covey/{name}")
    flags = ["--isolation", "chroot", "--pull-never", "--build-arg", "BASE=localhost/base"]
    call(*buildah, "bud", *flags, "-f", ROOT / "deploy/Containerfile", "-t", "covey", tmp_path / "dist")
    entry = json.loads(call(*buildah, "inspect", "covey"))["OCIv1"]["config"]["Entrypoint"]
    container = call(*buildah, "from", "--pull-never", "covey").strip()
    (tmp_path / "work/job.yaml").write_text(json.dumps(NATIVE_JOB))
    call(*buildah, "run", "--isolation", "chroot", "-v", f"{tmp_path}/work:/work", container, "--", *entry, "run", "job.yaml", "--out", "run")
    assert summary(tmp_path / "work/run")["rounds"] == 3
