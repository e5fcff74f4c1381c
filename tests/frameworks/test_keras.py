"""A user's own Keras script on TensorFlow, through the Python client."""

import runpy

import keras
import numpy as np
from nvflare.app_opt.tf.utils import flat_layer_weights_dict
from standin_scripts import run_standin

from client_scripts import kept, run_example, run_script, structure
from harness import ROOT, weights
from manual import WITH_THIS_PYTHON, run_in_bash

NET = """
import keras
import numpy as np

def build():
    layers = keras.layers
    model = keras.Sequential([
        keras.Input((5,)),
        layers.Dense(4, name="hidden"),
        layers.BatchNormalization(name="norm"),
        layers.ReLU(),
        layers.Dense(1, name="out"),
    ])
    model.compile(keras.optimizers.SGD(0.1), "mse")
    return model

def train(model, client):
    x = np.random.default_rng(client).normal(size=(8, 5))
    return model.train_on_batch(x, x.sum(1))
"""


def seeded_net(folder, seed):
    net = runpy.run_path(folder / "net.py")
    keras.utils.set_random_seed(seed)
    return net["build"](), net["train"]


def test_a_run_from_an_init_function_matches_fedavg_in_one_process(tmp_path):
    (tmp_path / "net.py").write_text(NET)
    run_script(
        tmp_path,
        """
        import net

        model = net.build()
        for task in covey.tasks(model.get_weights()):
            model.set_weights(task.weights)
            loss = net.train(model, task.index)
            task.reply(model.weights, examples=1 + 2 * task.index, metrics={"loss": loss})
        """,
        init="net.py:build",
        seed=11,
        rounds=3,
        server={"lr": 0.5},
    )
    model, train = seeded_net(tmp_path, 11)
    expected = model.get_weights()
    for _ in range(3):
        trained = []
        for client in range(2):
            model.set_weights(expected)
            train(model, client)
            trained.append(model.get_weights())
        expected = [
            old + (0.5 if variable.trainable else 1) * (0.25 * first + 0.75 * second - old)
            for variable, old, first, second in zip(model.weights, expected, *trained, strict=True)
        ]
    found = weights(tmp_path / "run")
    assert structure(tmp_path / "run") == list("01234567")
    for place, array in enumerate(expected):
        np.testing.assert_allclose(found[str(place)], array, atol=1e-5)


def test_an_init_function_names_layers_as_nvflare_does(tmp_path):
    (tmp_path / "net.py").write_text(NET)
    run_script(
        tmp_path,
        """
        for task in covey.tasks():
            keep(task.weights)
            task.reply({name: array + 1 for name, array in task.weights.items()})
        """,
        init="net.py:build",
        trainer={"api": "nvflare", "format": "keras_layers"},
    )
    model, _ = seeded_net(tmp_path, 0)
    expected = flat_layer_weights_dict({layer.name: layer.get_weights() for layer in model.layers})
    assert "norm_nvf_3" in expected
    np.testing.assert_equal(kept(tmp_path), expected)
    assert weights(tmp_path / "run").keys() == expected.keys()


def test_tensorflows_tensors_and_variables_are_averaged_exactly(tmp_path):
    run_script(
        tmp_path,
        """
        import keras
        import tensorflow as tf

        def model(x):
            return [
                tf.constant([x, 1], tf.bfloat16),
                tf.Variable([x, 1], dtype=tf.float16),
                tf.Variable(x, dtype=tf.int64),
                keras.Variable(tf.constant([x, 1], tf.bfloat16), dtype="bfloat16"),
            ]

        for task in covey.tasks(model(8)):
            keep([(array.dtype.name, array.tolist()) for array in task.weights])
            task.reply(model(4 * task.index), examples=tf.constant(1 + 2 * task.index))
        """,
    )
    assert kept(tmp_path) == [("bfloat16", [3, 1]), ("float16", [3, 1]), ("int64", 3), ("bfloat16", [3, 1])]


def test_the_example_learns(tmp_path):
    assert run_example("keras", tmp_path / "run")["accuracy"] > 0.9


JOB_SCRIPT = """\
import keras
from nvflare.app_opt.tf.recipes.fedavg import FedAvgRecipe

class Net(keras.Sequential):
    def __init__(self):
        super().__init__([keras.layers.Dense(2, name="last")])
        self._input_shape = (None, 3)

FedAvgRecipe(initial_model=Net(), train_script="client.py")
"""


def test_nvflares_job_script_gives_a_keras_model_that_is_not_built_yet(tmp_path):
    (tmp_path / "job.py").write_text(JOB_SCRIPT)
    client = "import nvflare.client as flare\nflare.init()\nwhile flare.is_running():\n"
    client += "    last = [each + 1 for each in flare.receive().params['last']]\n"
    client += "    flare.send(flare.FLModel(params={'last': last}))"
    run_standin(tmp_path, "nvflare", client, start=None, clients=1)
    found = weights(tmp_path / "run")
    assert found["last_nvf_0"].shape == (3, 2) and found["last_nvf_1"].tolist() == [1, 1]


NOTEBOOK = """\
import covey, keras, numpy as np
x = np.random.default_rng(0).normal(size=(200, 4)).astype("float32")
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
run = covey.run(model=model, data={"train": (x, x[:, 0] > 0), "partition": {"clients": 2}}, rounds=20)
print((keras.saving.load_model(run.folder / "model.keras")(x).numpy().argmax(1) == (x[:, 0] > 0)).mean())
"""


def test_covey_run_takes_a_keras_model(tmp_path):
    (tmp_path / "notebook.py").write_text(NOTEBOOK)
    assert (
        float(
            run_in_bash(
                "python notebook.py", tmp_path, WITH_THIS_PYTHON | {"PYTHONPATH": str(ROOT / "python")}
            )
        )
        > 0.9
    )
