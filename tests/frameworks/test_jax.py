"""A user's own JAX script, through the Python client."""

import numpy as np
import pytest

from client_scripts import kept, run_script, structure
from harness import metrics, weights


def test_a_tree_trains_as_fedavg_does(tmp_path):
    """Each client steps half way to its own target, so a round goes half way to their weighted mean, 3."""
    (tmp_path / "start.py").write_text(
        "from jax import random\n"
        "def build(seed):\n"
        "    return {'params': [random.normal(random.key(seed), (4,))]}\n"
    )
    run_script(
        tmp_path,
        """
        import jax, start

        def loss(tree, target):
            return ((tree["params"][0] - target) ** 2).sum() / 2

        keep(start.build(7)["params"][0].tolist())
        for task in covey.tasks(start.build(0)):
            value, slope = jax.value_and_grad(loss)(task.weights, 4 * task.index)
            stepped = jax.tree.map(lambda w, g: w - g / 2, task.weights, slope)
            task.reply(stepped, examples=1 + 2 * task.index, metrics={"loss": value})
        """,
        init="start.py:build",
        seed=7,
        rounds=3,
    )
    distance = np.array(kept(tmp_path)) - 3
    np.testing.assert_allclose(weights(tmp_path / "run")["params/0"], 3 + distance / 8, rtol=1e-6)
    assert metrics(tmp_path / "run")[0]["train"]["loss"] == pytest.approx((distance**2 + 3).sum() / 2)


def test_registered_classes_and_every_type_come_back_as_jax_arrays(tmp_path):
    run_script(
        tmp_path,
        """
        import dataclasses
        import jax, jax.numpy as jnp
        from covey.arrays import DTYPES

        jax.config.update("jax_enable_x64", True)

        @jax.tree_util.register_dataclass
        @dataclasses.dataclass
        class State:
            params: dict
            step: jax.Array
            label: str = dataclasses.field(metadata={"static": True})

        def model(x):
            return State({name: jnp.array([x, 1], name) for name in DTYPES}, jnp.int32(x), "kept")

        for task in covey.tasks(model(8)):
            state = task.weights
            assert state.label == "kept"
            assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(state))
            keep((state.step.tolist(), {key: (a.dtype.name, a.tolist()) for key, a in state.params.items()}))
            if task.kind == "train":
                assert "tensor 'key'" in error_of(task.reply, {"key": jax.random.key(0)})
            task.reply(model(4 * task.index), examples=1 + 2 * task.index)
        """,
    )
    step, params = kept(tmp_path)
    assert (step, len(params)) == (3, 13)
    assert params == {name: (name, [True, True] if name == "bool" else [3, 1]) for name in params}
    assert structure(tmp_path / "run") == {
        "params": {name: f"params/{name}" for name in params},
        "step": "step",
    }
