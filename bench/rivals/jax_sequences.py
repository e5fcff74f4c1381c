"""The benchmark's models of text as JAX functions. Each matrix is the transpose of PyTorch's."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np

from rivals.jax_models import Weights, drop


class TextNetwork:
    def __init__(self, weights: Weights, dropout_key: jax.Array | None) -> None:
        self.weights, self.key, self.sites = weights, dropout_key, itertools.count()

    def dropped(self, x: jax.Array) -> jax.Array:
        return drop(x, 0.1, self.key, next(self.sites))

    def dense(self, x: jax.Array, name: str) -> jax.Array:
        return x @ self.weights[f"{name}weight"] + self.weights[f"{name}bias"]

    def norm(self, x: jax.Array, name: str) -> jax.Array:
        return (
            jax.nn.standardize(x, epsilon=1e-5) * self.weights[f"{name}.weight"]
            + self.weights[f"{name}.bias"]
        )

    def attend(self, projected: jax.Array, heads: int) -> jax.Array:
        query, key, value = (part.reshape(*part.shape[:2], heads, -1) for part in jnp.split(projected, 3, -1))
        scores = jnp.einsum("bqhc,bkhc->bhqk", query, key) / math.sqrt(query.shape[-1])
        chances = self.dropped(jax.nn.softmax(scores, where=np.tri(query.shape[1], dtype=bool)))
        return jnp.einsum("bhqk,bkhc->bqhc", chances, value).reshape(*projected.shape[:2], -1)

    def lstm(self, x: jax.Array, layer: int) -> jax.Array:
        """On [positions, batch, features]."""
        own = {
            kind: self.weights[f"lstm.{kind}_l{layer}"]
            for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        }

        def advance(
            state: tuple[jax.Array, ...], given: jax.Array
        ) -> tuple[tuple[jax.Array, ...], jax.Array]:
            admit, keep, new, show = jnp.split(given + state[0] @ own["weight_hh"], 4, -1)
            cell = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(new)
            hidden = jax.nn.sigmoid(show) * jnp.tanh(cell)
            return (hidden, cell), hidden

        zeros = jnp.zeros((x.shape[1], len(own["weight_hh"])))
        return jax.lax.scan(advance, (zeros, zeros), x @ own["weight_ih"] + own["bias_ih"] + own["bias_hh"])[
            1
        ]

    def char_lstm(self, tokens: jax.Array) -> jax.Array:
        return self.dense(
            self.lstm(self.lstm(self.weights["embedding.weight"].T[tokens.T], 0), 1), "fc."
        ).swapaxes(0, 1)

    def word_transformer(self, tokens: jax.Array) -> jax.Array:
        table = self.weights["embedding.weight"]
        angles = np.arange(tokens.shape[1])[:, None] / 10000 ** (np.arange(0, 96, 2) / 96)
        x = self.dropped(
            table.T[tokens] * math.sqrt(96) + np.stack([np.sin(angles), np.cos(angles)], 2).reshape(-1, 96)
        )
        for name in (f"encoder.layers.{layer}" for layer in range(3)):
            attended = self.attend(self.dense(x, f"{name}.self_attn.in_proj_"), 8)
            x = self.norm(
                x + self.dropped(self.dense(attended, f"{name}.self_attn.out_proj.")), f"{name}.norm1"
            )
            wide = self.dropped(jax.nn.relu(self.dense(x, f"{name}.linear1.")))
            x = self.norm(x + self.dropped(self.dense(wide, f"{name}.linear2.")), f"{name}.norm2")
        return x @ table

    def adapted_gpt2(self, tokens: jax.Array) -> jax.Array:
        def dense(x: jax.Array, name: str) -> jax.Array:  # whose matrices PyTorch has the other way round
            return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

        root = "adapted.base_model.model.transformer"
        table = self.weights[f"{root}.wte.weight"]
        x = self.dropped(table.T[tokens] + self.weights[f"{root}.wpe.weight"].T[: tokens.shape[1]])
        for name in (f"{root}.h.{layer}" for layer in range(6)):
            normed = self.norm(x, f"{name}.ln_1")
            down, up = (self.weights[f"{name}.attn.c_attn.lora_{side}.default.weight"] for side in "AB")
            attended = self.attend(dense(normed, f"{name}.attn.c_attn.base_layer") + normed @ down @ up, 12)
            x += self.dropped(dense(attended, f"{name}.attn.c_proj"))
            x += self.dropped(
                dense(
                    jax.nn.gelu(dense(self.norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc")), f"{name}.mlp.c_proj"
                )
            )
        return self.norm(x, f"{root}.ln_f") @ table

    def logits(self, model: str, tokens: jax.Array) -> jax.Array:
        return {
            "char-lstm": self.char_lstm,
            "word-transformer": self.word_transformer,
            "distilgpt2-lora": self.adapted_gpt2,
        }[model](tokens)
