"""NIfTI volumes and their masks, turned so that their axes run to the right, the front and the top."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from covey_data.libraries import library, reading
from covey_export.refusal import refuse


def _load(file: str) -> tuple[Any, Any]:
    """Its values with the channels last, and where its voxels lie."""
    nibabel, np = library("nibabel", file), library("numpy", file)
    with reading(file):
        volume = nibabel.load(file)
        volume = nibabel.as_closest_canonical(volume) if volume.ndim > 2 else volume
        values = volume.get_fdata(dtype=np.float32)
    if not np.isfinite(values).all():
        place = np.argwhere(~np.isfinite(values))[0].tolist()
        refuse(f"{file} has a NaN or an infinity at voxel {place}", "replace those, as with numpy.nan_to_num")
    return values.reshape(*(*values.shape, 1)[:3], -1), volume.affine


def _load_beside(file: str, first: str, values: Any, affine: Any) -> Any:
    other, its_affine = _load(file)
    hint = "resample one to the other, as with nibabel.processing.resample_from_to"
    if other.shape[:3] != values.shape[:3]:
        refuse(f"{file} has {list(other.shape[:3])} voxels, and {first} has {list(values.shape[:3])}", hint)
    # To within a tenth of a voxel.
    if abs(its_affine - affine).max() > 0.1 * abs(affine[:3, :3]).max():
        refuse(
            f"{file} and {first} lie differently in space, by their headers",
            hint + "; or give both one affine",
        )
    return other


def convert_volumes(images: list[list[str]], masks: list[str], out: Path) -> None:
    for number, (first, *others) in enumerate(images):
        values, affine = _load(first)
        np = library("numpy", first)
        channels = [values, *(_load_beside(file, first, values, affine) for file in others)]
        np.save(out / f"{number}.npy", np.ascontiguousarray(np.concatenate(channels, -1)))
        nibabel = library("nibabel", first)
        axes = (
            nibabel.io_orientation(nibabel.load(first).affine)
            if nibabel.load(first).ndim > 2
            else [[0, 1], [1, 1], [2, 1]]
        )
        np.save(out / f"{number}-axes.npy", np.array([(axis + 1) * sign for axis, sign in axes], "int64"))
        if not masks:
            continue
        mask = _load_beside(masks[number], first, values, affine)
        classes = mask.round()
        if mask.shape[3] != 1 or abs(mask - classes).max() > 0.01 or abs(classes).max() >= 2**15:
            refuse(
                f"{masks[number]} does not hold one whole number for each voxel",
                "save each voxel's class, from 0; resample masks by the nearest voxel",
            )
        np.save(out / f"{number}-mask.npy", np.ascontiguousarray(classes[..., 0], np.int16))
