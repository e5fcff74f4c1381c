"""The benchmark's models as JAX functions: channels last, with PyTorch's names for the weights."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from rivals.task import Array, Task, peak_resident_bytes

Weights = dict[str, jax.Array]
LAST_CHANNELS = 64  # of both CNNs, where they flatten


def load_weights(task: Task, frozen: bool = False) -> Weights:
    """Those that are trained, or the others."""

    def is_frozen(name: str) -> bool:
        return task.model.endswith("lora") and "lora_" not in name

    def convert(name: str, array: Array) -> Array:
        if name == "fc1.weight":
            return array.reshape(len(array), LAST_CHANNELS, -1).transpose(2, 1, 0).reshape(-1, len(array))
        return array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T

    return {
        name: jnp.asarray(convert(name, array))
        for name, array in np.load(task.start).items()
        if is_frozen(name) == frozen and "lm_head" not in name
    }


def as_pytorch(weights: Weights) -> dict[str, Array]:
    def convert(name: str, array: Array) -> Array:
        if name == "fc1.weight":
            outputs = array.shape[1]
            return array.reshape(-1, LAST_CHANNELS, outputs).transpose(2, 1, 0).reshape(outputs, -1)
        return array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T

    return {name: convert(name, np.asarray(array)) for name, array in weights.items()}


def load_examples(task: Task) -> tuple[jax.Array, jax.Array]:
    arrays = np.load(task.data)
    x = arrays["x"]
    return jnp.asarray(x.transpose(0, 2, 3, 1) if x.ndim == 4 else x), jnp.asarray(arrays["y"], jnp.int32)


def peak_bytes(device: str) -> int:
    return (
        int(jax.devices()[0].memory_stats()["peak_bytes_in_use"])
        if device == "cuda"
        else peak_resident_bytes()
    )


def cross_entropies(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Of each example: the mean over its positions, if it has any."""
    chosen = jnp.take_along_axis(logits, labels[..., None], -1)[..., 0]
    return (jax.nn.logsumexp(logits, -1) - chosen).reshape(len(labels), -1).mean(axis=1)


def halve(x: jax.Array) -> jax.Array:
    """A 2x2 max-pool, whose gradient is much cheaper than reduce_window's."""
    images, height, width, channels = x.shape
    return x.reshape(images, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


def drop(x: jax.Array, rate: float, key: jax.Array | None, layer: int) -> jax.Array:
    if key is None:
        return x
    return jnp.where(
        jax.random.bernoulli(jax.random.fold_in(key, layer), 1 - rate, x.shape), x / (1 - rate), 0
    )


@dataclass(frozen=True)
class Network:
    model: str
    weights: Weights
    # Under vmap, convolving by patches gives batched products in place of grouped convolutions.
    patches: bool = False

    def convolve(self, x: jax.Array, name: str, padding: int, stride: int = 1) -> jax.Array:
        filters = self.weights[f"{name}.weight"]
        margins = [(padding, padding)] * 2
        if self.patches:
            x = jnp.pad(x, [(0, 0), *margins, (0, 0)])
            size = len(filters)
            height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
            taps = [x[:, i : i + height : stride, j : j + width : stride] for i, j in np.ndindex(size, size)]
            y = jnp.concatenate(taps, axis=3) @ filters.reshape(-1, filters.shape[3])
        else:
            y = jax.lax.conv_general_dilated(
                x, filters, (stride, stride), margins, dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
        return y + self.weights.get(f"{name}.bias", 0)

    def dense(self, x: jax.Array, name: str) -> jax.Array:
        return x.reshape(len(x), -1) @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def group_norm(self, x: jax.Array, name: str, count: int = 2) -> jax.Array:
        groups = x.reshape(len(x), math.prod(x.shape[1:3]), count, -1)
        centred = groups - groups.mean(axis=(1, 3), keepdims=True)
        normal = centred * jax.lax.rsqrt(jnp.square(centred).mean(axis=(1, 3), keepdims=True) + 1e-5)
        return normal.reshape(x.shape) * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def residual_block(self, x: jax.Array, name: str, stride: int) -> jax.Array:
        y = jax.nn.relu(self.group_norm(self.convolve(x, f"{name}.conv1", 1, stride), f"{name}.bn1"))
        y = self.group_norm(self.convolve(y, f"{name}.conv2", 1), f"{name}.bn2")
        if stride > 1:
            x = self.group_norm(self.convolve(x, f"{name}.downsample.0", 0, stride), f"{name}.downsample.1")
        return jax.nn.relu(x + y)

    def resnet(self, x: jax.Array) -> jax.Array:
        x = jax.nn.relu(self.group_norm(self.convolve(x, "conv1", 3, 2), "bn1"))
        margins = ((0, 0), (1, 1), (1, 1), (0, 0))
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), margins)
        for stage in range(1, 5):
            x = self.residual_block(x, f"layer{stage}.0", 1 if stage == 1 else 2)
            x = self.residual_block(x, f"layer{stage}.1", 1)
        return self.dense(x.mean(axis=(1, 2)), "fc")

    def unet(self, x: jax.Array) -> jax.Array:
        def block(x: jax.Array, name: str) -> jax.Array:
            for first in (0, 3):
                x = jax.nn.relu(
                    self.group_norm(self.convolve(x, f"{name}.{first}", 1), f"{name}.{first + 1}", 8)
                )
            return x

        skips = [block(x, "down.0")]
        for level in range(1, 5):
            skips.append(block(halve(skips[-1]), f"down.{level}"))
        x = skips.pop()
        for level in range(4):
            skip = skips.pop()
            wide = jnp.einsum("nhwi,yxoi->nhywxo", x, self.weights[f"widen.{level}.weight"]).reshape(
                skip.shape
            )
            x = block(jnp.concatenate([skip, wide + self.weights[f"widen.{level}.bias"]], 3), f"up.{level}")
        return self.convolve(x, "head", 0)

    def logits(self, pixels: jax.Array, dropout_key: jax.Array | None = None) -> jax.Array:
        x = pixels.astype(jnp.float32) / 255
        if self.model == "unet":
            return self.unet(x)
        if self.model == "resnet18-gn":
            return self.resnet(x)
        if self.model == "fedavg-cnn":
            x = jax.nn.relu(halve(self.convolve(x, "conv1", 2)))
            x = jax.nn.relu(halve(self.convolve(x, "conv2", 2)))
            return self.dense(jax.nn.relu(self.dense(x, "fc1")), "fc2")
        x = jax.nn.relu(self.convolve(x, "conv1", 0))
        x = drop(jax.nn.relu(halve(self.convolve(x, "conv2", 0))), 0.25, dropout_key, 1)
        return self.dense(drop(jax.nn.relu(self.dense(x, "fc1")), 0.5, dropout_key, 2), "fc2")
