"""A NumPyClient that counts its turns in its state."""

import flwr as fl
from flwr.common import ConfigRecord, Context
from regression import train


class Client(fl.client.NumPyClient):
    def __init__(self, partition, state):
        self.partition = partition
        if "turns" not in state.config_records:
            state.config_records["turns"] = ConfigRecord({"count": 0})
        self.turns = state.config_records["turns"]

    def fit(self, parameters, config):
        self.turns["count"] += 1
        lr = config["first-lr"] / self.turns["count"]
        weight, bias, count, loss = train(*parameters, self.partition, lr)
        return [weight, bias], count, {"loss": loss}


def client_fn(context: Context):
    return Client(context.node_config["partition-id"], context.state).to_client()


app = fl.client.ClientApp(client_fn)
