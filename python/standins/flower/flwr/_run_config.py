"""An app's run config: the table in its pyproject.toml, with nested keys joined by dots."""

from __future__ import annotations

import ast
import importlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_TABLE = "tool.flwr.app.config"
_HEADER = re.compile(r"\[+(?P<table>[^\]]+)\]+\s*(#.*)?")
_ENTRY = re.compile(r"""(?P<key>[^=]+)=\s*(?P<value>"(?:[^"\\]|\\.)*"|'[^']*'|[\w.+-]+)\s*(#.*)?""")


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in config.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def read_run_config(pyproject: Path) -> dict[str, Any]:
    if not pyproject.exists():
        return {}
    text = pyproject.read_text(encoding="utf-8")
    try:
        table = importlib.import_module("tomllib").loads(text)
    except ImportError:
        return _read_without_tomllib(pyproject, text)
    for key in _TABLE.split("."):
        table = table.get(key, {})
    return flatten(table)


def _dotted(key: str) -> str:
    return ".".join(part.strip().strip("\"'") for part in key.split("."))


def _read_without_tomllib(pyproject: Path, text: str) -> dict[str, Any]:
    """Before Python 3.11. Flower allows only scalars in the table, so an entry is one line."""
    config = {}
    table = ""
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if header := _HEADER.fullmatch(line):
            table = _dotted(header["table"]) + "."
        elif table.startswith(_TABLE + ".") and line and not line.startswith("#"):
            entry = _ENTRY.fullmatch(line)
            value = _scalar(entry["value"]) if entry else None
            if entry is None or value is None:
                raise SystemExit(
                    f"{pyproject}:{number}: expected `key = scalar`, found `{line}`; "
                    "write one such entry a line, or use Python 3.11 or later"
                )
            config[table[len(_TABLE) + 1 :] + _dotted(entry["key"])] = value
    return config


def _scalar(text: str) -> object:
    if text in ("true", "false"):
        return text == "true"
    if text.startswith("'"):
        return text[1:-1]
    try:
        return float(text) if text.lstrip("+-") in ("inf", "nan") else ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return None
