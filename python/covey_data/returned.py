"""Reads what a data function returned, by what it can do and without importing its library."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from covey_data.columns import Columns, as_array, save_arrays
from covey_export.refusal import refuse

_SPLITS = {"train": ("train", "training"), "test": ("test", "testing", "validation", "valid", "val", "dev")}
_IN_ORDER = ("x", "y", "client")
_KINDS = "return arrays, as in {'x': images, 'y': labels}, a DataFrame, or a PyTorch or Hugging Face data set"


def _is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and (hasattr(value, "itertuples") or hasattr(value, "iter_rows"))


def _is_data_set(value: Any) -> bool:
    """As opposed to one array."""
    if _is_frame(value) or isinstance(value, (Mapping, tuple)):
        return True
    return (
        not hasattr(value, "__array__")
        and not hasattr(value, "toarray")
        and not isinstance(value, (list, str))
        and (hasattr(value, "__getitem__") or hasattr(value, "__iter__"))
        and type(value).__name__ != "Column"
    )


def _names_data_sets(value: Any) -> bool:
    """By split or by client."""
    return isinstance(value, Mapping) and bool(value) and all(map(_is_data_set, value.values()))


def _choose_split(names: list[str], origin: str, role: str, split: str) -> str:
    for wanted in [split] if split else _SPLITS[role]:
        for name in names:
            if name.lower() == wanted.lower():
                return name
    refuse(
        f"{origin} has no split '{split or role}'; its splits are {', '.join(names)}",
        f"name one, as in {role}: {{path: FILE.py:FUNCTION, split: {names[0]}}}",
    )


def _of_split(made: Any, origin: str, role: str, split: str) -> Any:
    if hasattr(made, "partitioners"):
        # That of flwr-datasets. Test data is whole, unless it too has a partitioner.
        name = split or ("train" if role == "train" else "test")
        if role == "train" and not split and len(made.partitioners) == 1:
            (name,) = made.partitioners
        return made.partitioners[name] if name in made.partitioners else made.load_split(name)
    if _names_data_sets(made):
        names = list(map(str, made))
        if split or any(name.lower() in _SPLITS["train"] + _SPLITS["test"] for name in names):
            return made[_choose_split(names, origin, role, split)]
    if split:
        refuse(f"{origin} returns one data set, so it has no split '{split}'", "remove `split`")
    if isinstance(made, tuple) and len(made) == 2 and all(isinstance(part, tuple) for part in made):
        # As Keras's load_data gives them.
        return made[role != "train"]
    return made


def has_splits(made: Any, origin: str) -> bool:
    return _of_split(made, origin, "test", "") is not made


def _clients(made: Any) -> Iterator[tuple[object, Any]]:
    """Each client's name and data set, or one with no name."""
    if hasattr(made, "load_partition"):
        yield from ((number, made.load_partition(number)) for number in range(made.num_partitions))
    elif _names_data_sets(made):
        yield from made.items()
    elif (
        isinstance(made, list)
        and made
        and all(_is_data_set(part) and not isinstance(part, (Mapping, tuple)) for part in made)
    ):
        yield from enumerate(made)
    else:
        yield None, made


def _named(item: Any, origin: str) -> dict[str, Any]:
    if isinstance(item, Mapping):
        return {str(name): value for name, value in item.items()}
    parts = item if isinstance(item, (tuple, list)) else [item]
    if len(parts) > len(_IN_ORDER):
        refuse(
            f"{origin} gives {len(parts)} things at once, expected x, y and perhaps a client",
            "give them by name, in a dict",
        )
    return dict(zip(_IN_ORDER, parts))  # noqa: B905


def _frame_rows(frame: Any) -> Iterator[dict[str, Any]]:
    if not hasattr(frame, "itertuples"):
        yield from frame.iter_rows(named=True)
        return
    frame = frame.reset_index() if any(frame.index.names) else frame
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        refuse(f"the DataFrame has two columns of one name, among {', '.join(names)}", "give each its own")
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None):
        yield dict(zip(names, row))  # noqa: B905


def _warn_if_random(dataset: Any, origin: str) -> None:
    firsts = [list(_named(dataset[0], origin).values()) for _ in range(8)]
    if any(not np.array_equal(as_array(other[0]), as_array(firsts[0][0])) for other in firsts):
        print(
            f"warning: {origin} gives an example differently each time, and Covey reads each once; "
            "for new crops and flips in every epoch, remove those transforms and set data.augment",
            file=sys.stderr,
        )


def _examples(dataset: Any, origin: str) -> Iterator[dict[str, Any]]:
    if _is_frame(dataset):
        yield from _frame_rows(dataset)
    elif isinstance(dataset, (Mapping, tuple)):
        arrays = {name: as_array(value) for name, value in _named(dataset, origin).items()}
        if len({len(array) for array in arrays.values()}) > 1:
            refuse(f"{origin}: a client's arrays differ in length", "give each an entry for every example")
        yield from (dict(zip(arrays, row)) for row in zip(*arrays.values()))  # noqa: B905
    elif hasattr(dataset, "__iter__"):
        yield from (_named(item, origin) for item in dataset)
    else:
        if len(dataset) > 0:
            _warn_if_random(dataset, origin)
        yield from (_named(dataset[place], origin) for place in range(len(dataset)))


def _class_names(dataset: Any) -> dict[str, Any]:
    while hasattr(dataset, "indices") and hasattr(dataset, "dataset"):
        dataset = dataset.dataset
    features = getattr(dataset, "features", None)
    if isinstance(features, Mapping):
        return {name: feature.names for name, feature in features.items() if hasattr(feature, "names")}
    names = getattr(dataset, "classes", None)
    return (
        {"y": names} if isinstance(names, list) and getattr(dataset, "target_transform", None) is None else {}
    )


def _behind_loader(loader: Any, origin: str) -> Any:
    """A DataLoader's batches would pass for examples."""
    data = sys.modules["torch"].utils.data
    if loader.collate_fn is data.default_collate and loader.batch_size is not None:
        if hasattr(loader.sampler, "indices"):
            return data.Subset(loader.dataset, loader.sampler.indices)
        if type(loader.sampler) in (data.SequentialSampler, data.RandomSampler) and len(
            loader.sampler
        ) == len(loader.dataset):
            return loader.dataset
    refuse(
        f"{origin} returns a DataLoader with a sampler or a collate_fn of its own",
        "return the data set, or a Subset of it",
    )


def save_returned(made: Any, origin: str, role: str, split: str, out: Path) -> None:
    columns = Columns(origin, out)
    for client, part in _clients(_of_split(made, origin, role, split)):
        dataset = _behind_loader(part, origin) if hasattr(part, "batch_sampler") else part
        if not _is_data_set(dataset) and not isinstance(dataset, list):
            refuse(f"{origin} returns {'None' if dataset is None else 'a ' + type(dataset).__name__}", _KINDS)
        if client is None and isinstance(dataset, (Mapping, tuple)):
            return save_arrays(_named(dataset, origin), origin, out)
        classes = _class_names(dataset)
        if columns.classes and classes and classes != columns.classes:
            refuse(
                f"{origin}: client {client} has the classes {classes}, and an earlier one {columns.classes}",
                "number them alike; for an ImageFolder, give every client a folder for each class",
            )
        columns.classes = classes or columns.classes
        for example in _examples(dataset, origin):
            columns.add(example if client is None else {**example, "client": client})
    columns.save()
