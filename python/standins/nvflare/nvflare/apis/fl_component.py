from __future__ import annotations

import logging
from collections.abc import Iterable
from functools import cached_property
from typing import Callable

from nvflare._uncovered import Covered
from nvflare.apis.fl_context import FLContext

_Handler = Callable[[str, FLContext], object]


class FLComponent(Covered):
    # Properties, so that a subclass that skips super().__init__() has them too.
    @cached_property
    def logger(self) -> logging.Logger:
        return logging.getLogger(type(self).__name__)

    @cached_property
    def _event_handlers(self) -> dict[str, list[_Handler]]:
        return {}

    def handle_event(self, event_type: str, fl_ctx: FLContext) -> None:
        pass

    def register_event_handler(self, event_types: str | Iterable[str], handler: _Handler) -> None:
        for event_type in [event_types] if isinstance(event_types, str) else event_types:
            self._event_handlers.setdefault(event_type, []).append(handler)

    def fire_event(self, event_type: str, fl_ctx: FLContext) -> None:
        """Under Covey a worker has no other component to tell."""
        for handler in self._event_handlers.get(event_type, [self.handle_event]):
            handler(event_type, fl_ctx)

    def system_panic(self, reason: str, fl_ctx: FLContext) -> None:
        raise SystemExit(f"{type(self).__name__} called system_panic: {reason}")

    def log_debug(self, fl_ctx: FLContext, msg: str, fire_event: bool = False) -> None:
        self.logger.debug(msg)

    def log_info(self, fl_ctx: FLContext, msg: str, fire_event: bool = False) -> None:
        self.logger.info(msg)

    def log_warning(self, fl_ctx: FLContext, msg: str, fire_event: bool = False) -> None:
        self.logger.warning(msg)

    def log_error(self, fl_ctx: FLContext, msg: str, fire_event: bool = False) -> None:
        self.logger.error(msg)

    def log_critical(self, fl_ctx: FLContext, msg: str, fire_event: bool = False) -> None:
        self.logger.critical(msg)

    def log_exception(self, fl_ctx: FLContext, msg: str, fire_event: bool = False) -> None:
        self.logger.exception(msg)
