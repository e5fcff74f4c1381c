"""Lets a client's file import and build Flower's server side, which only gives Covey the starting arrays."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

_PACKAGES = ("flwr.server", "flwr.serverapp", "flwr.simulation")


def _never_runs(name: str) -> str:
    return (
        f"{name} does not run under Covey, which is the server; "
        'name a ClientApp in trainer.app, and keep this call under `if __name__ == "__main__"`'
    )


class StartingArrays(BaseException):
    """Ends the server's code once it has given them to its strategy. It must not catch this."""


class ServerObject:
    """A strategy, a ServerApp or the like: it can be made, subclassed and given functions, but not used."""

    seeks_arrays = False

    def __init__(self, *_: object, **keywords: Any) -> None:
        self.server_fn = keywords.get("server_fn")
        self.main_function: Any = None
        if ServerObject.seeks_arrays and keywords.get("initial_parameters") is not None:
            raise StartingArrays(keywords["initial_parameters"])
        print(
            f"covey: {type(self).__name__} has no effect, since the job file sets the server", file=sys.stderr
        )

    def main(self) -> Callable[[object], object]:
        def keep(function: object) -> object:
            self.main_function = function
            return function

        return keep

    def lifespan(self) -> Callable[[object], object]:
        return lambda function: function

    def start(self, grid: object = None, initial_arrays: object = None, *_: object, **__: object) -> NoReturn:
        if ServerObject.seeks_arrays:
            raise StartingArrays(initial_arrays)
        raise AttributeError(_never_runs(f"{type(self).__name__}.start"))

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(_never_runs(f"{type(self).__name__}.{name}"))


class ServerModule(ModuleType):
    """A name in lower case may be a module or a function, so this stands for both."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(_never_runs(f"{self.__name__}.{name}"))
        found = (
            type(name, (ServerObject,), {}) if name[0].isupper() else ServerModule(f"{self.__name__}.{name}")
        )
        setattr(self, name, found)
        return found

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(_never_runs(f"{self.__name__}()"))


class _Importer(Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if ".".join(name.split(".")[:2]) not in _PACKAGES:
            return None
        return ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return ServerModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def install() -> None:
    sys.meta_path.insert(0, _Importer())
