"""Runs an NVFlare job script only as far as the model that it gives its recipe, with no NVFlare."""

from __future__ import annotations

import importlib
import os
import runpy
import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from covey.user_code import UnusableFunction

_HINT = "set `init` to a .safetensors or .npz file, or to FILE.py:FUNCTION"


class _Found(BaseException):
    """Not an Exception, which the script might catch."""


class _Anything(ModuleType):
    """Stands for any module, class, function or constant of NVFlare's."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Anything(name)

    def __mro_entries__(self, _: object) -> tuple[type]:
        return (object,)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords.get("initial_ckpt") or keywords.get("source_ckpt_file_full_name"):
            raise UnusableFunction("it starts from a checkpoint, which Covey does not load", _HINT)
        given = [keywords.get("model"), keywords.get("initial_model")]
        # As in job.to_server(Net()) and PTModel(Net()).
        given += [
            each
            for each in arguments
            if not isinstance(each, _Anything) and (hasattr(each, "state_dict") or hasattr(each, "layers"))
        ]
        for model in given:
            if model is not None:
                raise _Found(model)
        return _Anything(self.__name__)


class _Importer(Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] == "nvflare" else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Anything(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def _as_persisted(model: Any) -> Any:
    """What NVFlare's persistors make of it."""
    if isinstance(model, dict) and (path := model.get("class_path") or model.get("path")):
        module, _, name = path.rpartition(".")
        model = getattr(importlib.import_module(module), name)(**model.get("args", {}))
    if isinstance(model, list) or hasattr(model, "__array__"):
        return {"numpy_key": importlib.import_module("numpy").array(model, "float32")}
    if hasattr(model, "_input_shape") and not model.built:
        model.build(input_shape=model._input_shape)
    return model


def model_of(script: str) -> Any:
    sys.meta_path.insert(0, _Importer())
    sys.path.insert(0, os.path.dirname(script))
    sys.argv = [script]
    try:
        runpy.run_path(script, run_name="__main__")
    except _Found as found:
        return _as_persisted(found.args[0])
    raise UnusableFunction("it gives no model to a recipe or a job", _HINT)
