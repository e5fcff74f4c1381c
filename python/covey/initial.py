"""The worker that offers a trainer job's starting weights, for `init: FILE:FUNCTION`.

python -m covey.initial FILE FUNCTION SEED
"""

from __future__ import annotations

import importlib.util
import inspect
import os
import sys
from types import ModuleType
from typing import Any

from covey import seeding, trees
from covey.connection import Connection


class InitError(Exception):
    """A fault that a traceback would not help with."""


def import_file(path: str) -> ModuleType:
    name = os.path.splitext(os.path.basename(path))[0]
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None or not os.path.isfile(path):
        raise InitError("there is no such Python file")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    sys.argv = [path]
    spec.loader.exec_module(module)
    return module


def is_model(value: object) -> bool:
    return not inspect.isclass(value) and (hasattr(value, "state_dict") or hasattr(value, "get_weights"))


def call(module: ModuleType, name: str, seed: int) -> Any:
    function = getattr(module, name, None)
    if is_model(function):
        return function
    if not callable(function):
        own = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", "") == module.__name__
        ]
        raise InitError(f"it has no function or class '{name}'; name one of: {', '.join(own)}")
    required = [
        key
        for key, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    for key in required:
        if key != "seed":
            raise InitError(
                f"it needs the argument '{key}'; give that a default, since Covey passes only 'seed'"
            )
    return function(**dict.fromkeys(required, seed))


def keras_weights(model: Any, by_layer: bool) -> tuple[object, list[str]]:
    if by_layer:
        variables = {
            f"{layer.name}_nvf_{place}": variable
            for layer in model.layers
            for place, variable in enumerate(layer.weights)
        }
    else:
        variables = {str(place): variable for place, variable in enumerate(model.weights)}
    buffers = [name for name, variable in variables.items() if not variable.trainable]
    return variables if by_layer else list(variables.values()), buffers


def weights_and_buffers(made: Any, by_layer: bool) -> tuple[object, list[str]]:
    # Keras first, since on PyTorch its models have a state_dict too.
    if hasattr(made, "get_weights"):
        return keras_weights(made, by_layer)
    if hasattr(made, "state_dict"):
        state = made.state_dict(keep_vars=True)
        parameters = {id(parameter) for parameter in made.parameters()}
        return state, [name for name, tensor in state.items() if id(tensor) not in parameters]
    if hasattr(made, "to_numpy_ndarrays"):
        return dict(zip(list(made.keys()), made.to_numpy_ndarrays())), []
    return made, []


def offer(path: str, function: str, seed: int) -> None:
    connection = Connection()
    seeding.seed_frameworks(seed)
    made = call(import_file(path), function, seed)
    by_layer = connection.welcome["api"] == "nvflare" and connection.welcome["format"] != "torch"
    weights, buffers = weights_and_buffers(made, by_layer)
    try:
        tensors, layout = trees.flatten(weights)
        if not tensors:
            raise InitError(
                f"the {type(made).__name__} that it returned has no weights; build the model first"
            )
        while (request := connection.next_task()) is not None:
            request.reply(tensors, buffers=buffers, structure=layout.structure())
    except TypeError as error:
        raise InitError(error) from error


def main() -> None:
    path, function, seed = sys.argv[1:]
    try:
        offer(path, function, int(seed))
    except InitError as error:
        sys.exit(f"init {path}:{function}: {error}")


if __name__ == "__main__":
    main()
