"""The arguments and results of Flower's older Client class, and its type aliases."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any, Dict, List, Union

from flwr._array import NUMPY_STYPE, bytes_to_ndarray, ndarray_to_bytes

NDArray = Any
NDArrays = List[NDArray]
Scalar = Union[bool, bytes, float, int, str]
Config = Dict[str, Scalar]


class Code(Enum):
    OK = 0
    GET_PROPERTIES_NOT_IMPLEMENTED = 1
    GET_PARAMETERS_NOT_IMPLEMENTED = 2
    FIT_NOT_IMPLEMENTED = 3
    EVALUATE_NOT_IMPLEMENTED = 4


@dataclass
class Status:
    code: Code
    message: str


@dataclass
class Parameters:
    tensors: list[bytes]
    tensor_type: str


@dataclass
class GetParametersIns:
    config: Config


@dataclass
class GetParametersRes:
    status: Status
    parameters: Parameters


@dataclass
class FitIns:
    parameters: Parameters
    config: Config


@dataclass
class FitRes:
    status: Status
    parameters: Parameters
    num_examples: int
    metrics: Config


@dataclass
class EvaluateIns:
    parameters: Parameters
    config: Config


@dataclass
class EvaluateRes:
    status: Status
    loss: float
    num_examples: int
    metrics: Config


def ndarrays_to_parameters(ndarrays: NDArrays) -> Parameters:
    return Parameters([ndarray_to_bytes(ndarray) for ndarray in ndarrays], NUMPY_STYPE)


def parameters_to_ndarrays(parameters: Parameters) -> NDArrays:
    return [bytes_to_ndarray(tensor) for tensor in parameters.tensors]
