"""The table of keys, as `covey schema` shows it, agrees with the parser, the examples and the docs."""

import functools
import json
import re

import jsonschema
import pytest
import yaml

from harness import ROOT, SMALL_JOB, covey, refusal, write_job
from manual import block, blocks, run_in_bash

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
PROGRAM_JOB = {"rounds": 1, "clients": 2, "trainer": {"command": ["true"]}}


class EditorsLoader(yaml.SafeLoader):
    """Editors read YAML 1.2, in which 1e-5 is a number."""


EditorsLoader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\d+e-?\d+$"), list("0123456789"))


def load(text):
    return yaml.load(text, EditorsLoader)


@functools.cache
def schema(of_site=False):
    found = json.loads(covey("schema", *["--site"] * of_site).stdout)
    jsonschema.Draft7Validator.check_schema(found)
    return found


def faults(document, of_site=False):
    """The top-level key of each."""
    errors = jsonschema.Draft7Validator(schema(of_site)).iter_errors(document)
    return [error.path[0] if error.path else error.message for error in errors]


def rows(node, prefix=""):
    for form in node.get("anyOf", [node]):
        for name, row in form.get("properties", {}).items():
            yield prefix + name, row
            yield from rows(row, f"{prefix}{name}.")


def with_key(document, path, value):
    name, _, rest = path.partition(".")
    return {**document, name: with_key(document.get(name, {}), rest, value) if rest else value}


def test_every_example_is_valid():
    files = list((ROOT / "examples").rglob("*.yaml"))
    assert len(files) > 10
    for path in files:
        assert faults(load(path.read_text()), path.name == "site.yaml") == [], path


def test_every_job_in_the_docs_is_valid():
    documents = [load(text) for page in PAGES for text in blocks(page, "yaml")]
    assert len(documents) > 10
    for document in documents:
        assert faults(document, "device" in document or "allow" in document) == [], document


def test_the_jobs_that_runs_store_are_valid(tmp_path):
    covey("run", write_job(tmp_path), "--out", tmp_path / "run")
    for path in [tmp_path / "run/job.yaml", *(ROOT / "tests/stored-runs").rglob("job.yaml")]:
        assert faults(load(path.read_text())) == [], path


def test_empty_keys_and_holders_of_anchors_pass_both(tmp_path):
    job = write_job(tmp_path, cohort=None, local={"lr": None, "optimizer": None}, **{"x-shared": [1]})
    assert faults(load(job.read_text())) == []
    covey("data", job)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("local.momentun", 0),
        ("data.synthetic.size", 3),
        ("rounds", 2.5),
        ("rounds", [1]),
        ("cohort", "some"),
        ("model", "resnet-1000"),
        ("model", "net.py"),
        ("local", 3),
        ("local.lr", "fast"),
        ("local.shuffle", 3),
        ("local.optimizer", "lion"),
        ("data.std", [1, 0]),
        ("data.features", []),
        ("data.synthetic.shape", [1, 2, 3, 4, 5, 6, 7]),
        ("data.synthetic.shape", None),
        ("data.categories", {"ward": "icu"}),
        ("privacy", None),
        ("round.grace", "soon"),
        ("trainer.gpu_memory", 20),
        ("trainer.env", {"NAME": [1]}),
        ("trainer.container", {"engine": "docker"}),
    ],
)
def test_a_wrong_key_or_type_fails_both(tmp_path, path, value):
    job = with_key(PROGRAM_JOB if path.startswith("trainer") else SMALL_JOB, path, value)
    assert faults(job) == [path.partition(".")[0]]
    assert path in refusal("run", write_job(tmp_path, job), cwd=tmp_path)


# What must stand beside a key for it to be read.
COMPANIONS = {
    "data.(?!synthetic).*": ("data", {"train": "train.npz"}),
    "algorithm.alpha": ("algorithm.name", "feddyn"),
    "algorithm.pull": ("algorithm.name", "ditto"),
    "server.faulty": ("server.aggregate", "krum"),
    "data.partition.alpha": ("data.partition.kind", "dirichlet"),
    "data.partition.shards": ("data.partition.kind", "shards"),
    "local.(beta.|eps)": ("local.optimizer", "adam"),
    "local.schedule.(rounds|final)": ("local.schedule.kind", "cosine"),
    "local.schedule.(decay|every)": ("local.schedule.kind", "exponential"),
    "server.(beta.|tau|v0)": ("server.optimizer", "adam"),
    "data.patches.foreground": ("data.patches.size", 4),
    "round.staleness": ("round.buffer", 1),
    "server.trim": ("server.aggregate", "trimmed_mean"),
}


def values_just_outside(row):
    for form in row.get("anyOf", [row]):
        is_whole = "integer" in form.get("type", [])
        yield from (form[bound] for bound in ("exclusiveMinimum", "exclusiveMaximum") if bound in form)
        if "minimum" in form:
            yield form["minimum"] - (1 if is_whole else abs(form["minimum"]) / 100 or 1e-6)
        if "maximum" in form:
            yield form["maximum"] + (1 if is_whole else form["maximum"] / 100)


def test_a_number_just_outside_any_range_fails_both(tmp_path):
    cases = [(path, value) for path, row in rows(schema()) for value in values_just_outside(row)]
    assert len(cases) > 100
    for path, value in cases:
        job = PROGRAM_JOB if path.startswith("trainer") else SMALL_JOB
        for pattern, companion in COMPANIONS.items():
            if re.fullmatch(pattern, path):
                job = with_key(job, *companion)
        assert faults(job) == []
        job = with_key(job, path, value)
        assert faults(job) == [path.partition(".")[0]], job
        assert f"{path}: expected" in refusal("run", write_job(tmp_path, job), cwd=tmp_path)


@pytest.mark.parametrize(
    ("path", "value"), [("rounds", 3), ("device", "tpu"), ("weight", 0), ("allow.min_examples", 0)]
)
def test_a_wrong_site_file_fails_both(tmp_path, path, value):
    site = {"data": SMALL_JOB["data"]}
    assert faults(site, of_site=True) == []
    site = with_key(site, path, value)
    assert len(faults(site, of_site=True)) == 1
    assert f"{path}: " in refusal("site", write_job(tmp_path, site), "--loopback", cwd=tmp_path)


def documented_defaults():
    """Each key in a table with a column of defaults, and its cell there."""
    table = r"^\| Key(?: under `([\w.]+)`)? \| Default \|.*\n.*\n((?:\|.*\n)+)"
    for page in PAGES:
        for section, lines in re.findall(table, (ROOT / page).read_text(), re.MULTILINE):
            for line in lines.splitlines():
                names, cell = (each.strip().replace("`", "") for each in line.split("|")[1:3])
                names = names.split(", ")
                cells = cell.split(", ") if len(names) > 1 and cell else [cell] * len(names)
                for name, default in zip(names, cells, strict=True):
                    yield f"{section}.{name}".lstrip("."), default


def test_the_docs_have_every_key_with_its_default_and_no_other():
    table = dict([*rows(schema()), *rows(schema(of_site=True))])
    documented = list(documented_defaults())
    for path, cell in documented:
        default = table[path].get("default", {})
        if default != {}:
            # After a semicolon come the exceptions.
            assert load(cell.partition(";")[0]) == default, path
        else:
            assert not re.fullmatch(r"[\d.e-]+|true|false", cell), path
    paths = {path for path, _ in documented}
    paths |= {path.replace("data.train.", "data.test.") for path in paths}
    paths |= {path.rpartition(".")[0] for path in paths}
    assert set(table) - paths == set()
    assert all(row["description"] for row in table.values())


def test_the_manuals_steps_point_an_editor_at_the_schema(tmp_path):
    job = write_job(tmp_path)
    run_in_bash(block("docs/job-file.md", "covey schema"), tmp_path)
    named = re.match(r"# yaml-language-server: \$schema=(.*)\n", job.read_text())[1]
    assert json.loads((tmp_path / named).read_text()) == schema()
    covey("data", job)
