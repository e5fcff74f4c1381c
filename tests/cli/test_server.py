"""The server's optimisers and ways of combining, against NumPy; and the spread of accuracy across clients."""

import json

import numpy as np
import pytest

from harness import covey, metrics, model_bytes, refusal, relative_error, summary, weights, write_job

RANDOM = np.random.default_rng(0)
OWNERS = np.repeat(np.arange(7), [1, 2, 3, 4, 5, 6, 8])
X = RANDOM.normal(size=(len(OWNERS), 4)).astype(np.float32)
Y = np.arange(len(OWNERS)) % 3
START = RANDOM.normal(size=(3, 5)).astype(np.float32)  # the last column is the bias
WITH_ONES = np.c_[X, np.ones(len(X))]
JOB = {
    "rounds": 4,
    "model": "logistic",
    "init": "start.npz",
    "data": {"train": "data.npz", "test": "data.npz"},
    "local": {"lr": 0.1},
}


@pytest.fixture(autouse=True)
def files(tmp_path):
    np.savez(tmp_path / "data.npz", x=X, y=Y, client=OWNERS)
    np.savez(tmp_path / "start.npz", **{"fc.weight": START[:, :4], "fc.bias": START[:, 4]})


def run(folder, server, *arguments, out="run"):
    result = covey("run", write_job(folder, JOB, server=server), "--out", folder / out, *arguments)
    tensors = weights(folder / out)
    return np.c_[tensors["fc.weight"], tensors["fc.bias"]].astype(np.float64), result


def client_updates(model):
    """Each client's one step of gradient descent."""
    odds = np.exp(WITH_ONES @ model.T)
    errors = odds / odds.sum(1, keepdims=True) - np.eye(3)[Y]
    shares = [np.flatnonzero(client == OWNERS) for client in range(7)]
    return np.array([-0.1 * errors[rows].T @ WITH_ONES[rows] / len(rows) for rows in shares])


def combined(updates, server):
    sizes = np.ones(7, int) if server.get("weighting") == "uniform" else np.bincount(OWNERS)
    rule = server.get("aggregate")
    if rule == "median":
        return np.median(np.repeat(updates, sizes, 0), 0)
    if rule == "trimmed_mean":
        cut = int(server["trim"] * 7)
        kept = np.argsort(updates, 0)[cut:-cut]
        return np.average(np.take_along_axis(updates, kept, 0), 0, sizes[kept])
    point = np.average(updates, 0, sizes)
    for _ in range(300 if rule == "geometric_median" else 0):
        point = np.average(updates, 0, sizes / np.linalg.norm(updates - point, axis=(1, 2)))
    return point


def reference(model, server, rounds):
    name, tau = server.get("optimizer", "sgd"), server.get("tau", 1e-3)
    b1, b2 = server.get("beta1", 0 if name == "adagrad" else 0.9), server.get("beta2", 0.99)
    m, v = 0, server.get("v0", tau**2)
    for t in range(1, rounds + 1):
        d = combined(client_updates(model), server)
        if name == "sgd":
            model = model + d
            continue
        m = b1 * m + (1 - b1) * d
        v = {
            "adagrad": v + d**2,
            "adam": b2 * v + (1 - b2) * d**2,
            "yogi": v - (1 - b2) * d**2 * np.sign(v - d**2),
        }[name]
        k = np.sqrt(1 - b2**t) / (1 - b1**t) if server.get("bias_correction") else 1
        model = model + server["lr"] * k * m / (np.sqrt(v) + tau)
    return model


CORRECTED_ADAM = {
    "optimizer": "adam",
    "lr": 0.05,
    "beta1": 0.5,
    "beta2": 0.9,
    "v0": 0,
    "bias_correction": True,
}


@pytest.mark.parametrize(
    "server",
    [
        {"optimizer": "adam", "lr": 0.05},
        CORRECTED_ADAM,
        {"optimizer": "yogi", "lr": 0.05, "tau": 0.01},
        {"optimizer": "adagrad", "lr": 0.05},
        {"aggregate": "median"},
        {"aggregate": "median", "weighting": "uniform", "optimizer": "yogi", "lr": 0.05},
        {"aggregate": "trimmed_mean", "trim": 0.3},
        {"aggregate": "geometric_median"},
    ],
    ids=lambda server: "-".join(map(str, server.values())),
)
def test_a_rule_follows_its_formula(tmp_path, server):
    found, _ = run(tmp_path, server)
    assert relative_error(found - START, reference(START, server, 4) - START) < 1e-4


def test_an_optimizer_resumes_to_the_same_bytes_and_another_starts_afresh(tmp_path):
    yogi = {**CORRECTED_ADAM, "optimizer": "yogi"}
    halfway, _ = run(tmp_path, CORRECTED_ADAM, "--set", "rounds=2")
    _, result = run(tmp_path, yogi, "--resume", "--set", "rounds=3")
    assert "server.optimizer was adam and is now yogi" in result.stderr
    found, _ = run(tmp_path, yogi, "--resume", "--set", "rounds=5")
    assert relative_error(found - halfway, reference(halfway, yogi, 3) - halfway) < 1e-4

    run(tmp_path, CORRECTED_ADAM, "--set", "rounds=2", out="other")
    run(tmp_path, yogi, "--resume", "--set", "rounds=5", out="other")
    assert model_bytes(tmp_path / "other") == model_bytes(tmp_path / "run")


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ({"beta1": 0.9}, "server.beta1: has no meaning for optimizer 'sgd'"),
        ({"optimizer": "adam", "momentum": 0.9}, "server.momentum: has no meaning for optimizer 'adam'"),
        ({"optimizer": "adagrad", "beta2": 0.9}, "server.beta2: has no meaning for optimizer 'adagrad'"),
        ({"optimizer": "yogi", "tau": 0}, "server.tau: expected a finite number"),
        ({"aggregate": "median", "trim": 0.1}, "server.trim: has no meaning for aggregate 'median'"),
        ({"aggregate": "trimmed_mean", "trim": 0.5}, "below 0.5"),
        ({"buffers": ["*.running_mean"]}, "is for a `trainer` program"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(tmp_path, server, message):
    assert message in refusal("run", write_job(tmp_path, JOB, server=server), cwd=tmp_path)


def test_a_trim_too_small_to_cut_anyone_is_warned_of(tmp_path):
    assert "nothing is trimmed" in run(tmp_path, {"aggregate": "trimmed_mean"})[1].stderr


def test_test_data_that_names_clients_gives_the_spread_of_accuracy(tmp_path):
    model, result = run(tmp_path, {})
    right = np.argmax(WITH_ONES @ model.T, 1) == Y
    each = np.bincount(OWNERS, right) / np.bincount(OWNERS)
    test = summary(tmp_path / "run")["test"]
    assert test["accuracy"] == pytest.approx(right.mean())
    assert test["spread"] == pytest.approx(
        {
            "of": "accuracy",
            "clients": 7,
            "mean": each.mean(),
            "std": each.std(),
            "min": each.min(),
            "p10": np.percentile(each, 10),
            "median": np.median(each),
            "max": each.max(),
        }
    )
    assert metrics(tmp_path / "run")[-1]["test"] == test
    assert f"across 7 clients: mean {100 * each.mean():.1f}%" in result.stdout
    scored = covey("eval", tmp_path / "job.yaml", "--weights", tmp_path / "run/model.safetensors", "--json")
    assert json.loads(scored.stdout)["spread"] == test["spread"]
