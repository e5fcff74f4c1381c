"""Refuses an app whose own strategy is not the one that the job's `server` keys describe."""

from __future__ import annotations

from typing import Any

from flwr._strategy_search import Use, find_strategies

# The job's keys that choose each strategy.
_CHOICES: dict[str, dict[str, str]] = {
    "FedAvg": {},
    "FaultTolerantFedAvg": {},
    "FedProx": {},
    "FedAvgM": {},
    "FedAdam": {"optimizer": "adam"},
    "FedYogi": {"optimizer": "yogi"},
    "FedAdagrad": {"optimizer": "adagrad"},
    "FedMedian": {"aggregate": "median", "weighting": "uniform"},
    "FedTrimmedAvg": {"aggregate": "trimmed_mean", "weighting": "uniform"},
}

# Those that tune it, each with Flower's argument and its default, unless that differs between its two APIs.
_BETAS = {"beta1": ("beta_1", 0.9), "beta2": ("beta_2", 0.99)}
_NUMBERS: dict[str, dict[str, tuple[str, float | None]]] = {
    "FedAvgM": {"lr": ("server_learning_rate", 1), "momentum": ("server_momentum", 0)},
    "FedAdam": {"lr": ("eta", 0.1), **_BETAS, "tau": ("tau", None)},
    "FedYogi": {"lr": ("eta", 0.01), **_BETAS, "tau": ("tau", 1e-3)},
    "FedAdagrad": {"lr": ("eta", 0.1), "tau": ("tau", None)},
    "FedTrimmedAvg": {"trim": ("beta", 0.2)},
}

# The methods that decide what clients are sent, and what becomes of their weights.
_TRAINING_METHODS = {"aggregate_fit", "aggregate_train", "configure_fit", "configure_train", "start"}


def _server_keys(use: Use) -> dict[str, object]:
    keys: dict[str, object] = dict(_CHOICES[use.base])
    # A subclass, or **options, may pass anything on.
    is_hidden = "**" in use.arguments or "__init__" in use.overrides
    for key, (argument, default) in _NUMBERS.get(use.base, {}).items():
        value = use.arguments.get(argument, None if is_hidden else default)
        keys[key] = f"<its {argument}>" if value is None else value
    if "optimizer" in keys:
        keys["v0"] = 0
    if use.base == "FedAdam":
        keys["bias_correction"] = "true"
    return keys


def _mismatch(use: Use, server: dict[str, Any], config: dict[str, Any]) -> str | None:
    if methods := sorted(use.overrides & _TRAINING_METHODS):
        return f"whose {' and '.join(methods)} Covey cannot run; describe the server in the job"
    if use.base in ("Krum", "MultiKrum"):
        return "whose nearest in Covey is `server: {aggregate: krum}` or multi_krum, with `faulty`"
    if use.base not in _CHOICES:
        return "which Covey does not have; describe another server in the job"
    if use.base == "FedProx" and not config.keys() & {"proximal_mu", "proximal-mu"}:
        mu = use.arguments.get("proximal_mu")
        return (
            "which sends clients its proximal_mu; put that under trainer.config, "
            f"as proximal-mu (proximal_mu for a NumPyClient): {'NUMBER' if mu is None else mu}"
        )
    keys = _server_keys(use)
    is_plain = (server["optimizer"], server["lr"], server["momentum"]) == ("sgd", 1, 0)
    # The job's numbers hold, so that they can be swept, and it may add to what the app asks for.
    if any(server[key] != value for key, value in _CHOICES[use.base].items()) or (
        use.base == "FedAvgM" and is_plain and keys != {"lr": 1, "momentum": 0}
    ):
        written = ", ".join(f"{key}: {value}" for key, value in keys.items())
        return f"and the job does not; give the job `server: {{{written}}}`"
    return None


def check_strategy(welcome: dict[str, Any], config: dict[str, Any], run_config: dict[str, Any]) -> None:
    server = welcome.get("server")
    for use in find_strategies(welcome["app"].partition(":")[0], run_config) if server else ():
        if mismatch := _mismatch(use, welcome["server"], config):
            raise SystemExit(
                f"{use.place}: the app uses the strategy {use.name}, {mismatch}. "
                "To run the job's server in its place, set trainer.strategy: ignore"
            )
