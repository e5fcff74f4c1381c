"""An Executor that sets itself up at the run's start, and keeps momentum in memory."""

from nvflare.apis.dxo import DXO, DataKind, MetaKey, from_shareable
from nvflare.apis.event_type import EventType
from nvflare.apis.executor import Executor
from nvflare.apis.fl_constant import ReturnCode
from nvflare.apis.shareable import make_reply
from nvflare.app_common.app_constant import AppConstants
from regression import train


class Trainer(Executor):
    def __init__(self, first_lr):
        super().__init__()
        self.first_lr = first_lr

    def handle_event(self, event_type, fl_ctx):
        if event_type == EventType.START_RUN:
            self.site = int(fl_ctx.get_identity_name().removeprefix("site-"))
            self.step = 0

    def execute(self, task_name, shareable, fl_ctx, abort_signal):
        if task_name != AppConstants.TASK_TRAIN or abort_signal.triggered:
            return make_reply(ReturnCode.TASK_UNKNOWN)
        start = from_shareable(shareable).data
        lr = self.first_lr / (1 + shareable.get_header(AppConstants.CURRENT_ROUND))
        weight, bias, count, loss = train(start["weight"], start["bias"], self.site, lr)
        self.log_info(fl_ctx, f"loss {loss}")
        self.step = weight - start["weight"] + 0.5 * self.step
        dxo = DXO(DataKind.WEIGHT_DIFF, {"weight": self.step, "bias": bias - start["bias"]})
        dxo.set_meta_prop(MetaKey.NUM_STEPS_CURRENT_ROUND, count)
        return dxo.to_shareable()
