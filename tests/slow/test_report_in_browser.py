"""Reports in headless Chromium. COVEY_SCREENSHOTS names a folder to keep the pictures in."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, ROOT, covey
from reports import long_run, table_run

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")


def browse(page, folder, *more):
    """Returns the page as parsed, and the console's lines. No name resolves, so there is no network."""
    picture = Path(os.environ.get("COVEY_SCREENSHOTS", folder)) / f"{page.parent.name}-{page.stem}.png"
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --enable-logging=stderr"
    command = ["chromium", *flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
    command += [f"--user-data-dir={folder}/profile", "--window-size=1100,2200", f"--screenshot={picture}"]
    result = subprocess.run(
        [*command, *more, "--dump-dom", page.as_uri()],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=True,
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


# A report runs no script, so a page around it does the measuring. A frame can also be narrower than a window.
FRAME = """<body style="margin:0">
<iframe src="report.html" style="border:0;width:{width}px;height:2200px" onload="
  const page = this.contentDocument, style = each => this.contentWindow.getComputedStyle(each);
  document.title = JSON.stringify({{
    spare: page.documentElement.clientWidth - page.documentElement.scrollWidth,
    paper: style(page.body).backgroundColor,
    inks: [...page.querySelectorAll('h1, p, dt, dd, th, td')].map(each => style(each).color)
      .concat([...page.querySelectorAll('.charts svg text')].map(each => style(each).fill)),
    charts: [...page.querySelectorAll('.charts svg')].map(each => each.clientWidth).filter(Boolean),
  }})"></iframe>"""


def luminance(colour):
    """As the Web Content Accessibility Guidelines define it."""
    shares = [int(part) / 255 for part in re.findall(r"\d+", colour)]
    linear = [share / 12.92 if share <= 0.04045 else ((share + 0.055) / 1.055) ** 2.4 for share in shares]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("width", [360, 1100])
@pytest.mark.parametrize("theme", ["dark", "light"])
def test_a_report_is_legible_and_fits(tmp_path, theme, width):
    sweeps = ["--sweep", "algorithm=fedavg,scaffold", "--sweep", "seed=0,1"]
    covey("run", ROOT / "examples/hospitals.yaml", "--out", tmp_path / "study", *sweeps)
    for folder in (tmp_path / "study", table_run(tmp_path)):
        (folder / f"{theme}-{width}.html").write_text(FRAME.format(width=width))
        flags = (
            "--allow-file-access-from-files",
            f"--blink-settings=preferredColorScheme={int(theme == 'light')}",
        )
        document, _ = browse(folder / f"{theme}-{width}.html", tmp_path, *flags)
        found = json.loads(re.search("<title>(.*)</title>", document)[1])
        paper = luminance(found["paper"])
        assert (paper < 0.1) == (theme == "dark")
        for ink in map(luminance, set(found["inks"])):
            assert (max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) >= 4.5
        assert found["spare"] == 0
        assert 300 <= min(found["charts"]) <= max(found["charts"]) <= width
