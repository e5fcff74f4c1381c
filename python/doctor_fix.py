"""Written by `covey doctor --fix`, and removed by `covey doctor --undo`.

Just before a framework is imported, this does what covey-fix.json lists for it: it sets variables, and
loads libraries by their paths, so that the loader gives those files for their names.
"""

from __future__ import annotations

import os
import sys


def change(kind: str, variable: str, value: str) -> None:
    """Of the kind "set", "flag" or "prepend". Only the loader's variables ever lose an entry."""
    separator = " " if kind == "flag" else os.pathsep
    old = "" if kind == "set" else os.environ.get(variable, "")
    flag = value.partition("=")[0] + "=" if kind == "flag" else None
    others = [
        word
        for word in old.split(separator)
        if word and word != value and not (flag and word.startswith(flag))
    ]
    os.environ[variable] = separator.join([value, *others])


class RepairAtImport:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # A library that only asks whether a framework is installed comes by importlib.util.find_spec.
        if name in pending and sys._getframe(2).f_code.co_name != "find_spec":
            pending.remove(name)
            try:
                repair(name)
            except (OSError, ValueError, KeyError) as error:
                print(f"covey-fix: {error}; run `covey doctor`", file=sys.stderr)


def repair(module: str) -> None:
    import ctypes
    import json

    with open(os.path.splitext(__file__)[0] + ".json", encoding="utf-8") as file:
        fix = json.load(file)
    if module not in fix["modules"] or fix["only_for"] not in ("", sys.prefix):
        return
    steps = fix["modules"][module]
    for step in steps["changes"]:
        change(**step)
    for library in steps["libraries"]:
        # An upgrade may have taken it away, and with it the fault.
        if os.path.exists(library):
            ctypes.CDLL(library)


pending = {"tensorflow", "torch", "jax"}
sys.meta_path.insert(0, RepairAtImport())
