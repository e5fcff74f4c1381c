"""A small CNN in Keras. Covey shows this process only the GPU that it was given, if any."""

from __future__ import annotations

import keras
import numpy as np
from numpy.typing import NDArray

import covey

PATTERNS = np.random.default_rng(0).normal(size=(10, 16, 16, 1))


def load(client: int, split: str) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Made-up images, of which each client has its own amount. Read the client's real files here."""
    random = np.random.default_rng([1 + client, int(split == "train")])
    y = random.integers(10, size=128 + 32 * client)
    return (PATTERNS[y] + 2 * random.normal(size=(len(y), 16, 16, 1))).astype(np.float32), y


keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((16, 16, 1)),
        keras.layers.Conv2D(8, 3, padding="same"),
        keras.layers.BatchNormalization(momentum=0.9),
        keras.layers.ReLU(),
        keras.layers.Flatten(),
        keras.layers.Dense(10, activation="softmax"),
    ]
)
# Plain SGD keeps no state, which would otherwise pass from one client's task to another's.
model.compile(keras.optimizers.SGD(0.05), "sparse_categorical_crossentropy", metrics=["accuracy"])
statistics = [index for index, weight in enumerate(model.weights) if not weight.trainable]

for task in covey.tasks(model.get_weights(), buffers=statistics):
    model.set_weights(task.weights)
    x, y = load(task.index, task.kind)
    if task.kind == "train":
        keras.utils.set_random_seed(task.seed)
        history = model.fit(x, y, batch_size=task.config["batch"], verbose=0).history
        task.reply(model.get_weights(), examples=len(y), metrics={"loss": history["loss"][-1]})
    else:
        task.reply(examples=len(y), metrics=model.evaluate(x, y, verbose=0, return_dict=True))
