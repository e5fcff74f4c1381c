"""The two classes that a client_fn may return. Each can pass for the other."""

from __future__ import annotations

from flwr._legacy_types import (
    Code,
    Config,
    EvaluateIns,
    EvaluateRes,
    FitIns,
    FitRes,
    GetParametersIns,
    GetParametersRes,
    NDArrays,
    Status,
    ndarrays_to_parameters,
    parameters_to_ndarrays,
)
from flwr._uncovered import Covered

_OK = Status(Code.OK, "")


class NumPyClient(Covered):
    def get_parameters(self, config: Config) -> NDArrays:
        return []

    def fit(self, parameters: NDArrays, config: Config) -> tuple[NDArrays, int, Config]:
        raise NotImplementedError(f"{type(self).__name__} has no fit(); define it")

    def evaluate(self, parameters: NDArrays, config: Config) -> tuple[float, int, Config]:
        return 0.0, 0, {}

    def to_client(self) -> Client:
        return _NumPyAsClient(self)


class Client(Covered):
    def get_parameters(self, ins: GetParametersIns) -> GetParametersRes:
        return GetParametersRes(_OK, ndarrays_to_parameters([]))

    def fit(self, ins: FitIns) -> FitRes:
        raise NotImplementedError(f"{type(self).__name__} has no fit(); define it")

    def evaluate(self, ins: EvaluateIns) -> EvaluateRes:
        return EvaluateRes(_OK, 0.0, 0, {})

    def to_client(self) -> Client:
        return self


class _NumPyAsClient(Client):
    def __init__(self, numpy_client: NumPyClient) -> None:
        self.numpy_client = numpy_client

    def get_parameters(self, ins: GetParametersIns) -> GetParametersRes:
        return GetParametersRes(_OK, ndarrays_to_parameters(self.numpy_client.get_parameters(ins.config)))

    def fit(self, ins: FitIns) -> FitRes:
        ndarrays, count, metrics = self.numpy_client.fit(parameters_to_ndarrays(ins.parameters), ins.config)
        return FitRes(_OK, ndarrays_to_parameters(ndarrays), count, metrics)

    def evaluate(self, ins: EvaluateIns) -> EvaluateRes:
        return EvaluateRes(
            _OK, *self.numpy_client.evaluate(parameters_to_ndarrays(ins.parameters), ins.config)
        )


class _ClientAsNumPy(NumPyClient):
    def __init__(self, client: Client) -> None:
        self._client = client

    def get_parameters(self, config: Config) -> NDArrays:
        return parameters_to_ndarrays(self._client.get_parameters(GetParametersIns(config)).parameters)

    def fit(self, parameters: NDArrays, config: Config) -> tuple[NDArrays, int, Config]:
        result = self._client.fit(FitIns(ndarrays_to_parameters(parameters), config))
        if result.status.code != Code.OK:
            raise RuntimeError(f"{type(self._client).__name__}.fit() returned {result.status}")
        return parameters_to_ndarrays(result.parameters), result.num_examples, result.metrics

    def evaluate(self, parameters: NDArrays, config: Config) -> tuple[float, int, Config]:
        result = self._client.evaluate(EvaluateIns(ndarrays_to_parameters(parameters), config))
        return result.loss, result.num_examples if result.status.code == Code.OK else 0, result.metrics


def as_numpy_client(client: object) -> NumPyClient:
    if isinstance(client, NumPyClient):
        return client
    if isinstance(client, _NumPyAsClient):
        return client.numpy_client
    if isinstance(client, Client):
        return _ClientAsNumPy(client)
    raise TypeError(f"client_fn returned {type(client).__name__}; return a NumPyClient's to_client()")
