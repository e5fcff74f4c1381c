from flwr._legacy_types import (
    Code,
    Config,
    EvaluateIns,
    EvaluateRes,
    FitIns,
    FitRes,
    GetParametersIns,
    GetParametersRes,
    NDArray,
    NDArrays,
    Parameters,
    Scalar,
    Status,
)
from flwr.app import UserConfig

Metrics = Properties = Config

__all__ = [
    "Code",
    "Config",
    "EvaluateIns",
    "EvaluateRes",
    "FitIns",
    "FitRes",
    "GetParametersIns",
    "GetParametersRes",
    "Metrics",
    "NDArray",
    "NDArrays",
    "Parameters",
    "Properties",
    "Scalar",
    "Status",
    "UserConfig",
]
