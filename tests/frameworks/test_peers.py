"""The scripts in peer_scripts give the same weights under Covey as under the real Flower and NVFlare."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from harness import covey, relative_error, weights
from rivals.scripted import Federation, run_in_own_framework

SCRIPTS = {
    "nvflare_keras": {"format": "keras_layers", "clients": 2},
    "nvflare_client_api": {},
    "nvflare_executor": {"app": "Trainer", "config": {"first_lr": 0.02}},
    "flower_messages": {"app": "app", "config": {"first-lr": 0.06}},
    "flower_numpy_client": {"app": "app", "config": {"first-lr": 0.02}},
}


def prepare(name, folder):
    script = Path(__file__).with_name("peer_scripts") / f"{name}.py"
    settings = {"clients": 3, "rounds": 3, **SCRIPTS[name]}
    federation = Federation(name.partition("_")[0], str(script), str(folder), **settings)
    names = ("dense_nvf_0", "dense_nvf_1") if name == "nvflare_keras" else ("weight", "bias")
    draw = np.random.default_rng(0).standard_normal
    np.savez(federation.start, **{names[0]: draw((4, 2), np.float32), names[1]: draw(2, np.float32)})
    return federation


@pytest.fixture(scope="module")
def real_runs(request, tmp_path_factory):
    """Those of the selected tests, started ahead and a few at once, since they mostly sleep."""
    selected = [
        item.callspec.params["name"] for item in request.session.items if item.module is request.module
    ]
    federations = {name: prepare(name, tmp_path_factory.mktemp(name)) for name in selected}
    with ThreadPoolExecutor(3) as pool:
        yield {
            name: (federation, pool.submit(run_in_own_framework, federation, timeout=600))
            for name, federation in federations.items()
        }


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_gives_its_own_frameworks_weights(real_runs, name, tmp_path):
    federation, real_run = real_runs[name]
    covey("run", federation.covey_job(), "--out", tmp_path / "run")
    start, found = np.load(federation.start), weights(tmp_path / "run")
    _, expected = real_run.result()

    assert found.keys() == expected.keys()
    for key in expected:
        assert relative_error(found[key] - start[key], expected[key] - start[key]) < 1e-4, key
