"""Pretrained models, tuned with LoRA on real text. The adapter loads in peft, and scores the same."""

import sys
import textwrap
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import load_file

from harness import covey, summary, write_job

LICENCES = Path("/usr/share/common-licenses")
SOURCES = ["Apache-2.0", "GPL-2", "MPL-2.0"]
LENGTH = 24


def tokens_of_licences(name):
    """The longer lines of each, padded."""
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip(f"the model hub does not serve {name} here")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    lines = [
        [line.strip() for line in (LICENCES / file).read_text().splitlines() if len(line) > 60][:8]
        for file in SOURCES
    ]
    arrays = tokenizer(
        [line for own in lines for line in own],
        padding="max_length",
        truncation=True,
        max_length=LENGTH,
        return_tensors="np",
    )
    return arrays["input_ids"], arrays["attention_mask"], np.repeat(np.arange(len(SOURCES)), 8)


@pytest.mark.parametrize(
    ("name", "kind", "options", "lora"),
    [
        ("distilbert/distilgpt2", "CausalLM", {}, {"task_type": "CAUSAL_LM", "fan_in_fan_out": True}),
        (
            "distilbert/distilbert-base-uncased",
            "SequenceClassification",
            {"num_labels": 3},
            {"task_type": "SEQ_CLS", "target_modules": ["q_lin", "v_lin"]},
        ),
    ],
)
def test_the_adapter_gives_the_runs_own_score_in_peft(tmp_path, name, kind, options, lora):
    ids, mask, source = tokens_of_licences(name)
    y = (
        np.where(np.roll(mask, -1, 1) * (np.arange(LENGTH) < LENGTH - 1), np.roll(ids, -1, 1), -100)
        if kind == "CausalLM"
        else source
    )
    np.savez(
        tmp_path / "text.npz", input_ids=ids, attention_mask=mask, labels=y, client=np.arange(len(ids)) % 3
    )
    (tmp_path / "net.py").write_text(
        textwrap.dedent(f"""
            import peft, transformers

            def build():
                base = transformers.AutoModelFor{kind}.from_pretrained({name!r}, **{options!r})
                return peft.get_peft_model(base, peft.LoraConfig(r=8, **{lora!r}))
        """)
    )
    job = {
        "rounds": 3,
        "model": "net.py:build",
        "data": {"train": "text.npz", "test": "text.npz"},
        "local": {"batch": 4, "optimizer": "adam", "lr": 0.002},
    }
    covey("run", write_job(tmp_path, job), "--out", tmp_path / "run", env={"COVEY_PYTHON": sys.executable})

    def loss_of(model):
        with torch.no_grad():
            logits = model.eval()(
                input_ids=torch.from_numpy(ids), attention_mask=torch.from_numpy(mask)
            ).logits
        return F.cross_entropy(logits.flatten(0, -2), torch.from_numpy(y).flatten()).item()

    base = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(name, **options)
    before = loss_of(base)
    tuned = peft.PeftModel.from_pretrained(base, tmp_path / "run/adapter")
    ours = summary(tmp_path / "run")["test"]["loss"]
    print(f"{name}: loss {before:.3f} before, {loss_of(tuned):.6f} in peft, {ours:.6f} in Covey")
    assert loss_of(tuned) == pytest.approx(ours, rel=1e-5)
    assert loss_of(tuned) < 0.97 * before
    tuned.load_state_dict(load_file(tmp_path / "run/model.safetensors"), strict=True)
