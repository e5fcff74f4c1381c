"""Calls a user's function and saves what it returns, for a job's `model` or `init`.

The executable embeds this file and runs it in the user's own Python (3.8 or later), with the fields of
Request as its arguments. A refusal's cause and next step are left as two lines in the file OUT.error.
"""

from __future__ import annotations

import contextlib
import copy
import importlib.util
import inspect
import itertools
import json
import os
import random
import sys
import traceback
from typing import Any, NamedTuple, NoReturn


class Request(NamedTuple):
    file: str
    function: str
    out: str  # a .pt2 file for a model, or an .npz file for weights
    seed: int
    shape: list[int]
    classes: int


class Refusal(Exception):
    """Its two arguments are a cause and a next step."""


def refuse(cause: str, hint: str) -> NoReturn:
    raise Refusal(cause, hint)


def seed_all(seed: int) -> None:
    random.seed(seed)
    with contextlib.suppress(ImportError):
        importlib.import_module("numpy").random.seed(seed % 2**32)
    with contextlib.suppress(ImportError):
        importlib.import_module("torch").manual_seed(seed)


def call_function(request: Request) -> Any:
    path = request.file
    sys.path.insert(0, os.path.dirname(path))
    name = os.path.splitext(os.path.basename(path))[0]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    sys.argv = [path]
    seed_all(request.seed)
    spec.loader.exec_module(module)

    function = getattr(module, request.function, None)
    if hasattr(function, "state_dict") and not inspect.isclass(function):
        return function
    if not callable(function):
        own = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", "") == name
        ]
        refuse(f"it has no function or class '{request.function}'", f"name one of: {', '.join(own)}")
    offered = {
        "shape": tuple(request.shape),
        "classes": request.classes,
        "num_classes": request.classes,
        "seed": request.seed,
    }
    required = [
        key
        for key, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    for key in required:
        if key not in offered:
            refuse(
                f"it needs the argument '{key}'",
                "give that a default; Covey passes only 'seed', 'shape', and 'classes' or 'num_classes'",
            )
    return function(**{key: offered[key] for key in required})


def find_example(model: Any, shape: list[int]) -> Any:
    """The first form of the data that the model accepts: as it is, as a signal, flat, or as indices."""
    import torch

    count = torch.Size(shape).numel()
    shapes = [shape, [size for size in shape if size != 1] or [1], [count], [1, count]]
    errors: list[object] = []
    fitting = []
    for dtype, candidate in itertools.product((torch.float32, torch.int64), shapes):
        example = torch.zeros(2, *candidate, dtype=dtype)
        try:
            with torch.no_grad():
                result = copy.deepcopy(model)(example)  # a copy, since a call moves BatchNorm's statistics
        except Exception as error:
            errors.append(error)
            continue
        if not isinstance(result, torch.Tensor) or (result.shape[:1] == (2,) and result.dim() <= 2):
            return example
        # A dense layer accepts a spare axis of size 1, which a later `dim=1` would then mean.
        if result.shape[:1] == (2,) and result.squeeze().dim() <= 2:
            fitting.append(example)
        errors.append(f"it returns shape {list(result.shape)}")
    if fitting:
        return fitting[0]
    refuse(
        f"the model fails on a batch of shape {[2, *shape]}: {errors[0]}",
        "make the model fit the data, or return (model, example) from the function",
    )


def size_lazy_layers(model: Any, inputs: tuple[Any, ...]) -> None:
    """By one call, in eval mode so that it moves no statistics."""
    modes = {module: module.training for module in model.modules()}
    model.eval()(*inputs)
    for module, training in modes.items():
        module.training = training


def save_model(made: Any, request: Request) -> None:
    import torch

    if tuple(int(part) for part in torch.__version__.split(".")[:2]) < (2, 9):
        refuse(
            f"{sys.executable} has PyTorch {torch.__version__}, which pickles what it exports",
            "use PyTorch 2.9 or later",
        )
    if not isinstance(made, torch.export.ExportedProgram):
        model, example = made if isinstance(made, tuple) and len(made) == 2 else (made, None)
        if not isinstance(model, torch.nn.Module):
            refuse(
                f"it returned {type(model).__name__}, not a torch.nn.Module",
                "return the model, or (model, example)",
            )
        model.cpu()
        if example is None:
            example = find_example(model, request.shape)
        inputs = example if isinstance(example, tuple) else (example.cpu(),)
        if any(map(torch.nn.parameter.is_lazy, model.state_dict(keep_vars=True).values())):
            size_lazy_layers(model, inputs)
        made = torch.export.export(model, inputs)
    torch.export.save(made, request.out)


def save_weights(made: Any, request: Request) -> None:
    import numpy

    state = made.state_dict() if hasattr(made, "state_dict") else made
    if not isinstance(state, dict):
        refuse(
            f"it returned {type(made).__name__}, not weights", "return a model, or a dict of arrays by name"
        )

    def as_array(value: Any) -> Any:
        if hasattr(value, "detach"):
            value = value.detach().cpu()
            value = value.float() if value.is_floating_point() else value
        return numpy.asarray(value)

    arrays: dict[str, Any] = {name: as_array(value) for name, value in state.items()}
    numpy.savez(request.out, **arrays)


def main() -> None:
    request = Request(sys.argv[1], sys.argv[2], sys.argv[3], *map(json.loads, sys.argv[4:]))
    try:
        try:
            (save_model if request.out.endswith(".pt2") else save_weights)(call_function(request), request)
        except ModuleNotFoundError as error:
            refuse(
                f"{sys.executable} has no module '{error.name}'",
                "activate the environment that has it, or set COVEY_PYTHON to that environment's python",
            )
    except Refusal as refusal:
        with open(request.out + ".error", "w") as file:
            file.write("\n".join(" ".join(text.split())[:600] for text in refusal.args))
        sys.exit(1)
    except Exception:
        traceback.print_exc()
        sys.exit(1)


if __name__ == "__main__":
    main()
