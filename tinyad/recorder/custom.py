"""Calls of functions that have rules of their own. The rules run as plain Python, in the sweeps."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import memory, moves, poison, reach, saving, tape, transforms, trees
from tinyad.recorder.aside import aside
from tinyad.recorder.causes import Cause
from tinyad.recorder.entries import Map, Opaque
from tinyad.recorder.recording import Recording
from tinyad.recorder.watching.calling import call


class Rules(NamedTuple):
    name: str
    fn: Any
    jvp: Any
    fwd: Any
    bwd: Any
    transpose: Any  # of a function that is linear in its first argument


class _AtHand(threading.local):
    """Inside a rule, the function's value at the rule's own primals."""

    def __init__(self) -> None:
        self.calls: list[tuple[Any, list[int], Any]] = []


at_hand = _AtHand()


def call_custom(rules: Rules, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _call_with(rules, _by_position(rules, args, kwargs))


def _call_with(rules: Rules, args: tuple[Any, ...]) -> Any:
    """No defaults are added, since a transpose may have parameters that its function lacks."""
    given, key = trees.floats(args), list(map(id, trees.leaves(args)))
    places = [memory.place_of(leaf) for leaf in given] if tape.is_recording() else []
    known = [value for fn, own, value in at_hand.calls if fn is rules.fn and own == key]
    if not any(places) and not known:
        return _with_rules_only(rules, call(rules.fn, *args))
    value = trees.map_leaves(_new, known[-1] if known else _constant_value(rules, args))
    if not any(places):
        return value
    if not (rules.jvp or rules.bwd or rules.transpose):
        advice = f"{rules.name} has no derivative rule. Give it one with defjvp or defvjp."
        return _barred(value, poison.cause_for(rules.name, list(reach.walk(given)), advice))
    if rules.transpose and any(places[len(trees.floats(args[0])) :]):
        advice = f"{rules.name} is declared linear, and so has a derivative in its first argument only."
        return _barred(value, poison.cause_for(rules.name, list(reach.walk(given)), advice))

    hidden = poison.cause_for(rules.name, list(reach.walk(trees.floats(value))))
    saved = [saving.save(leaf, place) for leaf, place in zip(given, places, strict=True)]
    point = _Point(rules, trees.map_leaves(lambda leaf: leaf, args), trees.map_leaves(moves.detached, value))
    outputs = [memory.activate(leaf) for leaf in trees.floats(value)]
    tape.append(Opaque(outputs, places, point.push, point.pull, saved, point.rerun))
    return value if hidden is None else _barred(value, _not_an_argument(rules, hidden))


def _new(leaf: Any) -> Any:
    return moves.like(moves.detached(leaf), leaf) if trees.is_inexact(leaf) else leaf


def _by_position(rules: Rules, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """With the keywords and the defaults in their places, so that a rule is always given as many primals."""
    if inspect.isfunction(rules.fn) and (kwargs or len(args) < rules.fn.__code__.co_argcount):
        with tape.Pause():
            bound = inspect.signature(rules.fn, follow_wrapped=False).bind(*args, **kwargs)
            kwargs = {name: value for name, value in kwargs.items() if name in bound.kwargs}
            bound.apply_defaults()
            args, kwargs = bound.args, {name: value for name, value in kwargs.items() if name in bound.kwargs}
    if kwargs:
        raise UnsupportedError(
            f"{rules.name} has a custom derivative, whose rules cannot be given the keyword {min(kwargs)}",
            "Pass it by position.",
        )
    return args


def _constant_value(rules: Rules, args: tuple[Any, ...]) -> Any:
    constants = trees.map_leaves(moves.detached, args)
    arrays = [(leaf, leaf.copy()) for leaf in trees.floats(constants) if isinstance(leaf, np.ndarray)]
    if reach.holds_active(rules.fn, constants):
        value = call(rules.fn, *constants)
    else:
        with tape.Pause(), aside:
            value = rules.fn(*constants)
    if any(leaf.tobytes() != before.tobytes() for leaf, before in arrays):
        raise UnsupportedError(f"{rules.name} and its rules cannot change their arguments", "Work on a copy.")
    return value


def _not_an_argument(rules: Rules, cause: Cause) -> Cause:
    cause.advice = (
        f"{rules.name} has a custom derivative, but uses a differentiated value that is not among its arguments. "
        "Pass that value as an argument, and cover it in the rule."
    )
    return cause


def _with_rules_only(rules: Rules, value: Any) -> Any:
    cause = poison.cause_for(rules.name, list(reach.walk(trees.floats(value)))) if tape.is_recording() else None
    return value if cause is None else _barred(value, _not_an_argument(rules, cause))


def _barred(value: Any, cause: Cause | None) -> Any:
    """The value, plus a zero that is poison."""
    assert cause
    zeros = (poison.spoiled(np.zeros_like(leaf), cause) for leaf in trees.floats(value))
    sums = (
        moves.like(_new(leaf), call(np.add, leaf, zero)) for leaf, zero in zip(trees.floats(value), zeros, strict=True)
    )
    return trees.with_floats(value, list(sums))


class _Point:
    """One call. `args` gives only the structure of the primals, and what in them is no float."""

    def __init__(self, rules: Rules, args: tuple[Any, ...], value: Any) -> None:
        self._rules, self._args, self._value = rules, args, value
        self._models = [
            np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, np.ndarray) else x
            for x in trees.floats(args)
        ]
        self._args = trees.with_floats(args, self._models)

    def _primals(self, values: Sequence[Any]) -> Any:
        return trees.with_floats(self._args, list(map(transforms.like, self._models, map(_as_array, values))))

    def rerun(self, values: Sequence[Any]) -> tuple[list[Any], Map, Map]:
        point = _Point(self._rules, self._args, self._rules.fn(*self._primals(values)))
        return list(map(np.subtract, trees.floats(point._value), trees.floats(self._value))), point.push, point.pull

    def _applying(self, rule: Callable[[Any], Any], values: Sequence[Any]) -> Any:
        primals = self._primals(values)
        at_hand.calls.append((self._rules.fn, list(map(id, trees.leaves(primals))), self._value))
        try:
            return rule(primals)
        finally:
            at_hand.calls.pop()

    def push(self, tangents: Sequence[Any], values: Sequence[Any]) -> list[Any]:
        rules = self._rules
        if not rules.jvp and not rules.transpose:
            return self._transposed(self.pull, tangents, values, trees.floats(self._value), "forward")
        seeds = transforms.tree_like(self._args, tangents)
        if rules.transpose:
            found = self._applying(lambda primals: _call_with(rules, (seeds[0], *primals[1:])), values)
        else:
            found = self._second(
                self._applying(lambda primals: call(rules.jvp, primals, seeds), values), "forward", "tangent"
            )
        return transforms.seeds_for(self._value, found, "tangent")

    def pull(self, cotangents: Sequence[Any], values: Sequence[Any]) -> list[Any]:
        rules = self._rules
        if not rules.bwd and not rules.transpose:
            return self._transposed(self.push, cotangents, values, self._models, "reverse")
        seed = transforms.tree_like(self._value, cotangents)

        def gradients(primals: Any) -> Any:
            if rules.transpose:
                mirrored = Rules(f"the transpose of {rules.name}", rules.transpose, None, None, None, rules.fn)
                return _call_with(mirrored, (seed, *primals[1:])), *[None] * (len(primals) - 1)
            return call(rules.bwd, self._second(call(rules.fwd, *primals), "reverse", "saved"), seed)

        found, count = self._applying(gradients, values), len(self._args)
        if not isinstance(found, tuple | list) or len(found) != count:
            message = f"must return a tuple with a gradient or None for each of its {count} argument(s)"
            raise TypeError(f"the reverse rule of {rules.name} {message}")
        return transforms.seeds_for(self._args, tuple(found), "gradient")

    def _second(self, pair: Any, mode: str, what: str) -> Any:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"the {mode} rule of {self._rules.name} must return a pair (value, {what})")
        return pair[1]

    def _transposed(
        self, rule: Any, seeds: Sequence[Any], values: Sequence[Any], models: Sequence[Any], mode: str
    ) -> list[Any]:
        """The other mode's rule is recorded at a random point, and must prove to be linear there."""

        def linear(point: Any) -> tuple[Any, None]:
            return [np.zeros(()) if part is None else part for part in rule(list(map(_joined, point)), values)], None

        def refuse() -> NoReturn:
            other = "defvjp" if mode == "reverse" else "defjvp"
            cause = f"{self._rules.name} has no {mode} rule, and its other rule is not plainly linear"
            raise UnsupportedError(cause, f"Give it one with {other}.") from None

        random = np.random.default_rng(0)
        point = [[random.normal(size=np.shape(x)) for _ in range(1 + np.iscomplexobj(x))] for x in models]
        recording = Recording(linear, point, (None, None), is_kept=True)
        with tape.Pause():
            opposite = linear([[-part for part in parts] for parts in point])[0]
            is_odd = all(np.allclose(a, -b, 1e-6, 0, True) for a, b in zip(recording.output, opposite, strict=True))
        if not is_odd or not recording.map.is_linear():
            refuse()
        try:
            found = iter(
                recording.map.pull(
                    [s if np.shape(s) == np.shape(x) else None for s, x in zip(seeds, recording.output, strict=True)]
                )
            )
        except UnsupportedError:
            refuse()
        return [_joined([next(found) for _ in parts]) for parts in point]


def _joined(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else call(np.add, parts[0], call(np.multiply, 1j, parts[1]))


def _as_array(value: Any) -> Any:
    """A copy, since a rule may write to it or keep it."""
    return moves.converted(np.array, value)
