"""What the rules in `tinyad.rules` are written with. docs/architecture.md says how."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from types import FunctionType
from typing import Any, TypeVar

from tinyad.recorder import calls, moves, poison, reach, special_cases, tape, trees, unseen
from tinyad.recorder.aside import aside
from tinyad.recorder.closures import closure_convert as closure_convert
from tinyad.recorder.watching.calling import call
from tinyad.recorder.watching.following import follow

Rule = TypeVar("Rule", bound=Callable[..., Any])

_outer_recordings = ContextVar("outer_recordings", default=0)  # those that will not see what is computed now


def replaces(*functions: Any) -> Callable[[Rule], Rule]:
    """Has `rule(function, *args, **kwargs)` called in the place of a call that can reach an active value."""

    def register(rule: Rule) -> Rule:
        def handler(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not reach.holds_active(args, kwargs):
                with tape.Pause(), aside:
                    return function(*args, **kwargs)
            return call(rule, function, *args, **kwargs)

        calls.handles(*functions)(handler)
        return rule

    return register


def follow_into(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The call as it would be recorded if the function had no rule."""
    if not isinstance(function, FunctionType):
        return unseen.call_native(function, *args, **kwargs)
    follow(function)
    return special_cases.watched(function, function, *args, **kwargs)


def constant(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The call's result, without a derivative. Callbacks have their effects, but what they leave is poison."""
    return trees.map_leaves(moves.detached, unseen.run_unseen(function, args, kwargs)[0])


def unfollowed(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The call's result, at full speed. Nothing that it reaches may be active, or its derivative is lost."""
    token = _outer_recordings.set(len(tape.open_stretches))
    try:
        with tape.Pause(), aside:
            return function(*args, **kwargs)
    finally:
        _outer_recordings.reset(token)


def derivative_order() -> int:
    """No more derivatives than this will be taken of what is computed now."""
    return max(len(tape.open_stretches) - _outer_recordings.get(), 1) if tape.is_recording() else 0


def with_derivative_of(value: Any, proxy: Any) -> Any:
    """A copy of the constant `value`, which is equal to `proxy` to rounding, with the derivative of that."""
    return moves.like(moves.detached(value), proxy)


def without_derivative(value: Any, name: str, *sources: Any, advice: str = "") -> Any:
    """A copy of `value`. It is an error for the result to depend on that, if anything in `sources` is active."""
    cause = poison.cause_for(name, list(reach.walk(sources)), advice)
    return value if cause is None else poison.spoiled(trees.map_leaves(moves.detached, value), cause, is_shared=True)


def is_active(*values: Any) -> bool:
    return reach.holds_active(*values)
