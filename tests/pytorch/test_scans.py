"""NIfTI volumes with masks, and patches of them."""

import itertools
import sys

import nibabel
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from federations import NAMES
from harness import assert_same_model, covey, model_bytes, stand_in, summary, weights
from shares import THIS_PYTHON, assert_shares, job_of, refused, shares

AFFINE = np.diag([1.0, 1.0, 2.0, 1.0])
NET = """\
from torch import nn
def build():
    return nn.Sequential(nn.Conv3d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv3d(4, 2, 1))
def pointwise():
    return nn.Conv3d(1, 2, 1)
"""


def save(path, values, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values, affine), path)


def write_scans(folder, clients=NAMES, count=3):
    """Of unequal sizes, one of them thinner than a patch. Returns each one's values and mask."""
    random, scans = np.random.default_rng(0), {}
    for client, number in itertools.product(clients, range(count)):
        values = random.normal(size=(7 + number, 9, 3 + 2 * number)).astype("float32")
        scans[client, number] = values, (values > 0.3).astype("uint8")
        save(folder / f"set/{client}/images/case{number}.nii.gz", values)
        save(folder / f"set/{client}/labels/case{number}.nii.gz", scans[client, number][1])
    (folder / "net.py").write_text(NET)
    return scans


def test_orientation_scaling_and_channels(tmp_path):
    values = np.random.default_rng(0).integers(0, 99, (2, 2, 4, 5, 6)).astype("int16")
    masks = (values[:, 0] > 50).astype("uint8")
    flipped = np.array([[-1.0, 0, 0, 3], [0, 1, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1]])
    save(tmp_path / "set/imagesTr/a_0000.nii.gz", values[0, 0])
    save(tmp_path / "set/imagesTr/a_0001.nii", values[0, 1, ::-1], flipped)
    save(tmp_path / "set/labelsTr/a.nii.gz", masks[0, ::-1].astype("float32"), flipped)
    halved = nibabel.Nifti2Image(np.moveaxis(values[1], 0, -1) * 2, AFFINE)
    halved.header.set_slope_inter(0.5, 0)
    nibabel.save(halved, tmp_path / "set/imagesTr/b.nii.gz")
    save(tmp_path / "set/labelsTr/b.nii.gz", masks[1])
    data = {"train": "set", "partition": {"clients": 1}}
    assert_shares(shares(tmp_path, data), values, masks, [0, 0])
    save(tmp_path / "set/imagesTr/b_seg.nii.gz", masks[1])
    assert "seem to be of one scan" in refused(tmp_path, data)
    (tmp_path / "set/imagesTr/b_seg.nii.gz").unlink()
    assert "imagesTs and labelsTs" in refused(tmp_path, data | {"test": "set"})
    for mask, affine, words in [
        (masks[1, :3], AFFINE, "has [3, 5, 6] voxels"),
        (masks[1], AFFINE * [1, 1, 2, 1], "lie differently in space"),
        (masks[1] * 0.5, AFFINE, "one whole number for each voxel"),
    ]:
        save(tmp_path / "set/labelsTr/b.nii.gz", mask, affine)
        assert words in refused(tmp_path, data)


def test_volumes_in_class_folders_and_of_unequal_sizes(tmp_path):
    values = np.random.default_rng(0).normal(size=(2, 4, 5, 6)).astype("float32")
    for label in range(2):
        save(tmp_path / f"classes/{label}/scan{label}.nii.gz", values[label])
    assert_shares(
        shares(tmp_path, {"train": "classes", "partition": {"clients": 1}}), values[:, None], [0, 1], [0, 0]
    )
    write_scans(tmp_path)
    assert "data.patches" in refused(tmp_path, {"train": "set"})


def segmenting(folder, model="net.py:build", **keys):
    data = {"train": "set", "test": "set", "patches": {"size": [4, 6, 4]}}
    return job_of(
        folder,
        data,
        **{"model": model, "local": {"epochs": 3, "batch": 2, "lr": 0.3}, "evaluate": {"metrics": ["dice"]}}
        | keys,
    )


def test_both_engines_and_a_gpu_draw_the_same_patches(tmp_path):
    write_scans(tmp_path)
    job, mapped = segmenting(tmp_path, precision="fp32"), {"COVEY_DATA_MEMORY": "1KiB"}
    for name, flags, env in [
        ("native", ["--set", "engine=native"], {}),
        ("mapped", ["--set", "rounds=1"], mapped),
        ("mapped", ["--resume"], mapped),
        ("torch", ["--set", "engine=torch"], mapped),
        ("gpu", ["--device", "cuda"], stand_in()),
    ]:
        covey("run", job, "--out", tmp_path / name, *flags, env=THIS_PYTHON | env)
    assert model_bytes(tmp_path / "mapped") == model_bytes(tmp_path / "native")
    for name in ("torch", "gpu"):
        assert_same_model(tmp_path / name, tmp_path / "native", 1e-4)


def test_scores_and_predictions_are_of_whole_scans(tmp_path):
    scans = write_scans(tmp_path)
    covey("run", segmenting(tmp_path, "net.py:pointwise"), "--out", tmp_path / "run", env=THIS_PYTHON)
    layer = torch.nn.Conv3d(1, 2, 1)
    layer.load_state_dict(load_file(tmp_path / "run/model.safetensors"))
    chosen = {key: layer(torch.tensor(values)[None]).argmax(0).numpy() for key, (values, _) in scans.items()}
    right = np.concatenate([(chosen[key] == mask).ravel() for key, (_, mask) in scans.items()])
    assert summary(tmp_path / "run")["test"]["accuracy"] == pytest.approx(right.mean(), abs=1e-9)
    covey(
        "predict",
        tmp_path / "run",
        tmp_path / "set/east/images",
        "--out",
        tmp_path / "p.npz",
        env=THIS_PYTHON,
    )
    np.testing.assert_equal(
        dict(np.load(tmp_path / "p.npz")), {f"case{n}": chosen["east", n] for n in range(3)}
    )
    # A file whose axes are in another order, and one of them reversed.
    turned = scans["east", 1][0].transpose(2, 0, 1)[:, ::-1]
    save(
        tmp_path / "new/a.nii", turned, np.array([[0.0, -1, 0, 0], [0, 0, 1, 0], [2, 0, 0, 0], [0, 0, 0, 1]])
    )
    covey("predict", tmp_path / "run", tmp_path / "new/a.nii", "--out", tmp_path / "p.npz", env=THIS_PYTHON)
    np.testing.assert_equal(np.load(tmp_path / "p.npz")["a"], chosen["east", 1].transpose(2, 0, 1)[:, ::-1])


COUNTER = """\
import torch
class Count(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = torch.nn.Parameter(torch.zeros(64))
    def forward(self, x):
        return self.seen[x[:, 0].long()]
def loss(output, y):
    return -output[:, 0, 0, 0].sum()
"""


@pytest.mark.parametrize("foreground", [0, 0.5])
def test_patches_are_even_but_for_the_share_that_is_centred_on_a_class(tmp_path, foreground):
    # A voxel's value is its place, so the weights count how often each was a patch's corner.
    places = np.arange(64, dtype="float32").reshape(4, 4, 4)
    save(tmp_path / "set/images/a.nii", places)
    save(tmp_path / "set/masks/a.nii", (places == 63).astype("uint8"))
    (tmp_path / "net.py").write_text(COUNTER)
    data = {
        "train": "set",
        "partition": {"clients": 1},
        "patches": {"size": [3, 3, 2], "foreground": foreground},
    }
    job = job_of(
        tmp_path, data, model="net.py:Count", loss="net.py:loss", local={"epochs": 600, "batch": 1, "lr": 1}
    )
    covey("run", job, "--out", tmp_path / "run", env=THIS_PYTHON)
    counts = weights(tmp_path / "run")["seen"].reshape(4, 4, 4)
    expected = np.full((2, 2, 3), 1200 * (1 - foreground) / 12)
    expected[1, 1, 2] += 1200 * foreground
    assert counts[:2, :2, :3].sum() == counts.sum() == 1200
    assert (abs(counts[:2, :2, :3] - expected) < 4 * np.sqrt(expected)).all()


def test_three_masked_sites_train_as_the_simulation_does(federation, monkeypatch):
    monkeypatch.setenv("COVEY_PYTHON", sys.executable)
    write_scans(federation.folder)
    data = {"shape": [1, 4, 6, 4], "classes": 2, "patches": {"size": [4, 6, 4]}}
    job = {
        "rounds": 2,
        "clients": NAMES,
        "model": "net.py:build",
        "data": data,
        "evaluate": {"metrics": ["dice"]},
    }

    def site(name):
        return {"data": {"train": f"set/{name}", "test": f"set/{name}"}, "allow": {"min_examples": 3}}

    run, logs = federation.train(job, site)
    simulated = federation.simulate(job, data=data | {"train": "set", "test": "set"})
    assert "updates are masked" in logs[0]
    assert_same_model(run, simulated, 1e-4)
    assert summary(run)["test"]["dice"] == pytest.approx(summary(simulated)["test"]["dice"], abs=1e-3)
