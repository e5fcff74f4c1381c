"""Makes whatever a stand-in lacks fail by name. All the stand-ins use this file."""

from __future__ import annotations

import sys
from abc import ABCMeta
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

_PACKAGE = __name__.partition(".")[0]


def not_covered(name: str) -> str:
    return (
        f"{name} is not covered by Covey's stand-in for {_PACKAGE}; "
        "remove its use, or move the script to covey.tasks() (see docs/moving.md)"
    )


def _refuse(owner: str, name: str) -> NoReturn:
    raise AttributeError(not_covered(f"{owner}.{name}"))


def _refuse_member(owner: type, name: str) -> NoReturn:
    if owner.__module__.partition(".")[0] == _PACKAGE:
        _refuse(owner.__name__, name)
    # In a script's own subclass it is as likely to be a slip of the script's.
    raise AttributeError(
        f"{owner.__name__} has no attribute '{name}', nor inherits one from Covey's stand-in for {_PACKAGE}"
    )


class _CoveredClass(ABCMeta):
    """An ABCMeta, since scripts mix these classes with ABC."""

    if not TYPE_CHECKING:

        def __getattr__(cls, name: str) -> NoReturn:
            _refuse_member(cls, name)


class Covered(metaclass=_CoveredClass):
    """A class of which the stand-in has only a part."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            # A script's class may also derive from one that needs its own, as torch.nn.Module does.
            if hasattr(super(), "__getattr__"):
                return super().__getattr__(name)
            _refuse_member(type(self), name)


class _Module(ModuleType):
    def __getattr__(self, name: str) -> NoReturn:
        _refuse(self.__name__, name)


class _Loader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        # Private modules are left as they are, since `python -m` cannot run one that passes for a package.
        if not name.startswith(f"{_PACKAGE}.") or "._" in name:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(not_covered(name))
        spec.loader = _Loader(name, spec.origin)
        # `from module import name` hides an AttributeError's message, but asks this finder of a package.
        spec.submodule_search_locations = spec.submodule_search_locations or []
        return spec


def guard_package() -> Callable[[str], NoReturn]:
    """Guards every submodule that is imported from now on. Returns the package's own __getattr__."""
    sys.meta_path.insert(0, _Finder())
    return lambda name: _refuse(_PACKAGE, name)
