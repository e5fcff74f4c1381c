"""A SwarmCallback script with real PyTorch, against the same training and averaging in one process."""

import sys

import torch

from federations import NAMES
from harness import metrics, model_bytes, relative_error, weights
from manual import WITH_THIS_PYTHON, block, like_checkout, run_in_bash
from swarms import run_example


def merged_by_hand():
    """The example's three peers, each from a generator of its own."""
    centres = torch.randn(4, 16, generator=torch.Generator().manual_seed(0))
    peers = []
    for peer in range(3):
        torch.manual_seed(peer)
        y = peer + torch.randint(2, (320,))
        x = centres[y] + torch.randn(320, 16)
        model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 4))
        peers.append((model, x, y, [batch for _ in range(6) for batch in torch.randperm(320).split(32)]))
    merged = peers[0][0].state_dict()
    for first in range(0, 60, 4):
        start = {name: tensor.clone() for name, tensor in merged.items()}
        for model, x, y, batches in peers:
            model.load_state_dict(start)
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for batch in batches[first : first + 4]:
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
                optimizer.step()
        merged = {name: sum(peer[0].state_dict()[name] for peer in peers) / 3 for name in start}
    return merged


def test_the_example_gives_the_model_of_averaging_by_hand(swarm):
    run_example(swarm, "train_pytorch.py")
    expected = merged_by_hand()
    for name in NAMES:
        saved = torch.load(swarm.out(name) / "clients" / name / "state/model.pt")
        for key, tensor in weights(swarm.out(name)).items():
            assert (saved[key].numpy() == tensor).all()
            assert relative_error(tensor, expected[key].numpy()) < 1e-5


def test_the_manuals_commands_for_the_example(swarm):
    output = run_in_bash(
        block("docs/swarm.md", "swarm-callback"), like_checkout(swarm.folder), WITH_THIS_PYTHON
    )
    assert "GPU used: no" in output
    assert len({model_bytes(folder) for name in NAMES for folder in swarm.folder.glob(f"runs/*/{name}")}) == 1


TRAINER = """\
import sys, peft, torch, transformers
from swarmlearning.hf_transformers import SwarmCallback

torch.manual_seed(0)
config = transformers.BertConfig(vocab_size=20, hidden_size=12, num_hidden_layers=1, intermediate_size=8)
base = transformers.BertForSequenceClassification(config)
model = peft.get_peft_model(base, peft.LoraConfig(r=2, task_type="SEQ_CLS"))
torch.manual_seed(int(sys.argv[1]))
examples = [{"input_ids": torch.randint(20, (5,)), "labels": number % 2} for number in range(12)]
options = transformers.TrainingArguments(
    sys.argv[2], per_device_train_batch_size=2, num_train_epochs=1, learning_rate=0.1, save_strategy="no"
)
callback = SwarmCallback(syncFrequency=2, minPeers=2, model=model)
transformers.Trainer(model=model, args=options, train_dataset=examples, callbacks=[callback]).train()
torch.save(model.state_dict(), sys.argv[2] + "/model.pt")
"""


def test_hugging_faces_trainer_merges_only_its_adapter(swarm):
    (swarm.folder / "train.py").write_text(TRAINER)
    site = {
        "trainer": {"api": "swarm", "command": [sys.executable, "-B", "train.py", "{index}", "{state_dir}"]}
    }
    for peer in [swarm.peer(name, {"clients": NAMES[:2]}, site) for name in NAMES[:2]]:
        peer.ends()
    merged = weights(swarm.out("north"))
    assert all("lora_" in name or "classifier" in name for name in merged)
    assert any("lora_B" in name and tensor.any() for name, tensor in merged.items())
    assert len(metrics(swarm.out("north"))) == 4
    for name in NAMES[:2]:
        saved = torch.load(swarm.out(name) / "clients" / name / "state/model.pt")
        assert all((saved[key].numpy() == tensor).all() for key, tensor in merged.items())
