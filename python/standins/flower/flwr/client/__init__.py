from flwr._client_app import ClientApp
from flwr._clients import Client, NumPyClient
from flwr._server_side import ServerModule

start_client = ServerModule("flwr.client.start_client")
start_numpy_client = ServerModule("flwr.client.start_numpy_client")

__all__ = ["Client", "ClientApp", "NumPyClient", "start_client", "start_numpy_client"]
