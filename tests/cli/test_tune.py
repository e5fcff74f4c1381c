"""`covey tune`, and the runs that use its choices."""

import json

import pytest

from harness import assert_same_model, covey, model_bytes, refusal, stand_in, write_job


@pytest.fixture
def job(tmp_path):
    data = {"synthetic": {"shape": [600], "classes": 5, "clients": 2, "examples": 4, "test": 4}}
    return write_job(tmp_path, rounds=2, data=data, precision="fp32", local={"batch": 2, "lr": 0.01})


@pytest.fixture
def card(tmp_path):
    return stand_in() | {"XDG_CACHE_HOME": str(tmp_path / "cache")}


@pytest.fixture
def kept(job, card, tmp_path):
    printed = covey("tune", job, env=card).stdout
    (path,) = (tmp_path / "cache/covey/tuning").glob("*.json")
    assert f"kept in {path}" in printed
    return path


def choose_parts(path, parts):
    """The stand-in's times mean nothing, so the choice that a test needs is written in."""
    tuning = json.loads(path.read_text())
    for product in tuning["choices"]:
        if product["kernel"].startswith("matmul_"):
            product["parts"] = parts
    path.write_text(json.dumps(tuning))


def run(job, name, env, *flags):
    return covey("run", job, "--out", job.parent / name, *flags, env=env).stderr


def test_runs_use_the_choices_and_record_them(tmp_path, job, card, kept):
    choose_parts(kept, 3)
    assert ", tuned" in run(job, "tuned", card)
    assert ", tuned" not in run(job, "untuned", card | {"COVEY_TUNING": "none"})
    assert model_bytes(tmp_path / "tuned") != model_bytes(tmp_path / "untuned")
    assert_same_model(tmp_path / "tuned", tmp_path / "untuned", 1e-5)

    choose_parts(kept, 2)
    run(job, "retuned", card)
    run(job, "rerun", card | {"COVEY_TUNING": str(tmp_path / "tuned/tuning.json")})
    assert (
        model_bytes(tmp_path / "rerun")
        == model_bytes(tmp_path / "tuned")
        != model_bytes(tmp_path / "retuned")
    )


@pytest.mark.parametrize("first", ["tuned", "untuned"])
def test_a_resume_keeps_its_own_choices(tmp_path, job, card, kept, first):
    choose_parts(kept, 3)
    start = card | ({"COVEY_TUNING": "none"} if first == "untuned" else {})
    run(job, "unbroken", start)
    run(job, "resumed", start, "--set", "rounds=1")
    choose_parts(kept, 2)
    assert "differ by rounding" not in run(job, "resumed", card, "--resume")
    assert model_bytes(tmp_path / "resumed") == model_bytes(tmp_path / "unbroken")


def test_a_resume_with_other_kernels_says_so(job, card, kept):
    run(job, "run", card, "--set", "rounds=1")
    assert "differ by rounding" in run(job, "run", card | {"COVEY_TUNING": "none"}, "--resume")


def test_every_gpu_of_a_run_takes_the_choices(tmp_path, job, card, kept):
    covey("tune", job, "--parallel", 1, env=card)
    choose_parts(kept, 3)
    two = card | stand_in(gpus=2)
    run(job, "one", card, "--parallel", 1)
    assert ", tuned" in run(job, "two", two, "--gpus", "0,1", "--parallel", 1)
    run(job, "untuned", two | {"COVEY_TUNING": "none"}, "--gpus", "0,1", "--parallel", 1)
    assert model_bytes(tmp_path / "two") != model_bytes(tmp_path / "untuned")
    assert_same_model(tmp_path / "two", tmp_path / "one", 1e-6)


def test_choices_belong_to_one_kind_of_card(job, card, kept):
    other = card | stand_in(multiprocessors=8)
    assert ", tuned" not in run(job, "other", other)
    assert "was tuned for" in refusal("run", job, env=other | {"COVEY_TUNING": str(kept)}, cwd=job.parent)


def test_a_damaged_file_is_named(job, card, kept):
    kept.write_text(kept.read_text()[:40])
    assert str(kept) in refusal("run", job, env=card, cwd=job.parent)


def test_a_kernel_that_computes_wrongly_is_not_kept(tmp_path, card):
    data = {"synthetic": {"shape": [1000], "classes": 10, "clients": 1, "examples": 2}}
    result = covey("tune", write_job(tmp_path, data=data), status=1, env=card | stand_in(fault="tile_edge"))
    assert "wrong results" in result.stderr
    assert not (tmp_path / "cache").exists()


def test_tuning_needs_a_gpu(job):
    assert "times a GPU's kernels" in refusal("tune", job, "--device", "cpu")
