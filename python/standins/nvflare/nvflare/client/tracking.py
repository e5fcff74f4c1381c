"""The experiment trackers' writers. All of them write through flare.log()."""

from __future__ import annotations

from nvflare._uncovered import Covered
from nvflare.apis.analytix import AnalyticsDataType
from nvflare.client.api import log


class _Writer(Covered):
    def __init__(self, ctx: object = None) -> None:
        pass


class SummaryWriter(_Writer):
    def add_scalar(self, tag: str, scalar: object, global_step: int | None = None, **_: object) -> None:
        log(tag, scalar, AnalyticsDataType.SCALAR, global_step=global_step)

    def add_scalars(self, tag: str, scalars: object, global_step: int | None = None, **_: object) -> None:
        log(tag, scalars, AnalyticsDataType.SCALARS, global_step=global_step)

    def flush(self) -> None:
        pass


class WandBWriter(_Writer):
    def log(self, metrics: object, step: int | None = None) -> None:
        log("metrics", metrics, AnalyticsDataType.METRICS, global_step=step)


class MLflowWriter(_Writer):
    def log_metric(self, key: str, value: object, step: int | None = None) -> None:
        log(key, value, AnalyticsDataType.METRIC, global_step=step)

    def log_metrics(self, metrics: object, step: int | None = None) -> None:
        log("metrics", metrics, AnalyticsDataType.METRICS, global_step=step)

    def log_param(self, key: str, value: object) -> None:
        log(key, value, AnalyticsDataType.PARAMETER)

    def log_params(self, values: object) -> None:
        log("params", values, AnalyticsDataType.PARAMETERS)

    def log_text(self, text: str, artifact_file_path: str) -> None:
        log("text", text, AnalyticsDataType.TEXT, path=artifact_file_path)

    def set_tag(self, key: str, tag: object) -> None:
        log(key, tag, AnalyticsDataType.TAG)

    def set_tags(self, tags: object) -> None:
        log("tags", tags, AnalyticsDataType.TAGS)
