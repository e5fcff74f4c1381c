"""What common libraries need before their models can be exported. None of it changes what they compute."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch


@contextlib.contextmanager
def prepared(model: Any) -> Iterator[None]:
    for module in model.modules():
        # transformers would return its cache of keys and values too, which is for generating.
        if getattr(getattr(module, "config", None), "use_cache", None) is True:
            module.config.use_cache = False
        # The older weight_norm keeps its last result, which cannot be copied.
        for key, value in vars(module).items():
            if torch.is_tensor(value) and value.grad_fn is not None:
                vars(module)[key] = value.detach()

    # In evaluation, the fast path gives zeros at padded positions, unlike training.
    was_fast = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)

    # PyTorch reads a mask to see whether it is causal, which a trace cannot. Applying it gives the same.
    def as_stated(mask: Any, is_causal: bool | None = None, size: int | None = None) -> bool:
        return bool(is_causal)

    try:
        with mock.patch.object(
            torch.nn.modules.transformer, "_detect_is_causal_mask", as_stated, create=True
        ):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fast)


def return_logits(model: Any) -> None:
    """Of a result that has them. A hook, since a wrapper would change the weights' names."""
    model.register_forward_hook(lambda module, args, result: getattr(result, "logits", None))


def describe_adapter(model: Any) -> str:
    """What the engine needs to write a peft model's adapter: see record/adapter.h. Empty for any other."""
    if not hasattr(model, "get_base_model") or not hasattr(model, "peft_config"):
        return ""
    peft, active = importlib.import_module("peft"), model.active_adapter
    own_names = {tensor.data_ptr(): name for name, tensor in model.state_dict().items()}
    saved = peft.get_peft_model_state_dict(model, adapter_name=active, save_embedding_layers=False)
    names = {name: own_names[tensor.data_ptr()] for name, tensor in saved.items()}
    # peft would leave out a layer that was only unfrozen by hand, and loads it under its own name.
    names.update(
        {
            name: name
            for name, weight in model.named_parameters()
            if weight.requires_grad and name not in names.values()
        }
    )
    config = {**model.peft_config[active].to_dict(), "inference_mode": True}
    # Sites are sent this, and must not learn the server's paths.
    if os.path.exists(config.get("base_model_name_or_path") or ""):
        config["base_model_name_or_path"] = None
    return json.dumps({"config": config, "names": names}, default=sorted)
