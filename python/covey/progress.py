"""Shows what the command prints as it runs: in a notebook, with a bar in place of its lines of progress."""

from __future__ import annotations

import html
import importlib
import re
import sys
from typing import Any

_PROGRESS = re.compile(r"(?:^|: )round (\d+)/(\d+) \| ")


def is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Progress:
    def __init__(self) -> None:
        self._bar: Any = None

    def show(self, line: str) -> None:
        rounds = _PROGRESS.search(line) if is_in_notebook() else None
        if rounds is None:
            # A notebook shows only what goes through its own sys.stderr.
            sys.stderr.write(line)
            return
        display = importlib.import_module("IPython.display")
        bar = display.HTML(f'<progress value="{rounds[1]}" max="{rounds[2]}"></progress> {html.escape(line)}')
        if self._bar is None:
            self._bar = display.display(bar, display_id=True)
        else:
            self._bar.update(bar)
