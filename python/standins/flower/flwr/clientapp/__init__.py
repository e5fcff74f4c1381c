from flwr._client_app import ClientApp

__all__ = ["ClientApp"]
