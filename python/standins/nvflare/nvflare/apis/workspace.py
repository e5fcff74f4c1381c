from __future__ import annotations

import os

from nvflare._uncovered import Covered


class Workspace(Covered):
    """Every folder that a client writes to is its state folder."""

    def __init__(self, root_dir: str) -> None:
        self._root_dir = root_dir

    def get_root_dir(self, job_id: str | None = None) -> str:
        return self._root_dir

    get_run_dir = get_app_dir = get_result_root = get_log_root = get_root_dir

    def get_app_custom_dir(self, job_id: str) -> str:
        return os.getcwd()
