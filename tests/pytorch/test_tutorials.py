"""The tutorial and the worked examples, as they are written."""

import csv
import json
import random

import numpy as np

from harness import summary
from manual import WITH_THIS_PYTHON, blocks, on_loopback, run_in_bash


def test_the_tutorial(tmp_path):
    run_in_bash("".join(blocks("docs/tutorial.md")), tmp_path, WITH_THIS_PYTHON, 600)
    assert summary(tmp_path / "runs/mine")["test"]["accuracy"] > 0.8
    with open(tmp_path / "runs/study/report-files/scores.csv") as table:
        assert sorted(row[0] for row in list(csv.reader(table))[1:]) == ["Distil", "fedavg", "scaffold"]


def test_a_u_net_at_three_masked_sites(tmp_path):
    run_in_bash(on_loopback("".join(blocks("docs/segmentation.md"))), tmp_path, WITH_THIS_PYTHON, 600)
    assert summary(tmp_path / "run")["test"]["dice"] > 0.8
    assert (tmp_path / "north-identity/masked.json").exists()
    assert len(np.load(tmp_path / "masks.npz")) == 12


def test_lora_on_a_text_set(tmp_path):
    # The hub's data set cannot be counted on, so made-up news lies where load_dataset looks first.
    topics = [
        "minister election war treaty",
        "goal coach match league",
        "shares profit bank merger",
        "software chip robot telescope",
    ]
    (tmp_path / "fancyzhx/ag_news").mkdir(parents=True)
    words = random.Random(0)
    for split, count in (("train", 400), ("test", 60)):
        rows = [
            {"text": " ".join(words.choices(topics[n % 4].split(), k=2 + n % 5)), "label": n % 4}
            for n in range(count)
        ]
        (tmp_path / f"fancyzhx/ag_news/{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    script = (
        "".join(blocks("docs/lora.md"))
        .replace("rounds: 10", "rounds: 3")
        .replace("max_length=48", "max_length=12")
    )
    run_in_bash(script, tmp_path, WITH_THIS_PYTHON, 600)
    assert summary(tmp_path / "runs/news")["engine"] == "native"
    assert summary(tmp_path / "runs/news")["test"]["accuracy"] > 0.9
    assert (tmp_path / "runs/news/adapter/adapter_config.json").exists()
