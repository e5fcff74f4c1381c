"""Notes the files and variables that a function uses, so that a change to them ends its cached result."""

from __future__ import annotations

import ast
import contextlib
import os
import site
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/")


def _callers(count: int) -> Iterator[str]:
    frame: FrameType | None = sys._getframe(2)
    for _ in range(count):
        if frame is not None:
            yield frame.f_code.co_filename
            frame = frame.f_back


class Dependencies:
    """Python audits what it opens itself. HDF5, Arrow and the like first pass a path to os.fspath."""

    def __init__(self, file: str, out: Path) -> None:
        own = os.path.dirname(os.path.dirname(__file__))
        folders = [
            os.path.dirname(os.__file__),
            *site.getsitepackages(),
            site.getusersitepackages(),
            own,
            str(out),
        ]
        self._installed = tuple(os.path.join(folder, "") for folder in folders)
        self._file, self._folder = file, os.path.dirname(file)
        self._files = {file}
        self._folders: set[str] = set()
        self._written: set[str] = set()
        self._variables: set[str] = set()
        self._is_on = False

    def __enter__(self) -> Dependencies:
        os.chdir(self._folder)
        # For libraries such as OpenCV, which tell Python nothing.
        with contextlib.suppress(SyntaxError, ValueError):
            nodes = ast.walk(ast.parse(Path(self._file).read_bytes()))
            texts = [
                node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
            ]
            self._files.update(os.path.abspath(text) for text in texts if "\0" not in text)
        fspath, look_up = os.fspath, type(os.environ).__getitem__

        def noting_path(path: Any) -> Any:
            text = fspath(path)
            self._note(self._files, text)
            return text

        def noting_variable(environment: Any, name: str) -> str:
            if environment is os.environ and any(map(self._is_users, _callers(3))):
                self._variables.add(name)
            return look_up(environment, name)

        os.fspath = noting_path
        type(os.environ).__getitem__ = noting_variable  # type: ignore[method-assign]
        sys.addaudithook(self._audit)
        self._is_on = True
        return self

    def __exit__(self, *_: object) -> None:
        self._is_on = False

    def found(self) -> dict[str, list[str]]:
        modules = [
            vars(module).get("__file__")
            for module in list(sys.modules.values())
            if hasattr(module, "__dict__")
        ]
        files = {
            path for path in self._files | set(modules) if isinstance(path, str) and os.path.isfile(path)
        }
        for folder in self._unexplored(files):
            for inner, _, names in os.walk(folder):
                files.update([inner, *(os.path.join(inner, name) for name in names)])
        # Those that it wrote, such as locks and downloads, may be written again by another function.
        kept = {path for path in files - self._written if not path.endswith(".lock")} | self._folders
        return {
            "files": sorted(filter(self._may_be_data, kept)),
            "variables": sorted(self._variables),
        }

    def _unexplored(self, files: set[str]) -> Iterator[str]:
        """Folders that were named, in which Python saw no file. A library has then read them by itself."""
        usual = [
            self._file,
            *(os.path.join(folder, "-") for folder in (os.getcwd(), Path.home(), tempfile.gettempdir())),
        ]
        parents = {str(parent) for file in (*files, *usual) for parent in Path(file).parents}
        for path in self._files - parents:
            is_hidden = "/." in path[len(os.path.commonpath([path, self._folder])) :]
            if os.path.isdir(path) and not is_hidden and self._may_be_data(path):
                yield path

    def _may_be_data(self, path: str) -> bool:
        # People keep data sets in /dev/shm, for speed.
        return path.startswith("/dev/shm/") or not os.path.join(path, "").startswith(
            self._installed + _SYSTEM
        )

    def _is_users(self, file: str) -> bool:
        return not file.startswith((*self._installed, "<"))

    def _note(self, paths: set[str], path: object) -> None:
        if self._is_on and isinstance(path, (str, bytes, os.PathLike)):
            # The calls below come back here.
            self._is_on = False
            try:
                paths.add(os.path.abspath(os.path.expanduser(os.fsdecode(path))))
            except (ValueError, OSError):
                pass
            finally:
                self._is_on = True

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._note(self._written if arguments[2] & os.O_TRUNC else self._files, arguments[0])
        elif event == "sqlite3.connect":
            self._note(self._files, arguments[0])
        elif event in ("os.listdir", "os.scandir") and not any("importlib" in file for file in _callers(4)):
            self._note(self._folders, arguments[0] or ".")
