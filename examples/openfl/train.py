"""What an OpenFL Keras workspace holds in a task runner and a data loader, as one plain script."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np

import covey


def build_model() -> Any:
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            keras.layers.Conv2D(8, 5, strides=3, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def load(path: str | None, index: int) -> tuple[Any, Any]:
    if path:
        stored = np.load(path)
        return stored["x"], stored["y"]
    patterns = np.random.default_rng(0).normal(size=(10, 28, 28, 1))
    random = np.random.default_rng(1 + index)
    y = random.integers(10, size=400)
    return (patterns[y] + random.normal(size=(len(y), 28, 28, 1))).astype(np.float32), y


keras.utils.set_random_seed(0)
# A site's process serves that site alone, so Adam's state carries over, as under OpenFL's CONTINUE_LOCAL.
model = build_model()
data = None

for task in covey.tasks(model.get_weights()):
    x, y = data = data or load(task.config["data"], task.index)
    held_out = len(y) // 5
    model.set_weights(task.weights)
    if task.kind == "train":
        epochs, batch = task.config["epochs"], task.config["batch"]
        history = model.fit(x[held_out:], y[held_out:], epochs=epochs, batch_size=batch, verbose=0).history
        task.reply(model.get_weights(), examples=len(y) - held_out, metrics={"loss": history["loss"][-1]})
    else:
        scores = model.evaluate(x[:held_out], y[:held_out], verbose=0, return_dict=True)
        task.reply(examples=held_out, metrics=scores)
