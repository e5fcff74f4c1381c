"""The CPU's bf16, which is the reference for a GPU's, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from cases import CLASSES, Case
from harness import covey, relative_error, summary, weights, write_job

# Powers of two, so that it cannot matter whether a gradient is scaled before it is rounded or after.
EXAMPLES = 4
RATE = 0.5


def to_bf16(values):
    """Eight significant bits, with ties to even."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(fraction * 256) / 256, exponent)


class Network:
    """float64 layers, each of which leaves its backward pass on a tape. Images are channels-last."""

    def __init__(self, tensors, rounded):
        self.tensors = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}
        self.product = lambda left, right: rounded(left) @ rounded(right)
        self.tape, self.gradients = [], {}

    def dense(self, name, x):
        weight = self.tensors[f"{name}.weight"]
        matrix = weight.reshape(len(weight), -1)

        def backward(gradient):
            self.gradients[f"{name}.weight"] = self.product(gradient.T, x).reshape(weight.shape)
            self.gradients[f"{name}.bias"] = gradient.sum(0)
            return self.product(gradient, matrix)

        self.tape.append(backward)
        return self.product(x, matrix.T) + self.tensors[f"{name}.bias"]

    def gather(self, x, places):
        """The values at these flat positions, where -1 reads a zero."""

        def backward(gradient):
            return np.bincount(places.ravel() + 1, gradient.ravel(), x.size + 1)[1:].reshape(x.shape)

        self.tape.append(backward)
        return np.append(x, 0)[places]

    def relu(self, x):
        return self.gather(x, np.where(x > 0, places_of(x), -1))

    def conv_and_pool(self, name, x):
        count, height, width, _ = x.shape
        padded = np.pad(places_of(x), [(0, 0), (2, 2), (2, 2), (0, 0)], constant_values=-1)
        patches = sliding_window_view(padded, (5, 5), (1, 2)).reshape(count * height * width, -1)
        y = self.relu(self.dense(name, self.gather(x, patches)))
        windows = places_of(y).reshape(count, height // 2, 2, width // 2, 2, -1).transpose(0, 1, 3, 5, 2, 4)
        windows = windows.reshape(*windows.shape[:4], 4)
        return self.gather(y, np.take_along_axis(windows, y.ravel()[windows].argmax(4)[..., None], 4)[..., 0])

    def logits(self, x):
        x = x.transpose(0, 2, 3, 1)
        names = [name.removesuffix(".bias") for name in self.tensors if name.endswith(".bias")]
        while names[0].startswith("conv"):
            x = self.conv_and_pool(names.pop(0), x)
        x = self.gather(x, places_of(x).transpose(0, 3, 1, 2).reshape(len(x), -1))
        for name in names[:-1]:
            x = self.relu(self.dense(name, x))
        return self.dense(names[-1], x)

    def update(self, x, labels):
        odds = np.exp(self.logits(x))
        gradient = (odds / odds.sum(1, keepdims=True) - np.eye(CLASSES)[labels]) / len(x)
        for backward in reversed(self.tape):
            gradient = backward(gradient)
        return {name: -RATE * gradient for name, gradient in self.gradients.items()}


def places_of(array):
    return np.arange(array.size).reshape(array.shape)


@pytest.mark.parametrize("model", ["logistic", "mlp", "fedavg-cnn"])
def test_a_step_rounds_each_products_factors_and_nothing_else(tmp_path, model):
    random = np.random.RandomState(0)
    shape = (2, 8, 4)
    # Nine significant bits make every other input a tie.
    x = random.randint(256, 512, (EXAMPLES, *shape)) / 256 * random.choice([-1, 1], (EXAMPLES, *shape))
    labels = np.arange(EXAMPLES)
    start = Case(model, shape).start()
    np.savez(tmp_path / "start.npz", **start)
    np.savez(tmp_path / "train.npz", x=x.astype(np.float32), y=labels, client=np.zeros_like(labels))
    data = {"train": "train.npz", "classes": CLASSES, "layout": "nchw"}
    local = {"batch": EXAMPLES, "lr": RATE}
    job = write_job(
        tmp_path, rounds=1, model=model, precision="bf16", init="start.npz", data=data, local=local
    )
    covey("run", job, "--out", tmp_path / "run")

    assert summary(tmp_path / "run")["precision"] == "bf16"
    rounded = Network(start, to_bf16).update(x, labels)
    exact = Network(start, lambda values: values).update(x, labels)
    for name, tensor in weights(tmp_path / "run").items():
        update = tensor.astype(np.float64) - start[name]
        assert relative_error(update, rounded[name]) < 1e-4, name
        if name.endswith(".weight"):
            assert relative_error(update, exact[name]) > 1e-3, name
