"""Finds the strategies that an app's source uses. It is only read, since a server's code may do anything."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

_SERVER_APP = re.compile(r"""^\s*serverapp\s*=\s*["']([\w.]+):""", re.MULTILINE)
_FLOWERS_OWN = re.compile(r"flwr\.server(app)?\.(.+\.)?strategy\.(.+\.)?(?P<name>[A-Z]\w*)")


class Use(NamedTuple):
    place: str  # FILE:LINE
    name: str
    base: str  # Flower's class: the same, or the one that it derives from
    overrides: frozenset[str]
    arguments: dict[str, Any]  # those that are written out, or are entries of the run config


class _Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.nodes = list(ast.walk(ast.parse(path.read_bytes())))
        except (SyntaxError, ValueError):
            self.nodes = []
        self.imports = dict(self._imports())

    def _imports(self) -> Iterator[tuple[str, str]]:
        """Each name, and what it stands for. A relative import starts with dots."""
        for node in self.nodes:
            if isinstance(node, ast.Import):
                yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = "." * node.level + (f"{node.module}." if node.module else "")
                yield from ((alias.asname or alias.name, module + alias.name) for alias in node.names)

    def full_name(self, node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self.full_name(node.value)}.{node.attr}"
        return self.imports.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def imported_files(self) -> Iterator[Path]:
        for name in self.imports.values():
            dots = len(name) - len(name.lstrip("."))
            folder = self.path.parent.joinpath(*[".."] * (dots - 1)) if dots else Path()
            for module in (name[dots:], name[dots:].rpartition(".")[0]):
                yield from _files_of(module, folder)

    def values(self) -> Iterator[ast.expr]:
        """Its names and attributes, other than those of base classes and annotations."""
        passed_over: set[ast.AST] = set()
        for node in self.nodes:
            parts = [getattr(node, "annotation", None), getattr(node, "returns", None)]
            for part in filter(None, [*parts, *getattr(node, "bases", ())]):
                passed_over.update(ast.walk(part))
            if isinstance(node, ast.Attribute):
                passed_over.add(node.value)
            if isinstance(node, (ast.Name, ast.Attribute)) and node not in passed_over:
                yield node


def _files_of(module: str, folder: Path) -> list[Path]:
    stem = folder.joinpath(*module.split("."))
    return [path.resolve() for path in (Path(f"{stem}.py"), stem / "__init__.py") if path.is_file()]


def server_modules(client_module: str) -> list[str]:
    pyproject = Path("pyproject.toml")
    server = _SERVER_APP.search(pyproject.read_text(encoding="utf-8")) if pyproject.exists() else None
    package = client_module.rpartition(".")[0]
    names = [server[1]] if server else [f"{package}.{name}".lstrip(".") for name in ("server_app", "server")]
    return [name for name in names if _files_of(name, Path())]


def _read_sources(client_module: str) -> list[_Source]:
    """The client's and the server's files, and those in the working folder that they import."""
    waiting = [
        path
        for module in (client_module, *server_modules(client_module))
        for path in _files_of(module, Path())
    ]
    sources: dict[Path, _Source] = {}
    while waiting:
        path = waiting.pop(0)
        if path not in sources:
            sources[path] = _Source(path)
            waiting += sources[path].imported_files()
    return list(sources.values())


def _flowers_name(full_name: str) -> str | None:
    match = _FLOWERS_OWN.fullmatch(full_name)
    return match["name"] if match and match["name"] != "Result" else None


def _subclasses(sources: list[_Source]) -> dict[str, tuple[str, frozenset[str]]]:
    """The app's own strategies by name, each with Flower's class and all the methods that it overrides."""
    classes = [(file, node) for file in sources for node in file.nodes if isinstance(node, ast.ClassDef)]
    found: dict[str, tuple[str, frozenset[str]]] = {}
    known = -1
    while known < len(found):
        known = len(found)
        for source, node in classes:
            methods = frozenset(getattr(member, "name", "") for member in node.body)
            for base in map(source.full_name, node.bases):
                own = _flowers_name(base)
                parent = (own, frozenset()) if own else found.get(base.rpartition(".")[2])
                if parent:
                    found.setdefault(node.name, (parent[0], parent[1] | methods))
    return found


def _arguments(call: ast.Call | None, run_config: dict[str, Any]) -> dict[str, Any]:
    """One that cannot be told from the source is None."""
    arguments = {}
    for keyword in call.keywords if call else ():
        constants = [node.value for node in ast.walk(keyword.value) if isinstance(node, ast.Constant)]
        value: object = None
        if isinstance(keyword.value, ast.Constant):
            value = keyword.value.value
        elif isinstance(keyword.value, ast.Subscript) and len(constants) == 1:
            value = run_config.get(str(constants[0]))
        arguments[keyword.arg or "**"] = value
    return arguments


def find_strategies(client_module: str, run_config: dict[str, Any]) -> Iterator[Use]:
    sources = _read_sources(client_module)
    subclasses = _subclasses(sources)
    for source in sources:
        calls = {node.func: node for node in source.nodes if isinstance(node, ast.Call)}
        for node in source.values():
            full_name = source.full_name(node)
            name, own = full_name.rpartition(".")[2], _flowers_name(full_name)
            if own or name in subclasses:
                base, overrides = (own, frozenset()) if own else subclasses[name]
                arguments = _arguments(calls.get(node), run_config)
                yield Use(f"{source.path.name}:{node.lineno}", name, base, overrides, arguments)
