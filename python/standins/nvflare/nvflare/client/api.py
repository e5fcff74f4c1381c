from __future__ import annotations

import json
import os
from typing import Any

from nvflare import _exchange
from nvflare._uncovered import not_covered
from nvflare.apis.analytix import AnalyticsDataType
from nvflare.app_common.abstract.fl_model import FLModel
from nvflare.app_common.app_constant import AppConstants
from nvflare.client._session import Session

_session: Session | None = None


def init(rank: str | int | None = None, config_file: str | None = None) -> Session:
    global _session
    if str(os.environ.get("RANK", 0) if rank is None else rank) != "0":
        raise NotImplementedError(not_covered("flare.init() in a rank other than 0"))
    if config_file is not None:
        raise NotImplementedError(not_covered("flare.init(config_file=...)"))
    if _session is None:
        _session = Session()
    return _session


def get_context(ctx: Session | None = None) -> Session:
    if _session is None:
        raise RuntimeError("the Client API has not started; call flare.init() first")
    return _session


def is_running(ctx: Session | None = None) -> bool:
    return get_context().open_task() is not None


def receive(timeout: float | None = None, ctx: Session | None = None) -> FLModel | None:
    """Outlasts any timeout, since a client may queue for long. So None always means the run is over."""
    return get_context().receive()


def send(model: FLModel, clear_cache: bool = True, ctx: Session | None = None) -> None:
    if not isinstance(model, FLModel):
        raise TypeError(f"flare.send() takes an FLModel, but was given {type(model).__name__}")
    get_context().send(model, clear_cache)


def clear(ctx: Session | None = None) -> None:
    """Nothing is kept of a task that has been answered."""


def shutdown(ctx: Session | None = None) -> None:
    get_context().shut_down = True


def system_info(ctx: Session | None = None) -> dict[str, str]:
    return get_context().system_info()


def get_config(ctx: Session | None = None) -> dict[str, Any]:
    return {**system_info(), **get_context().welcome["config"]}


def get_job_id(ctx: Session | None = None) -> str:
    return str(get_context().welcome["job"])


def get_site_name(ctx: Session | None = None) -> str:
    return str(get_context().welcome["client"])


def get_task_name(ctx: Session | None = None) -> str:
    request = get_context().request or get_context().open_task()
    return _exchange.task_name(request) if request else ""


def is_train(ctx: Session | None = None) -> bool:
    return get_task_name() == AppConstants.TASK_TRAIN


def is_evaluate(ctx: Session | None = None) -> bool:
    return get_task_name() == AppConstants.TASK_VALIDATION


def is_submit_model(ctx: Session | None = None) -> bool:
    return False


def log(
    key: str, value: object, data_type: AnalyticsDataType, ctx: Session | None = None, **details: object
) -> None:
    """Appends a line to tracking.jsonl in the client's state folder."""
    entry = {"key": key, "value": value, "type": data_type.value, **details}
    with open(os.path.join(get_context().welcome["state_dir"], "tracking.jsonl"), "a") as file:
        file.write(json.dumps(entry, default=_plain) + "\n")


def _plain(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)
