"""Serves Covey's tasks with the Executor class that trainer.app names."""

from __future__ import annotations

import logging
import sys
from typing import Any

from covey.connection import Connection, Request
from nvflare import _exchange
from nvflare._app import load_app
from nvflare.apis.dxo import DXO, DataKind, MetaKey, from_shareable
from nvflare.apis.event_type import EventType
from nvflare.apis.executor import Executor
from nvflare.apis.fl_constant import FLContextKey, ReservedKey, ReturnCode
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal
from nvflare.apis.workspace import Workspace
from nvflare.app_common.app_constant import AppConstants, ValidateType


def _make_executor(welcome: dict[str, Any]) -> Executor:
    executor_class = load_app(welcome["app"])
    if not (isinstance(executor_class, type) and issubclass(executor_class, Executor)):
        raise SystemExit(
            f"trainer.app: expected a subclass of Executor, found {executor_class!r}; "
            "for a Client API script, remove `app` and name the script in trainer.command"
        )
    return executor_class(**welcome["config"])


def _make_context(welcome: dict[str, Any]) -> FLContext:
    context = FLContext()
    props = {
        ReservedKey.IDENTITY_NAME: welcome["client"],
        FLContextKey.CLIENT_NAME: welcome["client"],
        FLContextKey.CURRENT_RUN: welcome["job"],
        FLContextKey.CURRENT_JOB_ID: welcome["job"],
        FLContextKey.APP_ROOT: welcome["state_dir"],
        FLContextKey.WORKSPACE_ROOT: welcome["state_dir"],
        FLContextKey.WORKSPACE_OBJECT: Workspace(welcome["state_dir"]),
        FLContextKey.RUN_ABORT_SIGNAL: Signal(),
    }
    for key, value in props.items():
        context.set_prop(key, value)
    return context


def _make_task_data(request: Request, welcome: dict[str, Any]) -> Shareable:
    shareable = DXO(DataKind.WEIGHTS, _exchange.read_params(request, welcome["format"])).to_shareable()
    shareable.set_header(AppConstants.CURRENT_ROUND, _exchange.current_round(request))
    shareable.set_header(AppConstants.NUM_ROUNDS, welcome["rounds"])
    shareable.add_cookie(AppConstants.CONTRIBUTION_ROUND, _exchange.current_round(request))
    if request.kind == "evaluate":
        shareable.set_header(AppConstants.MODEL_OWNER, "server")
        shareable.set_header(AppConstants.VALIDATE_TYPE, ValidateType.MODEL_VALIDATE)
    return shareable


def _unpack(request: Request, result: object, *kinds: DataKind) -> DXO:
    if not isinstance(result, Shareable):
        raise SystemExit(f"execute() returned {type(result).__name__} for {request}; expected a Shareable")
    code = result.get_return_code()
    if code == ReturnCode.TASK_UNKNOWN:
        step = f"handle the task '{_exchange.task_name(request)}'"
        step += ", or remove `evaluate` from the job" if request.kind == "evaluate" else ""
        raise SystemExit(f"execute() returned {code} for {request}; {step}")
    if code != ReturnCode.OK:
        raise SystemExit(f"execute() returned {code} for {request}")
    dxo = from_shareable(result)
    if dxo.data_kind not in kinds:
        expected = " or ".join(kind.value for kind in kinds)
        raise SystemExit(f"execute() returned a DXO of {dxo.data_kind} for {request}; expected {expected}")
    return dxo


def _answer(request: Request, result: object, params_format: str) -> None:
    if request.kind == "evaluate":
        dxo = _unpack(request, result, DataKind.METRICS)
        _exchange.send_evaluation(request, dxo.data, dxo.meta)
        return
    dxo = _unpack(request, result, DataKind.WEIGHTS, DataKind.WEIGHT_DIFF)
    metrics = dxo.get_meta_prop(MetaKey.INITIAL_METRICS)
    if metrics is not None and not isinstance(metrics, dict):
        metrics = {MetaKey.INITIAL_METRICS: metrics}
    difference = dxo.data_kind == DataKind.WEIGHT_DIFF
    _exchange.send_update(
        request, params_format, dxo.data, difference=difference, metrics=metrics, meta=dxo.meta
    )


def _serve(request: Request, executor: Executor, run_context: FLContext, welcome: dict[str, Any]) -> None:
    name, task_data = _exchange.task_name(request), _make_task_data(request, welcome)
    context = run_context.for_task()
    context.set_prop(FLContextKey.TASK_NAME, name, sticky=False)
    context.set_prop(FLContextKey.TASK_DATA, task_data, sticky=False)
    executor.fire_event(EventType.BEFORE_TASK_EXECUTION, context)
    result = executor.execute(name, task_data, context, Signal())
    context.set_prop(FLContextKey.TASK_RESULT, result, sticky=False)
    executor.fire_event(EventType.AFTER_TASK_EXECUTION, context)
    _answer(request, result, welcome["format"])


def main() -> None:
    logging.basicConfig(stream=sys.stderr, level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
    connection = Connection()
    executor, context = _make_executor(connection.welcome), _make_context(connection.welcome)
    for event in (EventType.ABOUT_TO_START_RUN, EventType.START_RUN, EventType.SWAP_IN):
        executor.fire_event(event, context)
    while request := connection.next_task():
        _serve(request, executor, context, connection.welcome)
    ending = (EventType.ABOUT_TO_END_RUN, EventType.END_RUN) if connection.final else ()
    for event in (*ending, EventType.SWAP_OUT):
        executor.fire_event(event, context)


if __name__ == "__main__":
    main()
