"""Traces `gradient` and `reply` into the sums of vectors of src/federation/traced_rule.h."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NoReturn

import torch

from covey_export.hooks import ClientView, Hooks, flat, nested, pair_from, require_like
from covey_export.refusal import Untraceable, refuse, refuse_trace

MOST_TERMS = 4
MOST_VECTORS = 8
LINEAR = "the native engine only adds whole vectors, each times a number"
HINT = "see docs/own-algorithm.md for what the native engine compiles"

Terms = dict[tuple[str, str], Any]  # from a vector, such as ("state", "control"), to its coefficient
GRADIENT, UPDATE, START = ("gradient", ""), ("update", ""), ("start", "")


def formula_of(value: Any) -> Any:
    """A number, the name of one of the client's facts, or [operator, formula, formula]."""
    if isinstance(value, Number):
        return value.formula
    if torch.is_tensor(value) and value.dim() == 0:
        value = value.item()
    if not isinstance(value, (int, float)) or not math.isfinite(value):
        raise TypeError(LINEAR)
    return float(value)


def joined(sign: str, left: Any, right: Any) -> Any:
    if isinstance(left, float) and isinstance(right, float):
        return {"+": float.__add__, "*": float.__mul__, "/": float.__truediv__, "^": math.pow}[sign](
            left, right
        )
    if (sign == "+" and right == 0) or (sign != "+" and right == 1) or (sign in "*/" and left == 0):
        return left
    if (sign == "+" and left == 0) or (sign == "*" and (left == 1 or right == 0)):
        return right
    return [sign, left, right]


def not_linear(*arguments: Any) -> NoReturn:
    raise TypeError(LINEAR)


class Opaque:
    """What a trace cannot look into."""

    __bool__ = __float__ = __int__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = (
        not_linear
    )
    __getattr__ = __getitem__ = __abs__ = not_linear
    __hash__ = object.__hash__

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.__name__.strip("_"), kwargs or {}
        if name == "zeros_like" and isinstance(args[0], Sum):
            return args[0] * 0
        if name == "mul" and not kwargs and isinstance(args[1], Sum):
            return args[1] * args[0]
        if name not in ("add", "sub", "mul", "div", "neg", "clone", "lerp") or not isinstance(args[0], Sum):
            not_linear()
        return getattr(args[0], name)(*args[1:], **kwargs)


class Number(Opaque):
    def __init__(self, formula: Any) -> None:
        self.formula = formula

    def _with(self, sign: str, other: Any) -> Any:
        return (
            NotImplemented
            if isinstance(other, Sum)
            else Number(joined(sign, self.formula, formula_of(other)))
        )

    def __add__(self, other: Any) -> Any:
        return self._with("+", other)

    def __mul__(self, other: Any) -> Any:
        return self._with("*", other)

    def __truediv__(self, other: Any) -> Any:
        return self._with("/", other)

    def __pow__(self, other: Any) -> Any:
        return self._with("^", other)

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __rtruediv__(self, other: Any) -> Any:
        return Number(formula_of(other)) / self

    def __rpow__(self, other: Any) -> Any:
        return Number(formula_of(other)) ** self

    __radd__, __rmul__ = __add__, __mul__


class Sum(Opaque):
    """One tensor's part of a sum of vectors."""

    def __init__(self, name: str, terms: Terms) -> None:
        self.name, self.terms = name, {vector: times for vector, times in terms.items() if times != 0}

    def _scaled(self, sign: str, number: Any) -> Sum:
        return Sum(
            self.name,
            {vector: joined(sign, times, formula_of(number)) for vector, times in self.terms.items()},
        )

    def add(self, other: Any, alpha: Any = 1) -> Sum:
        if not isinstance(other, Sum):
            return self if formula_of(other) == 0 else not_linear()
        if other.name != self.name:
            raise TypeError(f"it adds {other.name} to {self.name}")
        ours, theirs = self.terms, (other * alpha).terms
        return Sum(
            self.name,
            {each: joined("+", ours.get(each, 0.0), theirs.get(each, 0.0)) for each in {**ours, **theirs}},
        )

    def sub(self, other: Any, alpha: Any = 1) -> Sum:
        return self.add(other, -alpha)

    def mul(self, other: Any) -> Sum:
        return self._scaled("*", other)

    def div(self, other: Any) -> Sum:
        return self._scaled("/", other)

    def neg(self) -> Sum:
        return self * -1

    def lerp(self, end: Any, weight: Any) -> Sum:
        return self.add(end - self, weight)

    def clone(self) -> Sum:
        return self

    def __rsub__(self, other: Any) -> Sum:
        return self.neg().add(other)

    detach, __add__, __radd__, __sub__, __mul__, __rmul__, __truediv__, __neg__ = (
        clone,
        add,
        add,
        sub,
        mul,
        mul,
        div,
        neg,
    )

    def _in_place(self, other: Any) -> NoReturn:
        # It would change the tensor that the hook was given, which a sum cannot show.
        raise TypeError("it changes a tensor in place; write a = a + b, and not a += b")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = _in_place


def zeros_of(shapes: list[Any]) -> dict[str, Any]:
    return {name: torch.zeros(shape) for name, shape in shapes}


def is_like_weights(value: Any, weights: Mapping[str, Any]) -> bool:
    return (
        isinstance(value, Mapping)
        and value.keys() == weights.keys()
        and all(
            value[name].shape == like.shape and value[name].dtype == like.dtype
            for name, like in weights.items()
        )
    )


class Tracer:
    def __init__(self, hooks: Hooks, shapes: list[Any]) -> None:
        self.hooks, self.weights = hooks, zeros_of(shapes)
        self.state, self.shared = (
            nested(flat(hooks.call(hook, self.weights), f"what `{hook}` returns"))
            for hook in ("client_state", "server_state")
        )
        for key, value in self.state.items():
            if not is_like_weights(value, self.weights):
                refuse_trace(f"the client's state '{key}' is not a dict like the weights", HINT)

    def vector(self, *parts: tuple[str, str]) -> dict[str, Any]:
        return {name: Sum(name, dict.fromkeys(parts, 1.0)) for name in self.weights}

    def client(self) -> ClientView:
        shared = {
            key: self.vector(("shared", key)) if is_like_weights(value, self.weights) else Opaque()
            for key, value in self.shared.items()
        }
        state = {key: self.vector(("state", key)) for key in self.state}
        return ClientView(
            self.vector(START), state, shared, Number("steps"), Number("lr"), Number("examples"), Opaque()
        )

    def terms_of(self, vector: Any, what: str) -> Terms:
        if not isinstance(vector, Mapping) or vector.keys() != self.weights.keys():
            refuse_trace(f"{what} is not a dict like the weights", HINT)
        found = [
            each.terms if isinstance(each, Sum) and each.name == name else None
            for name, each in vector.items()
        ]
        if found[0] is None or any(each != found[0] for each in found):
            refuse_trace(f"{what} is not the same sum of vectors for every tensor", HINT)
        return dict(found[0])

    def gradient(self) -> tuple[float, Terms]:
        """The pull towards the start, and the offset."""
        with self.hooks.running("gradient", Untraceable) as hook:
            result = hook(self.vector(GRADIENT), self.vector(UPDATE, START), self.client())
        require_like(result, self.vector(), "what `gradient` returns")
        terms = self.terms_of(result, "what `gradient` returns")
        pull = terms.pop(UPDATE, 0.0)
        if terms.pop(GRADIENT, 0.0) != 1 or not isinstance(pull, float):
            refuse_trace("`gradient` scales the gradient, or pulls each client by another factor", HINT)
        return pull, terms

    def reply(self) -> tuple[dict[str, Terms], dict[str, Terms]]:
        with self.hooks.running("reply", Untraceable) as hook:
            result = hook(self.vector(UPDATE, START), self.client())
        message, state = pair_from(result, "reply", "message, new state")
        require_like(state, dict.fromkeys(self.state), "the state that `reply` returns")
        require_message(message, self.hooks)
        return (
            {key: self.terms_of(part, f"the message's '{key}'") for key, part in message.items()},
            {key: self.terms_of(state[key], f"the new state '{key}'") for key in self.state},
        )


def require_message(message: Any, hooks: Hooks) -> None:
    if not isinstance(message, Mapping) or not message:
        refuse(
            "the message that `reply` returns is no dict, or is empty", 'return one such as {"update": {...}}'
        )
    if "update" not in message and not {"server_step", "combine"} & {*hooks.names}:
        refuse(
            "the message that `reply` returns has no 'update' for the server to step along",
            "add it, or write `server_step`",
        )


def split_message(parts: dict[str, Terms]) -> tuple[Terms | None, dict[str, Terms]]:
    """What a client sends in place of its update, if anything, and how the server makes each part."""
    hidden = [key for key, terms in parts.items() if any(kind == "state" for kind, _ in terms)]
    if not hidden:
        return None, {} if parts == {"update": {UPDATE: 1.0}} else parts
    if len(hidden) > 1 or any(UPDATE in terms for key, terms in parts.items() if key not in hidden):
        refuse_trace("the message has two parts that the server cannot work out from each other", HINT)
    return parts[hidden[0]], {**parts, hidden[0]: {UPDATE: 1.0}}


def trace_rule(hooks: Hooks, request: Mapping[str, Any]) -> dict[str, Any]:
    if not request["weights"]:
        refuse(
            "every weight is personal or frozen, so its hooks would get none", "list fewer under `personal`"
        )
    tracer = Tracer(hooks, request["weights"])
    traced = tracer.gradient(), tracer.reply()
    if traced != (tracer.gradient(), tracer.reply()):
        refuse_trace("its hooks give something else each time", HINT)
    (pull, offset), (parts, states) = traced
    if pull and request["has_personal"]:
        refuse_trace("`gradient` pulls the weights, and the native engine would pull personal ones too", HINT)
    update, messages = split_message(parts)
    used = {
        name
        for terms in (offset, *parts.values(), *states.values())
        for kind, name in terms
        if kind == "shared"
    }
    names = {"state": list(states), "shared": sorted({*used, *request["shared"]})}
    if not all(is_like_weights(tracer.shared.get(key), tracer.weights) for key in names["shared"]):
        refuse_trace("`loss` reads a part of the server's state that is not a dict like the weights", HINT)

    def listed(terms: Terms, keeps_weights: bool = False) -> list[dict[str, Any]]:
        terms = dict(terms)
        # So that weights are kept as they are, and not rounded through their difference.
        if keeps_weights and UPDATE in terms and terms.get(START) == terms[UPDATE]:
            terms["weights", ""] = terms.pop(UPDATE)
            del terms[START]
        if len(terms) > MOST_TERMS or max(map(len, names.values())) > MOST_VECTORS:
            refuse_trace(f"it has a sum of over {MOST_TERMS} vectors, or keeps over {MOST_VECTORS}", HINT)
        ordered = sorted(terms.items(), key=lambda term: term[0][0] not in ("update", "weights"))
        return [
            {"of": kind, "index": names[kind].index(name) if name else 0, "times": times}
            for (kind, name), times in ordered
        ]

    return {
        "state": [{"name": key, "next": listed(terms, keeps_weights=True)} for key, terms in states.items()],
        "shared": names["shared"],
        "pull": pull,
        "offset": listed(offset),
        "update": None if update is None else listed(update),
        "messages": {key: listed(terms) for key, terms in messages.items()},
        "facts": request["facts"],
    }
