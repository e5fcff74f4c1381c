"""Runs a small convolution and its gradient in one framework, and checks both against plain Python.

python -c SOURCE MODULE DEVICE, where DEVICE is gpu or cpu. The result is a line of JSON after `covey-proof:`.
"""

from __future__ import annotations

import importlib
import json
import sys
from typing import Any, List, Tuple

SIZE, TAPS, CHANNELS = 6, 3, 8
OUT = SIZE - TAPS + 1
# Small whole numbers, which every precision multiplies exactly. Channels come last.
IMAGE = [[[(3 * y + 5 * x + c) % 7 - 3.0 for c in range(CHANNELS)] for x in range(SIZE)] for y in range(SIZE)]
KERNEL = [
    [[[(y + 2 * x + 3 * c) % 5 - 2.0] for c in range(CHANNELS)] for x in range(TAPS)] for y in range(TAPS)
]

# The device, the sum of the output's squares, and that sum's gradient for each weight.
Result = Tuple[str, float, List[float]]


class NoGpuError(Exception):
    pass


def expected() -> tuple[float, list[float]]:
    taps = [(dy, dx, c) for dy in range(TAPS) for dx in range(TAPS) for c in range(CHANNELS)]
    output = {
        (y, x): sum(IMAGE[y + dy][x + dx][c] * KERNEL[dy][dx][c][0] for dy, dx, c in taps)
        for y in range(OUT)
        for x in range(OUT)
    }
    gradient = [
        sum(2 * value * IMAGE[y + dy][x + dx][c] for (y, x), value in output.items()) for dy, dx, c in taps
    ]
    return sum(value * value for value in output.values()), gradient


def with_tensorflow(tf: Any, device: str) -> Result:
    if not tf.config.list_physical_devices(device.upper()):
        raise NoGpuError
    tf.config.set_soft_device_placement(False)

    # Through XLA, and with a function from libdevice, so that the compiler is proved too.
    def step(image: Any, kernel: Any, one: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(kernel)
            loss = tf.reduce_sum(tf.square(tf.nn.conv2d(image, kernel, 1, "VALID"))) * tf.pow(one, one)
        return loss, tape.gradient(loss, kernel)

    with tf.device(f"/{device.upper()}:0"):
        compiled = tf.function(step, jit_compile=True, autograph=False)
        loss, gradient = compiled(tf.constant([IMAGE]), tf.constant(KERNEL), tf.constant(1.0))
    return gradient.device.rpartition("device:")[2], float(loss), gradient.numpy().ravel().tolist()


def with_torch(torch: Any, device: str) -> Result:
    if device == "gpu" and not torch.cuda.is_available():
        raise NoGpuError
    place = "cuda" if device == "gpu" else "cpu"
    kernel = torch.tensor(KERNEL, device=place, requires_grad=True)
    image = torch.tensor([IMAGE], device=place)
    image, taps = (
        image.permute(0, 3, 1, 2).contiguous(),
        kernel.permute(3, 2, 0, 1).flatten().view(1, CHANNELS, TAPS, TAPS),
    )
    loss = torch.nn.functional.conv2d(image, taps).square().sum()
    loss.backward()
    return str(kernel.grad.device), loss.item(), kernel.grad.flatten().tolist()


def with_jax(jax: Any, device: str) -> Result:
    place = jax.devices()[0]
    if place.platform != device:
        raise NoGpuError

    def loss_of(kernel: Any, image: Any, one: Any) -> Any:
        layout = ("NHWC", "HWIO", "NHWC")
        output = jax.lax.conv_general_dilated(image, kernel, (1, 1), "VALID", dimension_numbers=layout)
        return (output**2).sum() * one**one

    array = importlib.import_module("jax.numpy").array
    loss, gradient = jax.jit(jax.value_and_grad(loss_of))(array(KERNEL), array([IMAGE]), array(1.0))
    return str(place), float(loss), gradient.ravel().tolist()


def prove(module: str, device: str) -> dict[str, object]:
    run = {"tensorflow": with_tensorflow, "torch": with_torch, "jax": with_jax}[module]
    try:
        place, loss, gradient = run(importlib.import_module(module), device)
    except NoGpuError:
        return {"problem": "it sees no GPU"}
    right_loss, right_gradient = expected()
    # cuDNN may choose an algorithm that is not exact, such as Winograd's.
    allowed = 0.01 * max(map(abs, right_gradient))
    is_near = all(abs(found - right) <= allowed for found, right in zip(gradient, right_gradient))
    if not (is_near and abs(loss - right_loss) <= 0.01 * right_loss):
        return {"problem": f"it computed a wrong convolution or gradient on {place}"}
    return {"device": place}


def main() -> None:
    result = prove(sys.argv[1], sys.argv[2])
    with open("/proc/self/maps") as maps:
        print("\ncovey-proof:", json.dumps({**result, "maps": maps.read()}), flush=True)


if __name__ == "__main__":
    main()
