"""The examples that Covey shares, as the batches that its native engine would make of them."""

from __future__ import annotations

import functools
import math
import mmap
from typing import Any

import torch

from covey_export.arrays import key_of


@functools.cache
def mapped(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


class Batch:
    """`examples` describes a split, and `chosen` one batch of it: see src/eager/tasks.cpp."""

    def __init__(self, examples: dict[str, Any], chosen: dict[str, Any], device: Any) -> None:
        self.examples, self.device = examples, device
        self.rows, self.crops = torch.tensor(chosen["rows"], device="cpu"), chosen["crops"]
        self.patches = chosen.get("patches", [])

    def __len__(self) -> int:
        return len(self.rows)

    def stored(self, part: str, dtype: Any, count: int, first: int = 0) -> Any:
        path, offset = self.examples["places"][part]
        return torch.frombuffer(
            mapped(path), dtype=dtype, count=count, offset=offset + first * dtype.itemsize
        )

    def take(self, part: str, dtype: Any, shape: list[int]) -> Any:
        whole = self.stored(part, dtype, self.examples["count"] * math.prod(shape))
        return whole.view(-1, *shape)[self.rows].to(self.device)

    def cut(self, part: str, dtype: Any, shape: list[int]) -> Any:
        """The batch's random patches."""
        sizes = self.examples["patch"]
        channels = math.prod(shape) // math.prod(sizes)
        patches = []
        for first, sides, corner in self.patches:
            scan = self.stored(part, dtype, math.prod(sides) * channels, first * channels).view(*sides, -1)
            patches.append(scan[tuple(slice(at, at + size) for at, size in zip(corner, sizes, strict=True))])
        return torch.stack(patches).view(-1, *shape).to(self.device)

    def columns(self, first: int, shape: list[int]) -> Any:
        rows = self.take("targets", torch.float32, [self.examples["row_width"]])
        return rows[:, first : first + math.prod(shape)].reshape(-1, *shape)

    def named(self, name: str, shape: list[int]) -> Any:
        return self.columns(self.examples["arrays"][key_of(name)], shape)

    def labels(self) -> Any:
        shape = self.examples["label_shape"]
        if self.patches:
            return self.cut("masks", torch.int16, shape).float()
        return (
            self.columns(0, shape)
            if self.examples["target_width"]
            else self.take("labels", torch.int32, shape)
        )

    def cropped(self, images: Any) -> Any:
        (height, width), pad = self.examples["crop"], self.examples["pad"]
        fill = self.examples["fill"] * (255 if self.examples["is_uint8"] else 1)
        images = torch.nn.functional.pad(images, [0, 0, pad, pad, pad, pad], value=fill)
        pictures = []
        for image, (top, left, is_flipped) in zip(images, self.crops, strict=True):
            picture = image[pad + top : pad + top + height, pad + left : pad + left + width]
            pictures.append(picture.flip(1) if is_flipped else picture)
        return torch.stack(pictures)

    def inputs(self) -> Any:
        """They are stored channels-last, and returned channels-first."""
        split = self.examples
        form = torch.uint8 if split["is_uint8"] else torch.float32, [*split["shape"][1:], split["shape"][0]]
        x = (self.cut("scans", *form) if self.patches else self.take("x", *form)).float()
        x = self.cropped(x) if self.crops else x
        mean, deviation = (x.new_tensor(split[key]) for key in ("mean", "deviation"))
        x = ((x / 255 if split["is_uint8"] else x) - mean) / deviation
        if split["standardizes"]:
            spread, centre = torch.std_mean(x, list(range(1, x.dim())), correction=0, keepdim=True)
            x = (x - centre) / spread.clamp(min=x[0].numel() ** -0.5)
        return x.movedim(-1, 1).contiguous()


def shaped_like(x: Any, shape: list[int]) -> Any:
    """A model whose example has its channels last is given them so."""
    is_channels_last = x.dim() == 4 and list(x.shape[1:]) != shape and shape == [*x.shape[2:], x.shape[1]]
    return (x.movedim(1, -1) if is_channels_last else x).reshape(-1, *shape)
