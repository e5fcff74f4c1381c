"""Keras models that between them have every supported layer, each with the settings of its trial."""

import keras
import numpy as np
from keras import layers as L
from keras import ops


def chain(shape, *layers, outputs=3, last="softmax", dtype=None):
    return keras.Sequential([keras.Input(shape, dtype=dtype), *layers, L.Flatten(), L.Dense(outputs, last)])


def fan(shape, first, *branches, dtype=None):
    x = keras.Input(shape, dtype=dtype)
    shared = first(x)
    return keras.Model(
        x, L.Dense(3, "softmax")(L.Concatenate()([L.Flatten()(branch(shared)) for branch in branches]))
    )


def convolutions():
    return fan(
        (7, 6, 3),
        L.Conv2D(4, 3, padding="same", activation="relu"),
        L.Conv2D(2, (4, 3), 2, "same"),
        L.Conv2D(4, 2, dilation_rate=2, groups=2, use_bias=False),
        L.DepthwiseConv2D(3, 2, "same"),
        L.DepthwiseConv2D(2, depth_multiplier=2),
        L.SeparableConv2D(3, 3, depth_multiplier=2, activation="tanh"),
        L.Conv2DTranspose(2, 3, 2, "same"),
        L.Conv2DTranspose(2, (4, 2), 2, "same"),
        L.Conv2DTranspose(1, 2, 3),
        L.Conv2DTranspose(2, 3, 2, "same", 1),
        L.MaxPooling2D(),
        L.MaxPooling2D(3, 2, "same"),
        L.AveragePooling2D((2, 3), padding="same"),
        L.GlobalAveragePooling2D(),
        L.GlobalMaxPooling2D(keepdims=True),
        L.UpSampling2D((2, 1)),
        L.UpSampling2D(interpolation="bilinear"),
        L.ZeroPadding2D(((1, 0), (0, 2))),
        L.Cropping2D(((1, 2), (0, 1))),
    )


def signals():
    return fan(
        (9, 2),
        L.Conv1D(4, 3, padding="causal", dilation_rate=2),
        L.Conv1D(2, 4, 2, "same"),
        L.SeparableConv1D(3, 3),
        L.DepthwiseConv1D(2),
        L.Conv1DTranspose(2, 3, 2),
        L.MaxPooling1D(),
        L.AveragePooling1D(3, 2, "same"),
        L.GlobalAveragePooling1D(),
        L.GlobalMaxPooling1D(),
        L.UpSampling1D(),
        L.ZeroPadding1D((1, 2)),
        L.Cropping1D((2, 1)),
        L.Permute((2, 1)),
        L.TimeDistributed(L.Dense(2, "elu")),
    )


def volumes():
    return fan(
        (4, 5, 4, 2),
        L.Conv3D(3, (3, 2, 3), padding="same"),
        L.Conv3D(2, 2, 2),
        L.Conv3DTranspose(1, 2, 2, "same"),
        L.MaxPooling3D(),
        L.AveragePooling3D(2, padding="same"),
        L.GlobalAveragePooling3D(),
        L.UpSampling3D((2, 1, 1)),
        L.Cropping3D(1),
        L.ZeroPadding3D((1, 0, 0)),
    )


def norms():
    adapted = L.Normalization()
    adapted.adapt(np.random.RandomState(0).randn(20, 3, 4, 4).astype(np.float32) * 2 + 1)
    return fan(
        (3, 4, 2),
        L.Dense(4),
        L.BatchNormalization(momentum=0.8),
        L.BatchNormalization(1, scale=False),
        L.BatchNormalization(trainable=False),
        L.LayerNormalization(),
        L.LayerNormalization([2, 3], center=False),
        L.GroupNormalization(2),
        L.RMSNormalization(),
        L.UnitNormalization(),
        adapted,
        L.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1]),
        L.Rescaling([1, 2, 0.5, 1], -1),
    )


def activations():
    names = "tanh elu gelu silu softplus softsign leaky_relu relu6 hard_sigmoid"
    names += " hard_silu exponential selu mish sigmoid log_softmax"
    return fan(
        (2, 3),
        L.Dense(4),
        *map(L.Activation, names.split()),
        L.ReLU(0.5),
        L.ReLU(negative_slope=0.1),
        L.LeakyReLU(),
        L.ELU(0.5),
        L.PReLU("ones", shared_axes=[1]),
        L.Softmax(1),
        L.Reshape((-1, 2)),
        L.Identity(),
    )


def merges():
    x = keras.Input((4, 3))
    shared, inner = L.Dense(3, "tanh"), keras.Input((4, 3))
    nested = keras.Model(inner, L.BatchNormalization()(L.Dense(3, use_bias=False)(inner)))
    a, b = shared(x), shared(nested(L.Dense(3, trainable=False)(x)))
    row = L.RepeatVector(4)(ops.mean(a, axis=1))
    parts = [kind()([a, b]) for kind in (L.Add, L.Subtract, L.Multiply, L.Maximum, L.Minimum)]
    parts += [
        L.Average()([a, b, row]),
        L.Dot(2, True)([a, b]),
        L.Dot((1, 1))([a, b]),
        2 * a - b / 3 + ops.square(a),
        a[:, 1],
        b[..., ::2],
    ]
    joined = ops.concatenate([L.Flatten()(part) for part in parts], -1)
    features = keras.Input(joined.shape[1:])
    return keras.Model(x, keras.Model(features, L.Dense(3)(features))(joined))


def fixed_base():
    x = keras.Input((4,))
    base = keras.Sequential([L.Dense(5), L.BatchNormalization(), L.Dropout(0.5)])
    return keras.Model(x, L.Dense(3, "softmax")(base(x, training=False)))


def recurrent(mask_zero):
    x = keras.Input((6,), dtype="int32")
    words = L.Embedding(4, 5, "normal", mask_zero=mask_zero)(x)
    sequence, hidden, cell = L.LSTM(4, return_sequences=True, return_state=True)(words)
    parts = [
        L.LSTM(4)(sequence, initial_state=[hidden, cell]),
        L.GRU(3, go_backwards=True)(words),
        L.SimpleRNN(3, "relu")(words),
        L.Bidirectional(L.GRU(2))(words),
        L.GlobalAveragePooling1D()(
            L.Dense(2)(L.Bidirectional(L.LSTM(2, return_sequences=True), "sum")(sequence))
        ),
        L.GRU(4, use_bias=False)(words, initial_state=hidden),
    ]
    return keras.Model(x, L.Dense(3, "softmax")(L.Concatenate()(parts)))


def attention():
    x = keras.Input((5,))
    words = L.Embedding(4, 6, keras.initializers.RandomNormal(stddev=1))(x)
    other = L.Dense(6)(words)[:, :3]
    words = L.LayerNormalization()(words + L.MultiHeadAttention(2, 4)(words, words, use_causal_mask=True))
    crossed = L.MultiHeadAttention(3, 2, 4, use_bias=False, output_shape=6)(words, other)
    return keras.Model(x, L.Dense(3, "softmax")(L.Attention(use_scale=True)([crossed, other])))


def two_inputs():
    image, age = keras.Input((4, 4, 1), name="image"), keras.Input((1,), name="age")
    return keras.Model(
        [image, age], L.Dense(1, "sigmoid")(L.Concatenate()([L.Flatten()(L.Conv2D(2, 3)(image)), age]))
    )


def segmenter():
    x = keras.Input((None, None, 2))
    down = L.Conv2D(3, 3, padding="same", activation="relu")(x)
    up = L.Conv2DTranspose(3, 2, 2)(L.MaxPooling2D()(down))
    return keras.Model(x, L.Conv2D(3, 1, activation="softmax")(L.Concatenate()([down, up])))


def preprocessed(application):
    x = keras.Input((4, 4, 3))
    scaled = application.preprocess_input(L.ZeroPadding2D()(x))
    return keras.Model(
        x,
        L.Dense(3, "softmax", kernel_initializer="zeros")(
            L.Flatten()(L.Conv2D(2, 3, activation="softsign")(scaled))
        ),
    )


def pooled_chances(last):
    return keras.Sequential(
        [keras.Input((4, 2)), L.Dense(3, last), L.Activation("linear"), L.GlobalAveragePooling1D()]
    )


def pixels(random, split):
    return {"x": random.randint(0, 256, split["x"].shape).astype(np.uint8)}


def starts_unmasked(random, split):
    return {"x": np.where(np.arange(6) == 2, 1, split["x"]).astype(np.uint8)}


SPARSE = "sparse_categorical_crossentropy"

# The function, the shape of an example, what it is compiled with, and the trial's settings.
MODELS = {
    "convolutions": (convolutions, (7, 6, 3), SPARSE, {}),
    "signals": (signals, (9, 2), SPARSE, {}),
    "volumes": (volumes, (4, 5, 4, 2), SPARSE, {}),
    "norms": (norms, (3, 4, 2), SPARSE, {}),
    "activations": (activations, (2, 3), SPARSE, {}),
    "merges": (merges, (4, 3), keras.losses.SparseCategoricalCrossentropy(from_logits=True), {}),
    "fixed base": (fixed_base, (4,), SPARSE, {}),
    "recurrent": (lambda: recurrent(False), (6,), SPARSE, {"tokens": 4}),
    "masked": (lambda: recurrent(True), (6,), SPARSE, {"tokens": 4, "arrays": starts_unmasked}),
    "attention": (attention, (5,), SPARSE, {"tokens": 4, "positions": (5,)}),
    "two inputs": (
        two_inputs,
        (4, 4),
        "binary_crossentropy",
        {
            "loss": "binary_cross_entropy",
            "outputs": 1,
            "arrays": lambda random, split: {"age": random.rand(len(split["x"]), 1).astype(np.float32)},
        },
    ),
    "divided": (lambda: preprocessed(keras.applications.mobilenet_v2), (4, 4, 3), SPARSE, {"arrays": pixels}),
    "centred": (lambda: preprocessed(keras.applications.resnet50), (4, 4, 3), SPARSE, {"arrays": pixels}),
    "pooled softmax": (lambda: pooled_chances("softmax"), (4, 2), SPARSE, {}),
    "pooled sigmoid": (
        lambda: pooled_chances("sigmoid"),
        (4, 2),
        "binary_crossentropy",
        {"loss": "binary_cross_entropy"},
    ),
    "segmenter": (segmenter, (4, 6, 2), SPARSE, {"positions": (4, 6)}),
    "rescaled": (
        lambda: chain((5, 5, 3), L.Rescaling(1 / 127.5, -1), L.Conv2D(2, 3), outputs=2, last=None),
        (5, 5, 3),
        "mse",
        {"loss": "mse", "outputs": 2, "arrays": pixels},
    ),
}
