"""Real PyTorch clients on a real GPU."""

import sys

from devices import on_device
from harness import covey, metrics, summary, weights, write_job

SCRIPT = """\
import torch, covey

for task in covey.tasks({"w": torch.zeros(1)}):
    block = torch.ones(int(0.4 * torch.cuda.mem_get_info()[1]) // 4, device="cuda")
    task.reply({"w": task.weights["w"].cuda() + block[-1] + task.index})
    del block
"""


def test_seven_clients_that_each_take_two_fifths_of_the_card_on_cuda(tmp_path):
    flags, env = on_device("cuda")
    (tmp_path / "train.py").write_text(SCRIPT)
    job = write_job(tmp_path, {"rounds": 2, "clients": 7, "trainer": {"command": [sys.executable, "train.py"]}})
    assert "warning" not in covey("run", job, "--out", tmp_path / "run", *flags, env=env).stderr
    assert weights(tmp_path / "run")["w"].tolist() == [8]
    assert all(len(line["clients"]) == 7 for line in metrics(tmp_path / "run"))
    assert all(client["used_gpu"] is not False for client in summary(tmp_path / "run")["clients"].values())
    print(summary(tmp_path / "run")["clients"])
