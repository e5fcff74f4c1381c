"""Where older apps import everything from."""

from flwr._array import Array
from flwr._array import bytes_to_ndarray as bytes_to_ndarray
from flwr._array import ndarray_to_bytes as ndarray_to_bytes
from flwr._legacy_types import ndarrays_to_parameters as ndarrays_to_parameters
from flwr._legacy_types import parameters_to_ndarrays as parameters_to_ndarrays
from flwr._message import MessageTypeLegacy as MessageTypeLegacy
from flwr._records import ArrayRecord, ConfigRecord, MetricRecord, RecordDict
from flwr.app import *  # noqa: F403
from flwr.common.logger import log as log
from flwr.common.typing import *  # noqa: F403

ConfigsRecord = ConfigRecord
MetricsRecord = MetricRecord
ParametersRecord = ArrayRecord
RecordSet = RecordDict
array_from_numpy = Array.from_numpy_ndarray
