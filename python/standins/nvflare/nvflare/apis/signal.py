from __future__ import annotations

from nvflare._uncovered import Covered


class Signal(Covered):
    """Only the script itself triggers one, since Covey aborts a task by stopping its process."""

    def __init__(self) -> None:
        self.reset()

    def trigger(self, value: object) -> None:
        self.triggered = True
        self.value = value

    def reset(self, value: object = None) -> None:
        self.triggered = False
        self.value = value
