"""What the Client API remembers between calls."""

from __future__ import annotations

from covey.connection import Connection, Request
from nvflare import _exchange
from nvflare._uncovered import Covered, not_covered
from nvflare.apis.fl_constant import FLMetaKey
from nvflare.app_common.abstract.fl_model import FLModel, ParamsType


class Session(Covered):
    def __init__(self) -> None:
        self._connection = Connection()
        self.welcome = self._connection.welcome
        self.request: Request | None = None  # the latest, which may have been answered
        self.shut_down = False
        self._format: str = self.welcome["format"]
        self._received: FLModel | None = None

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.shut_down = True

    def system_info(self) -> dict[str, str]:
        return {FLMetaKey.SITE_NAME: self.welcome["client"], FLMetaKey.JOB_ID: self.welcome["job"]}

    def open_task(self) -> Request | None:
        """The task that awaits an answer, waiting for one if need be. None once the run is over."""
        if self.shut_down:
            return None
        if self.request is None or self.request.replied:
            request = self._connection.next_task()
            if request is None:
                if not self._connection.final:
                    raise SystemExit(0)  # What follows the script's loop is meant for the end of the run.
                return None
            self.request = request
        return self.request

    def receive(self) -> FLModel | None:
        request = self.open_task()
        if request is not None and self._received is None:
            if self._format == "auto":
                self._format = _exchange.guess_format(request)
            self._received = FLModel(
                params=_exchange.read_params(request, self._format),
                current_round=_exchange.current_round(request),
                total_rounds=self.welcome["rounds"],
                meta=self.system_info(),
            )
        return self._received

    def send(self, model: FLModel, clear_cache: bool) -> None:
        if self.request is None or self._received is None:
            raise RuntimeError("flare.send() has no task to answer; call flare.receive() before each send")
        if model.optimizer_params is not None:
            raise NotImplementedError(not_covered("FLModel.optimizer_params"))
        if self.request.kind == "evaluate":
            _exchange.send_evaluation(self.request, model.metrics, model.meta)
        else:
            _exchange.send_update(
                self.request,
                self._format,
                model.params,
                difference=model.params_type == ParamsType.DIFF,
                metrics=model.metrics,
                meta=model.meta,
            )
        if clear_cache:
            model.params = self._received.params = None
        self._received = None
