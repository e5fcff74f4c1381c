"""A Keras script as it is written for Swarm Learning. Each peer sees only two of the four classes."""

import os

import keras
import numpy as np
from swarmlearning.tf import SwarmCallback

PEER = int(os.environ["PEER"])
CENTRES = np.random.default_rng(9).normal(size=(4, 16))
random = np.random.default_rng(PEER)

keras.utils.set_random_seed(PEER)
model = keras.Sequential(
    [keras.Input((16,)), keras.layers.Dense(32, "relu"), keras.layers.Dense(4, "softmax")]
)
model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"])

y = PEER + random.integers(2, size=320)
swarm = SwarmCallback(syncFrequency=4, minPeers=os.environ["MIN_PEERS"], useAdaptiveSync=False)
model.fit(
    CENTRES[y] + random.normal(size=(320, 16)), y, batch_size=32, epochs=6, verbose=0, callbacks=[swarm]
)

y = random.integers(4, size=1000)
_, accuracy = model.evaluate(CENTRES[y] + random.normal(size=(1000, 16)), y, verbose=0)
print(f"accuracy on all four classes: {accuracy:.3f}")
np.savez(os.path.join(os.environ["SCRATCH_DIR"], "model.npz"), *model.get_weights())
