from __future__ import annotations

import importlib
import re
from typing import Any

from nvflare._uncovered import Covered
from nvflare.app_common.abstract.model import ModelLearnable, ModelLearnableKey, make_model_learnable


class PTModelPersistenceFormatManager(Covered):
    """What PyTorch Executors save their local model with: a state dict under `model`, beside its settings."""

    def __init__(self, data: dict[str, Any], default_train_conf: object = None) -> None:
        self._saved: dict[str, Any] = dict(data) if "model" in data else {"model": data}
        if default_train_conf:
            self._saved.setdefault("train_conf", default_train_conf)

    def update(self, ml: ModelLearnable) -> None:
        self._saved["model"] = {**self._saved["model"], **ml[ModelLearnableKey.WEIGHTS]}
        self._saved.pop("meta_props", None)
        if ml[ModelLearnableKey.META]:
            self._saved["meta_props"] = ml[ModelLearnableKey.META]

    def to_persistence_dict(self) -> dict[str, Any]:
        as_tensor = importlib.import_module("torch").as_tensor
        return {
            **self._saved,
            "model": {name: as_tensor(value) for name, value in self._saved["model"].items()},
        }

    def to_model_learnable(self, exclude_vars: re.Pattern[str] | None) -> ModelLearnable:
        weights = {
            name: tensor.cpu().numpy()
            for name, tensor in self.to_persistence_dict()["model"].items()
            if not (exclude_vars and exclude_vars.search(name))
        }
        return make_model_learnable(weights, self._saved.get("meta_props"))
