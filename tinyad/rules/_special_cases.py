"""Checks a call of NumPy, SciPy or pandas that may have taken a special path, against calls at points nearby.

Where those show a smooth function with another derivative than the path's, the call gets the limit of theirs. At a kink
or a jump, the path is the convention, and stays.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from tinyad import options
from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import compiled, introspection, moves, poison, reach, transforms, trees
from tinyad.recorder.rules import closure_convert, derivative_order, is_active, unfollowed, with_derivative_of
from tinyad.recorder.sweeps import motions
from tinyad.rules._extra_calls import ExtraCalls

_ADVICE = (
    "It has a special case for this exact value, such as a zero that it trims, and that loses the derivative. "
    "Move the point a little."
)
_STEPS = (1, 0.1, 1e-3, 1e-6, 1e-9)  # in units of the best one for a function of ordinary scale
_OFFSETS = np.array([[-2.0, -1, 1, 2], [1, 2, 3, 4], [-1, -2, -3, -4]])  # the last two are for the edge of a domain


class _Verdict(NamedTuple):
    """Of the points at `offsets` times `step` from the call's own. A kink is neither sound nor wrong."""

    is_sound: bool = False
    has_dropped: bool = False
    is_wrong: Any = np.False_  # for each number of the result
    step: Any = None
    offsets: Any = None


def checked(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> Any:
    """`result` itself, unless its derivative is wrong."""
    given, verdict, mended = unfollowed(list, reach.walk([args, kwargs], reach.nowhere)), _Verdict(), None
    if "out" in kwargs or unfollowed(any, map(_runs_users_code, given)):
        return result
    with contextlib.suppress(UnsupportedError):  # it cannot be repeated, or has drawn numbers, which are taken back
        bind, point = closure_convert((args, kwargs))

        def numbers_at(moved: Any) -> Any:
            own_args, own_kwargs = bind(moved)
            return _numbers_in(function(*own_args, **own_kwargs))

        with ExtraCalls((args, kwargs)).unseen(), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            eps = max(np.finfo(x.dtype).eps for x in [np.zeros(()), *_floats_in([result, *filter(is_active, given)])])
            judge = functools.partial(unfollowed, _judge, numbers_at, moves.detached(point), eps, derivative_order())
            # Any direction can show that all is well. Only the argument's counts, but it takes a sweep to find.
            if not judge(motions.direction_at(moves.detached(point))).is_sound:
                verdict = judge(motions.motion_of(point))
            if verdict.is_wrong.any() and _is_plain(result):
                if compiled.attach(function, args, kwargs, copy := trees.map_leaves(moves.detached, result)):
                    mended = copy
                elif derivative_order() <= 2:  # rounding swamps any higher one
                    nearby = np.stack([numbers_at(point + offset * verdict.step) for offset in verdict.offsets])
                    limit = _weights(verdict.offsets)[0] @ nearby
                    mended = _with_numbers(copy, np.where(verdict.is_wrong, limit, _numbers_in(result)))
    if mended is None and (verdict.has_dropped or verdict.is_wrong.any()):
        return _poisoned(result, poison.cause_for(function, given, _ADVICE), given, verdict.has_dropped)
    return result if mended is None else mended


def _runs_users_code(item: Any) -> bool:
    owner = item if type(item) is FunctionType else type(item)
    return bool(owner.__module__) and reach.is_users(owner)


def _weights(offsets: Any) -> Any:
    """Those of a function's values at the offsets, in its Taylor coefficients at 0."""
    return np.linalg.inv(np.vander(offsets, increasing=True))


def _judge(numbers_at: Callable[[Any], Any], point: Any, eps: Any, order: int, direction: Any) -> _Verdict:
    if not direction.any() or (value := _tried(numbers_at, point)) is None:
        return _Verdict()
    for step in (size * eps**0.2 * direction for size in _STEPS):
        for offsets in _OFFSETS:
            nearby = [_tried(numbers_at, point + offset * step) for offset in offsets]
            if all(x is not None and np.isnan(x).sum() <= np.isnan(value).sum() for x in nearby):
                break
        else:
            continue
        if (lengths := set(map(len, nearby))) != {len(value)}:
            return _Verdict(has_dropped=len(lengths) == 1 and _lacks_numbers(value, np.stack(nearby), offsets))
        limit, slope, bend, twist = _weights(offsets) @ (values := np.stack(nearby))
        noise = max(20 * eps, 1e-10) * np.max(abs(values), initial=0, where=np.isfinite(values))
        allowed = eps**0.32 * (change := np.ptp(values, axis=0)) + noise
        is_smooth = (abs(limit - value) <= allowed) & (abs(twist) <= allowed + 10 * eps**0.2 * abs(bend))
        if not is_smooth.any():
            continue
        along = functools.partial(_along, numbers_at, point, step)
        is_wrong = abs(_slope(along, 0.0) - slope) > 5 * allowed + 1e-3 * change
        if order > 1:
            gap = abs(_slope(functools.partial(_slope, along), 0.0) / 2 - bend)
            is_wrong |= gap > 0.03 * abs(bend) + 100 * abs(limit - value) + noise
        if (is_wrong & is_smooth).any():
            return _Verdict(False, False, is_wrong & is_smooth, step, offsets)
        if (is_smooth | ~np.isfinite(value)).all():
            return _Verdict(is_sound=bool((change > 10 * noise).any()))
    return _Verdict()


def _lacks_numbers(value: Any, nearby: Any, offsets: Any) -> bool:
    """As when zeros are trimmed, or floats are cast to integers. Where `np.unique` merges two, that is a true jump."""
    vanishes = abs(_weights(offsets)[0] @ nearby) <= 1e-3 * np.ptp(nearby, axis=0)
    return bool(not len(value) or vanishes.sum() > np.sum(value == 0))


def _tried(numbers_at: Callable[[Any], Any], point: Any) -> Any:
    try:
        return numbers_at(point)
    except Exception:  # it lies outside the domain
        return None


def _along(numbers_at: Callable[[Any], Any], point: Any, step: Any, t: Any) -> Any:
    return numbers_at(point + t * step)


def _slope(function: Callable[[Any], Any], t: Any) -> Any:
    with options.using(record=True):
        return transforms.jvp(function, None, ((t,), (1.0,)), {})[1]


def _floats_in(value: Any) -> list[Any]:
    """In the order of its items and attributes."""
    if trees.is_inexact(value):
        return [np.asarray(value)]
    if hasattr(value, "to_numpy"):
        return _floats_in(value.to_numpy())
    parts = value if isinstance(value, tuple | list) else introspection.attributes_of(value).values()
    return [found for part in parts if _may_be_result(part) for found in _floats_in(part)]


def _may_be_result(part: Any) -> bool:
    """Other objects may be shared, or hold themselves."""
    return trees.is_inexact(part) or isinstance(part, tuple | list)


def _numbers_in(value: Any) -> Any:
    parts = [np.stack([x.real, x.imag]) if x.dtype.kind == "c" else x for x in _floats_in(value)]
    return np.concatenate([np.zeros(0), *map(np.ravel, parts)])


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else type(value) in (*reach.ATOMS, np.ndarray)


def _with_numbers(result: Any, numbers: Any) -> Any:
    """With their derivatives, in the order of `_numbers_in`."""
    replacements = []
    for leaf in trees.floats(result):
        shape = (2,) * np.iscomplexobj(leaf) + np.shape(leaf)
        part, numbers = numbers[: np.prod(shape, dtype=int)].reshape(shape), numbers[np.prod(shape, dtype=int) :]
        replacements.append(with_derivative_of(leaf, part[0] + 1j * part[1] if np.iscomplexobj(leaf) else part[()]))
    return trees.with_floats(result, replacements)


def _poisoned(result: Any, cause: Any, given: list[Any], has_shrunk: bool) -> Any:
    """An object that lacks some of its numbers may lose the others too, and with them the poison."""
    cause.given = {id(item): item for item in given if not trees.is_inexact(item)}
    attributes = introspection.attributes_of(result)
    if (has_shrunk and attributes) or not len(_numbers_in(result)) or hasattr(result, "to_numpy"):
        cause.is_certain = True
        poison.spoiled(1.0, cause)
        return result
    poison.spoil_contents(attributes, {}, cause, is_shared=True)
    return result if attributes else poison.spoiled(result, cause, is_shared=True)
