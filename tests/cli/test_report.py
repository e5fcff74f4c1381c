import json
import shutil
from html.parser import HTMLParser

import pytest

import fake_gpus
from bare_jobs import bare_job
from harness import BUILD, ROOT, covey, metrics, refusal, start, summary, wait_until, write_job
from reports import HOSTILE, long_run, table_run


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts += [data.strip()] if data.strip() else []

    def after(self, text, count=1):
        return self.texts[self.texts.index(text) + 1 :][:count]

    def has(self, part):
        return any(part in text for text in self.texts)


def test_a_run_leaves_a_page_of_its_own_figures_in_which_names_stay_text(tmp_path):
    run = table_run(tmp_path)
    page, test = Page(run / "report.html"), summary(run)["test"]
    assert page.after("test accuracy") == [f"{100 * test['accuracy']:.2f}%"]
    times = str(sum(HOSTILE in line["dropped"] for line in metrics(run)))
    assert page.after("updates dropped") == [times]
    assert page.after("last reason", 4) == [HOSTILE, times, "12", "NaN or infinity in the update"]
    assert page.has("3 clients with 12 examples: from 2 to 6 each, with a median of 4")
    assert page.has("b'><img src=x>: 4 examples, 1 of </svg>")
    assert page.has(f"train, round 7: {metrics(run)[6]['train']['loss']:.5g}")
    assert page.has(f"test, round 12: {test['spread']['min']:.5g}") and page.has("worst client's accuracy")
    assert page.has("evaluation") and page.has("round 12: b'><img src=x>, c")
    assert not {"script", "img", "iframe"} & {tag for tag, _ in page.elements}
    links = [value for _, found in page.elements for key, value in found.items() if key in ("src", "href")]
    assert links == ["data:,"]


def test_the_timeline_puts_each_client_on_its_gpu(tmp_path):
    job = bare_job(tmp_path, "import fake_gpus; fake_gpus.take(20)", clients=3, rounds=1)
    job_keys = ["--set", "trainer.gpu_memory=20GiB", "--set", "trainer.env.TOKEN=hush"]
    covey("run", job, "--out", tmp_path / "run", *job_keys, env=fake_gpus.install(tmp_path, BUILD, 32, 32))
    page = Page(tmp_path / "run/report.html")
    lane, found = None, {}
    for text in page.texts[page.texts.index("Clients on devices") : page.texts.index("Devices")]:
        if text in (fake_gpus.uuid(0), fake_gpus.uuid(1)):
            lane = text
        elif ", round 1: " in text:
            found[text.split(",")[0]] = [lane]
    assert found == {name: task["gpus"] for name, task in metrics(tmp_path / "run")[0]["tasks"].items()}
    assert page.has("3 clients with") and page.has("queueing")
    assert not page.has("hush")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/metrics.jsonl").touch()
    (tmp_path / "other/job.yaml").write_text("trainer: {env: {TOKEN: hush-too}}")
    covey("report", "run", "other", cwd=tmp_path)
    assert not Page(tmp_path / "report.html").has("hush")


def test_a_scripts_many_metrics_leave_room_for_the_chief_ones(tmp_path):
    train = {f"a{index}": index for index in range(100)}
    line = {"round": 1, "seconds": 1, "train": train, "test": {"accuracy": 0.5}, "epsilon": 2}
    (tmp_path / "metrics.jsonl").write_text(json.dumps(line) + "\n")
    covey("report", tmp_path)
    page = Page(tmp_path / "report.html")
    assert page.after("test accuracy") + page.after("epsilon") == ["50.00%", "2"]


def test_a_private_runs_page_shows_what_was_spent_and_no_client(tmp_path):
    run = table_run(
        tmp_path, "--set", "privacy={clip: 1, noise_multiplier: 2}", "--set", "data.classes=[a, </svg>]"
    )
    page = Page(run / "report.html")
    assert page.after("sampling_rate") == [f"{summary(run)['epsilon']:.6g}"]
    assert not page.has(HOSTILE)
    assert not (run / "data-spread.json").exists()


def test_a_sweep_and_named_runs_are_compared(tmp_path):
    covey("run", write_job(tmp_path), "--sweep", "local.lr=0.5,0.01", "--out", tmp_path / "sweep")
    page = Page(tmp_path / "sweep/report.html")
    for run in (tmp_path / "sweep").glob("local*"):
        row = page.texts[page.texts.index(run.name, page.texts.index("Runs")) + 1 :][:3]
        assert row == ["finished", "3", f"{100 * summary(run)['test']['accuracy']:.2f}%"]
    covey("run", write_job(tmp_path, seed=4), "--out", tmp_path / "other")
    assert covey("report", "sweep", "other", cwd=tmp_path).stdout == "report.html\n"
    assert Page(tmp_path / "report.html").after("other", 2) == ["0.1", "4"]


def test_a_sweeps_settings_are_ranked_by_their_mean_over_seeds(tmp_path):
    covey(
        "run",
        write_job(tmp_path),
        "--sweep",
        "local.lr=1e-6,0.5",
        "--sweep",
        "seed=0,1",
        "-w",
        tmp_path / "sweep",
    )
    page = Page(tmp_path / "sweep/report.html")
    assert page.after("bytes to target") == ["local.lr=0.5"]
    for rate in ("0.5", "1e-6"):
        low, high = sorted(
            summary(run)["test"]["accuracy"] for run in tmp_path.glob(f"sweep/local.lr={rate},*")
        )
        score = f"{(low + high) / 2:.4g}\xa0±\xa0{(high - low) / 2**0.5:.2g}"
        assert page.after(f"local.lr={float(rate)}", 2) == ["2", score]


def test_a_long_runs_page_is_small_and_keeps_a_spike(tmp_path):
    run = long_run(tmp_path / "run", 100_000)
    covey("report", run)
    page = Page(run / "report.html")
    assert (run / "report.html").stat().st_size < 100_000
    assert page.after("rounds") == ["100000"]
    assert "60" in page.texts


def test_a_failed_run_has_a_page_that_says_why(tmp_path):
    covey("run", write_job(tmp_path, local={"lr": 1e38, "epochs": 9}), "--out", tmp_path / "run", status=1)
    assert summary(tmp_path / "run")["error"] in Page(tmp_path / "run/report.html").texts


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "tests/stored-runs").iterdir()))
def test_a_stored_run_has_a_report(tmp_path, name):
    covey("report", ROOT / "tests/stored-runs" / name, "--out", tmp_path / "new/page.html")
    assert Page(tmp_path / "new/page.html").after("rounds") == ["3"]


def masked_crc32c(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    crc ^= 0xFFFFFFFF
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


def test_each_event_has_the_checksums_that_tensorboard_expects(tmp_path):
    covey("run", write_job(tmp_path, rounds=3), "--out", tmp_path / "run")
    (path,) = (tmp_path / "run").glob("events.out.tfevents.*")
    events = 0
    with open(path, "rb") as file:
        while length := file.read(8):
            assert file.read(4) == masked_crc32c(length)
            assert masked_crc32c(file.read(int.from_bytes(length, "little"))) == file.read(4)
            events += 1
    assert events == 2 + 3


def test_damaged_lines_are_counted_and_odd_numbers_are_drawn(tmp_path):
    run = long_run(tmp_path / "run", 3)
    with open(run / "metrics.jsonl", "a") as log:
        log.write('nonsense\n[]\n{"round": 4, "seconds": "long"}\n' + "[" * 100_000 + "\n")
        log.write('{"round": 5, "seconds": 0, "train": {"loss": -1e308, "x": 1e308}}\n{"round": 6')
    covey("report", run)
    page = Page(run / "report.html")
    assert page.has("4 damaged lines")
    assert page.after("rounds") == ["5"]
    assert not any("nan" in str(found) or "inf" in str(found) for _, found in page.elements)


def test_what_is_no_run_is_refused_and_no_other_file_is_replaced(tmp_path):
    assert "No such file" in refusal("report", tmp_path / "absent")
    assert "there is no run in it" in refusal("report", tmp_path)
    run = table_run(tmp_path)
    before = (run / "job.yaml").read_text()
    assert "is not a report" in refusal("report", run, "--out", run / "job.yaml")
    assert (run / "job.yaml").read_text() == before
    for index in range(257):
        long_run(tmp_path / f"many-{index}", 1)
    assert "at most 256" in refusal("report", tmp_path)
    (run / "summary.json").write_text(json.dumps({**summary(run), "format": 2}))
    assert "newer version" in refusal("report", run)
    shutil.copy(run / "job.yaml", run / "summary.json")
    assert "summary.json is damaged" in refusal("report", run)


def test_a_report_reloads_while_its_run_trains_and_not_afterwards(tmp_path):
    page = tmp_path / "run/report.html"
    run = start(
        "run",
        write_job(tmp_path, rounds=10**9, model="mlp", local={"steps": 200}),
        "--quiet",
        "--out",
        page.parent,
    )
    try:
        wait_until(page.exists)
        assert "http-equiv=refresh" in page.read_text() and "<polyline" in page.read_text()
    finally:
        run.terminate()
        run.communicate()
    assert "http-equiv=refresh" not in page.read_text()
