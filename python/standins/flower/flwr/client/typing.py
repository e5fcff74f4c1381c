from flwr._client_app import ClientAppCallable, Mod

__all__ = ["ClientAppCallable", "Mod"]
