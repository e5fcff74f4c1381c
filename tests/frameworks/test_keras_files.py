"""A .keras file trains to the weights that Keras's own training gives, and comes back as one."""

import json
import zipfile

import keras
import keras_models
import numpy as np
import pytest
from keras import layers as L
from keras_models import chain

from devices import USABLE_DEVICES, on_device
from harness import covey, metrics, model_bytes, refusal, summary, weights
from model_trial import make_trial

LOCAL = {"batch": 3, "lr": 0.02, "momentum": 0.5, "shuffle": False}


def inputs_of(split, rows=slice(None)):
    x = split["x"][rows].astype(np.float32)
    return [x[..., None], split["age"][rows]] if "age" in split else x


def keras_round(model, loss, trial):
    """FedAvg of its clients, which take their examples in order. Returns the mean training loss too."""
    start, owners = model.get_weights(), trial.train["client"]
    mean, loss_sum = [np.zeros(tensor.shape) for tensor in start], 0
    for client in np.unique(owners):
        model.set_weights(start)
        model.compile(keras.optimizers.SGD(LOCAL["lr"], LOCAL["momentum"]), loss, run_eagerly=True)
        own = np.flatnonzero(owners == client)
        for first in range(0, len(own), LOCAL["batch"]):
            rows = own[first : first + LOCAL["batch"]]
            model.reset_metrics()
            loss_sum += model.train_on_batch(inputs_of(trial.train, rows), trial.train["y"][rows]) * len(rows)
        mean = [
            total + tensor * (len(own) / len(owners))
            for total, tensor in zip(mean, model.get_weights(), strict=True)
        ]
    return mean, loss_sum / len(owners)


def saved_trial(folder, model, shape, compiled=None, **settings):
    """The job leaves the layout and the loss to the file."""
    if compiled:
        model.compile("adam", compiled)
    model.save(folder / "net.keras")
    trial = make_trial(shape, sizes=(5, 3), rounds=1, local=LOCAL, **settings)
    del trial.job["data"]["layout"]
    trial.job.pop("loss", None)
    return trial, trial.write(folder, "net.keras")


@pytest.mark.parametrize("name", keras_models.MODELS)
def test_it_trains_as_in_keras(tmp_path, name):
    make, shape, loss, settings = keras_models.MODELS[name]
    keras.utils.set_random_seed(0)
    model = make()
    trial, job = saved_trial(tmp_path, model, shape, loss, **settings)
    start = model.get_weights()
    expected, train_loss = keras_round(model, loss, trial)
    update = np.sqrt(
        sum(np.square(after - before).sum() for after, before in zip(expected, start, strict=True))
    )
    for device in USABLE_DEVICES:
        flags, env = on_device(device)
        covey("run", job, "--out", tmp_path / device, *flags, env=env)
        trained = keras.saving.load_model(tmp_path / device / "model.keras")
        for variable, wanted, before in zip(trained.weights, expected, start, strict=True):
            error, moved = (np.linalg.norm(tensor - wanted) for tensor in (variable.numpy(), before))
            assert error < 1e-4 * moved + 1e-5 * update, variable.path
        trained.compile(loss=loss, run_eagerly=True)
        line = metrics(tmp_path / device)[0]
        assert line["train"]["loss"] == pytest.approx(train_loss, rel=1e-5)
        assert line["test"]["loss"] == pytest.approx(
            trained.test_on_batch(inputs_of(trial.test), trial.test["y"]), rel=1e-5
        )


def test_tensors_have_the_names_and_shapes_of_keras(tmp_path):
    model = keras.Sequential(
        [keras.Input((5, 5, 2)), L.Conv2D(4, 3, name="conv"), L.Flatten(), L.Dense(3, name="head")]
    )
    _, job = saved_trial(tmp_path, model, (5, 5, 2))
    covey("run", job, "--out", tmp_path / "run", "--set", "frozen=conv/*")
    found = weights(tmp_path / "run")
    assert set(found) == {"conv/kernel", "conv/bias", "head/kernel", "head/bias"}
    assert np.array_equal(found["conv/kernel"], model.get_weights()[0])
    assert not np.array_equal(found["head/kernel"], model.get_weights()[2])
    assert summary(tmp_path / "run")["engine"] == "native"


@pytest.mark.parametrize(
    "layer",
    [L.Dropout(0.25), L.Dropout(0.25, (None, 1, 1)), L.SpatialDropout1D(0.25), L.GaussianNoise(3**-0.5)],
    ids=lambda layer: type(layer).__name__,
)
def test_noise_is_added_only_in_training(tmp_path, layer):
    model = keras.Sequential([keras.Input((1, 1)), layer, L.Flatten(), L.Dense(1, kernel_initializer="ones")])
    model.compile("sgd", "mse")
    model.save(tmp_path / "net.keras")
    trial = make_trial((1,), outputs=1, sizes=(8000,), loss="mse", rounds=1, local={"lr": 1e-30})
    for split in (trial.train, trial.test):
        split["x"][:], split["y"][:] = 1, 0
    trial.run(tmp_path, "net.keras")
    # Each leaves a mean square of 4 / 3, with a deviation of at most 0.014.
    assert metrics(tmp_path / "run")[0]["train"]["loss"] == pytest.approx(4 / 3, abs=0.06)
    assert summary(tmp_path / "run")["test"]["loss"] == pytest.approx(1)


class Mine(L.Layer):
    def call(self, x):
        return x


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        (lambda: [L.Lambda(lambda x: x, name="odd")], "'odd' (Lambda): this kind of layer"),
        (lambda: [Mine(name="odd")], "'odd' (Mine): it is a class of your own"),
        (lambda: [L.Dense(2, kernel_regularizer="l2", name="odd")], "'odd' (Dense): its kernel_regularizer"),
        (lambda: [L.Dense(2, kernel_constraint="non_neg")], "kernel_constraint"),
        (lambda: [L.Dense(2, dtype="mixed_float16")], "dtype"),
        (lambda: [L.Dense(2, keras.activations.sparsemax)], "activation"),
        (lambda: [L.Dense(2, lora_rank=1)], "its lora_"),
        (lambda: [L.LSTM(2, recurrent_dropout=0.1)], "recurrent_dropout"),
        (lambda: [L.GRU(2, reset_after=False)], "reset_after"),
        (lambda: [L.Bidirectional(L.LSTM(2, "relu"))], "activation"),
        (lambda: [L.Conv1D(2, 1, data_format="channels_first")], "data_format"),
        (lambda: [L.Flatten(), L.Embedding(3, 2, mask_zero=True), L.BatchNormalization()], "given a mask"),
        (
            lambda: [keras.Sequential([L.Dropout(0.1, (1, 1, 3), name="odd")], name="inner")],
            "'inner/odd' (Dropout): its noise_shape",
        ),
    ],
)
def test_what_is_not_honoured_is_refused_by_name(tmp_path, layers, expected):
    _, job = saved_trial(tmp_path, chain((4, 3), *layers()), (4, 3))
    assert expected in refusal("run", job, cwd=tmp_path)


def test_a_loss_that_covey_lacks_must_be_replaced(tmp_path):
    _, job = saved_trial(tmp_path, chain((4,)), (4,), "huber")
    assert "compiled with 'huber'" in refusal("run", job, cwd=tmp_path)
    covey("run", job, "--set", "loss=cross_entropy", "--out", tmp_path / "run")


def test_a_run_never_overwrites_the_model_that_it_starts_from(tmp_path):
    _, job = saved_trial(tmp_path, chain((4,)), (4,))
    (tmp_path / "own").mkdir()
    (tmp_path / "net.keras").rename(tmp_path / "own/model.keras")
    assert "would overwrite" in refusal(
        "run", job, "--set", "model=own/model.keras", "--out", "own", cwd=tmp_path
    )


def test_targets_that_a_sigmoid_cannot_reach_are_refused(tmp_path):
    bytes_out = lambda random, split: {"y": np.full_like(split["y"], 200, np.uint8)}  # noqa: E731
    _, job = saved_trial(tmp_path, chain((4,), last="sigmoid"), (4,), "mse", loss="mse", arrays=bytes_out)
    assert "only x is ever divided by 255" in refusal("run", job, cwd=tmp_path)


def with_idle_layer(text):
    config = json.loads(text)
    idle = {
        "module": "keras.layers",
        "class_name": "StringLookup",
        "name": "idle",
        "config": {"name": "idle"},
        "inbound_nodes": [],
    }
    config["config"]["layers"].append(idle)
    return json.dumps(config)


def rewritten(file, member, change):
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members[member])
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("member", "change", "expected"),
    [
        ("metadata.json", lambda _: json.dumps({"keras_version": "2.15.0"}), "saved by Keras '2.15.0'"),
        ("config.json", lambda text: text[:-9], "config.json is damaged"),
        ("config.json", lambda text: text.replace(b'"units": 3', b'"units": -3'), "its units"),
        ("config.json", lambda text: text.replace(b'"layers"', b'"others"'), "cannot be followed"),
        (
            "config.json",
            lambda text: text.replace(b'"use_bias": true', b'"use_bias": false'),
            "none of its layers has",
        ),
        ("config.json", with_idle_layer, "never calls its layer 'idle'"),
        ("model.weights.h5", lambda stored: stored[:900], "is damaged"),
    ],
)
def test_a_file_of_another_kind_is_refused(tmp_path, member, change, expected):
    x = keras.Input((4,))
    _, job = saved_trial(tmp_path, keras.Model(x, L.Dense(3)(x)), (4,))
    rewritten(tmp_path / "net.keras", member, change)
    assert expected in refusal("run", job, cwd=tmp_path)


def test_sites_train_it_and_each_gets_the_file(federation):
    folder = federation.folder
    trial, job = saved_trial(folder, keras_models.norms(), (3, 4, 2), keras_models.SPARSE)
    covey("run", job, "--out", folder / "simulated")
    server = federation.server(json.loads(job.read_text()), clients=["0", "1"])
    sites = []
    for name in "01":
        np.savez(
            folder / f"{name}.npz",
            **{key: trial.train[key][trial.train["client"] == int(name)] for key in "xy"},
        )
        sites.append(
            federation.site(name, {"data": {"train": f"{name}.npz"}}, "--out", folder / f"site-{name}")
        )
    for member in (server, *sites):
        member.ends()
    assert model_bytes(folder / "site-1") == model_bytes(federation.run)
    found, expected = (
        keras.saving.load_model(folder / run / "model.keras").get_weights() for run in ("site-0", "simulated")
    )
    assert all(np.allclose(ours, theirs, atol=1e-6) for ours, theirs in zip(found, expected, strict=True))
