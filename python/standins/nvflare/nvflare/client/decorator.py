"""@flare.train and @flare.evaluate, which hand the received model to a function as its first argument."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable

from nvflare.app_common.abstract.fl_model import FLModel
from nvflare.client.api import is_train, receive, send

_Function = Callable[..., Any]

# An evaluation made during a training task is sent with that task's update.
_waiting_metrics: dict[str, Any] = {}


def _send_update(model: FLModel) -> None:
    if _waiting_metrics and isinstance(model, FLModel):
        model.metrics = dict(_waiting_metrics)
        _waiting_metrics.clear()
    send(model)


def _send_metrics(result: object) -> None:
    metrics = result if isinstance(result, dict) else {"metric": result}
    if is_train():
        _waiting_metrics.update(metrics)
    else:
        send(FLModel(metrics=metrics))


def _decorate(deliver: Callable[[Any], None], function: _Function | None = None) -> _Function:
    if function is None:
        return functools.partial(_decorate, deliver)
    model_parameter = next(iter(inspect.signature(function).parameters))

    @functools.wraps(function)
    def with_model(_replaced: object = None, /, *arguments: object, **keywords: object) -> Any:
        keywords.pop(model_parameter, None)
        result = function(receive(), *arguments, **keywords)
        if result is None:
            raise TypeError(f"{function.__name__}() returned None; return what is to be sent")
        deliver(result)
        return result

    return with_model


train = functools.partial(_decorate, _send_update)
evaluate = functools.partial(_decorate, _send_metrics)
