"""Reports in headless Chromium. COVEY_SCREENSHOTS names a folder to keep the pictures in."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, covey
from reports import long_run, table_run

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")


def browse(page, folder):
    """Returns the page as parsed, and the console's lines. No name resolves, so there is no network."""
    picture = Path(os.environ.get("COVEY_SCREENSHOTS", folder)) / f"{page.parent.name}.png"
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --enable-logging=stderr"
    command = ["chromium", *flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
    command += [f"--user-data-dir={folder}/profile", "--window-size=1100,2200", f"--screenshot={picture}"]
    result = subprocess.run(
        [*command, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=PATIENCE, check=True
    )
    assert picture.stat().st_size > 0
    return result.stdout, [line for line in result.stderr.splitlines() if ":CONSOLE" in line]


def test_reports_render_with_a_silent_console(tmp_path):
    covey(
        "report",
        table_run(tmp_path),
        long_run(tmp_path / "long", 100_000),
        "-o",
        tmp_path / "both/report.html",
    )
    covey("report", tmp_path / "long")
    for name in ("run", "long", "both"):
        document, console = browse(tmp_path / name / "report.html", tmp_path)
        assert console == []
        assert "<polyline" in document
        assert "<script" not in document
        assert ("&lt;script&gt;alert(1)" in document) == (name != "long")

    # The control: a fault of the kind that is looked for does show.
    page = tmp_path / "run/report.html"
    page.write_text(page.read_text() + "<script>alert(1)</script>")
    assert "Content Security Policy" in browse(page, tmp_path)[1][0]
