# mypy: disable-error-code="import-not-found,misc"

from typing import Any

from flwr.client import ClientApp, NumPyClient
from flwr.client.mod import secaggplus_mod
from light_step import EXAMPLES, step


class Light(NumPyClient):
    def __init__(self, index: int) -> None:
        self.index = index

    def fit(self, parameters: list[Any], _config: Any) -> Any:
        return [step({"fc": parameters[0]}, self.index)["fc"], *parameters[1:]], EXAMPLES, {}


def client_fn(context: Any) -> Any:
    return Light(context.node_config["partition-id"]).to_client()


app = ClientApp(client_fn=client_fn, mods=[secaggplus_mod])
