"""A Client API script for Keras on TensorFlow, which exchanges each layer's list of weights."""

import keras
import numpy as np
import nvflare.client as flare

flare.init()
site = int(flare.get_site_name().removeprefix("site-"))
x = np.random.default_rng(site).normal(site, 1, (4 * site, 4)).astype(np.float32)
net = keras.Sequential(
    [keras.Input((4,)), keras.layers.Dense(2, name="dense"), keras.layers.ReLU(name="relu")]
)
net.compile(keras.optimizers.SGD(0.05), "mse", run_eagerly=True)
while flare.is_running():
    for name, weights in flare.receive().params.items():
        net.get_layer(name).set_weights(weights)
    net.train_on_batch(x, x[:, :2])
    params = {layer.name: layer.get_weights() for layer in net.layers}
    flare.send(flare.FLModel(params=params, meta={"NUM_STEPS_CURRENT_ROUND": len(x)}))
