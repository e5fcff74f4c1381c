"""The worker that offers a trainer job's starting weights, for `init: FILE:FUNCTION`.

python -m covey.initial FILE FUNCTION SEED
"""

from __future__ import annotations

import sys
from typing import Any

from covey import nvflare_job, seeding, trees
from covey.connection import Connection
from covey.user_code import UnusableFunction, call_named


class InitError(Exception):
    """A fault that a traceback would not help with."""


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
    if hasattr(made, "get_weights") and not hasattr(made, "layers"):
        return made.get_weights(), []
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
    hint = "give that a default, since Covey passes only 'seed'"
    if function == "__main__" and connection.welcome["api"] == "nvflare":
        made = nvflare_job.model_of(path)
    else:
        made = call_named(path, function, {"seed": seed}, hint).value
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
    except (InitError, UnusableFunction) as error:
        sys.exit(f"init {path}:{function}: {'; '.join(map(str, error.args))}")


if __name__ == "__main__":
    main()
