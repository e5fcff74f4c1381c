"""Every metric beside scikit-learn's, pooled and for each client, from `predict`'s probabilities."""

import csv
import sys

import numpy as np
import pytest
from sklearn import metrics as sk

from devices import USABLE_DEVICES, on_device
from harness import covey, summary, write_job

BY_CLASS = {
    "auc": lambda y, p: sk.roc_auc_score(y, p, multi_class="ovr"),
    "f1": lambda y, p: sk.f1_score(y, p.argmax(1), average="macro"),
    "balanced_accuracy": lambda y, p: sk.balanced_accuracy_score(y, p.argmax(1)),
    "top5": lambda y, p: sk.top_k_accuracy_score(y, p, k=5),
    "perplexity": lambda y, p: np.exp(sk.log_loss(y, p)),
    "dice": lambda y, p: sk.f1_score(y, p.argmax(1), average="macro", labels=range(1, 7)),
}
TWO_CLASSES = {
    "auc": lambda y, p: sk.roc_auc_score(y, p[:, 1]),
    "f1": lambda y, p: sk.f1_score(y, p.argmax(1)),
}
BINARY = {
    "auc": sk.roc_auc_score,
    "f1": lambda y, p: sk.f1_score(y, p > 0.5, average="macro" if y.ndim > 1 else "binary"),
}
NUMBERS = {"mae": sk.mean_absolute_error, "r2": sk.r2_score}
CASES = {
    "classes": ("cross_entropy", BY_CLASS, lambda z: z.argmax(1)),
    "two classes": ("cross_entropy", TWO_CLASSES, lambda z: z[:, :2].argmax(1)),
    "binary": ("binary_cross_entropy", BINARY, lambda z: (z[:, 0] > 0.4).astype(int)),
    "several labels": ("binary_cross_entropy", BINARY, lambda z: (z[:, :3] > 0.4).astype(np.float32)),
    "numbers": ("mse", NUMBERS, lambda z: (z[:, :2] + 3).astype(np.float32)),
}


@pytest.mark.parametrize(
    ("name", "place"),
    [
        *((name, device) for name in CASES for device in USABLE_DEVICES),
        ("classes", "torch"),
        ("binary", "torch"),
    ],
)
def test_metrics_are_scikit_learns(tmp_path, name, place):
    (loss, scorers, labels_of), random = CASES[name], np.random.RandomState(0)
    # Whole numbers, so that scores tie.
    x = random.randint(-1, 2, (900, 7)).astype(np.float32)
    y, client = labels_of(x + random.randn(900, 7)), random.choice(3, 900, p=[0.6, 0.25, 0.15])
    np.savez(tmp_path / "all.npz", x=x, y=y, client=client)
    np.savez(tmp_path / "new.npz", x=x)
    wanted = [*scorers, *(["confusion"] if loss == "cross_entropy" else [])]
    job = {
        "rounds": 2,
        "model": "logistic",
        "loss": loss,
        "precision": "fp32",
        "data": {"train": "all.npz", "test": "all.npz"},
        "engine": "torch" if place == "torch" else "native",
    }
    flags, env = on_device("cpu" if place == "torch" else place)
    env = {**env, "COVEY_PYTHON": sys.executable}
    covey(
        "run",
        write_job(tmp_path, job, evaluate={"metrics": wanted}),
        "--out",
        tmp_path / "run",
        *flags,
        env=env,
    )
    covey("predict", tmp_path / "run", tmp_path / "new.npz", "--out", tmp_path / "out.npz", *flags, env=env)
    predicted, pooled = np.load(tmp_path / "out.npz"), summary(tmp_path / "run")["test"]
    outputs = predicted["predictions" if loss == "mse" else "probabilities"]
    with (tmp_path / "run/clients.csv").open() as file:
        rows = list(csv.DictReader(file))
    for metric, scorer in scorers.items():
        assert pooled[metric] == pytest.approx(scorer(y, outputs), abs=2e-5), metric
        own = [scorer(y[client == each], outputs[client == each]) for each in range(3)]
        assert [float(row[f"test_{metric}"]) for row in rows] == pytest.approx(own, abs=2e-4), metric
    if "confusion" in wanted:
        assert pooled["confusion"] == sk.confusion_matrix(y, predicted["predictions"]).tolist()


SCRIPT = """
import numpy as np, covey
data = np.load("all.npz")
for task in covey.tasks({"w": np.zeros(1)}):
    own = data["client"] == task.index
    scored = {"labels": data["y"][own], "probabilities": data["p"][own]}
    task.reply({"w": task.weights["w"] + 1}, examples=int(own.sum()), **scored)
"""


def test_scripts_get_a_pooled_auc_here_and_at_sites(federation):
    random, folder = np.random.RandomState(0), federation.folder
    client = np.arange(3000) % 3
    y = random.rand(3000) < 0.1 + 0.4 * client
    p = 1 / (1 + np.exp(2 - 2 * client - y * (client != 1) - random.randn(3000)))
    np.savez(folder / "all.npz", y=y, p=p, client=client)
    (folder / "scored.py").write_text(SCRIPT)
    trainer = {"trainer": {"command": [sys.executable, "-B", "scored.py"]}}
    job = {"rounds": 1, "clients": ["a", "b", "c"], "evaluate": {"metrics": ["auc"]}}
    members = [federation.server(job), *(federation.site(name, trainer) for name in "abc")]
    assert "worst client: auc" in members[0].ends()
    for run in (federation.run, federation.simulate(job, **trainer)):
        assert summary(run)["test"]["auc"] == pytest.approx(sk.roc_auc_score(y, p), abs=1e-4)
        worst = summary(run)["worst_clients"]["test"]["auc"]
        assert next(iter(worst.items())) == ("b", pytest.approx(sk.roc_auc_score(y[1::3], p[1::3]), abs=1e-3))
