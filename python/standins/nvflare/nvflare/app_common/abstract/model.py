from __future__ import annotations

from typing import Any, Dict

from nvflare._uncovered import Covered
from nvflare.apis.dxo import DXO, DataKind


class ModelLearnableKey(Covered):
    WEIGHTS = "weights"
    META = "meta"


class ModelLearnable(Dict[str, Any], Covered):
    pass


def make_model_learnable(weights: object, meta_props: object) -> ModelLearnable:
    return ModelLearnable({ModelLearnableKey.WEIGHTS: weights, ModelLearnableKey.META: meta_props})


def model_learnable_to_dxo(ml: ModelLearnable) -> DXO:
    return DXO(DataKind.WEIGHTS, ml[ModelLearnableKey.WEIGHTS], ml[ModelLearnableKey.META])
