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
from tinyad.recorder.rules import closure_convert, derivative_order, unfollowed, with_derivative_of
from tinyad.rules._extra_calls import ExtraCalls

_ADVICE = (
    "It has a special case for this exact value, such as a zero that it trims, and that loses the derivative. "
    "Move the point a little."
)
_STEPS = (1e-3, 1e-4, 1e-6)  # relative to a number's size, or for a zero to 1
_OFFSETS = np.array([[-2.0, -1, 1, 2], [1, 2, 3, 4], [-1, -2, -3, -4]])  # the last two are for the edge of a domain
_AGREEMENT = 1e-5  # relative to the change over the samples


class _Sample(NamedTuple):
    """Points near the call's own, at `offsets` times `step`. Without a step, their results have another shape."""

    step: Any = None
    offsets: Any = None

    def weights(self) -> Any:
        """Those of their values in the function's Taylor coefficients at the point."""
        return np.linalg.inv(np.vander(self.offsets, increasing=True))


def checked(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> Any:
    """`result` itself, unless its derivative is wrong."""
    given, sample, mended = unfollowed(list, reach.walk([args, kwargs], reach.nowhere)), None, None
    if "out" in kwargs or any(type(x) is FunctionType and x.__module__ and reach.is_users(x) for x in given):
        return result
    with contextlib.suppress(UnsupportedError):  # it cannot be repeated, or has drawn numbers, which are taken back
        bind, point = closure_convert((args, kwargs))

        def numbers_at(moved: Any) -> Any:
            own_args, own_kwargs = bind(moved)
            return _numbers_in(function(*own_args, **own_kwargs))

        with ExtraCalls((args, kwargs)).unseen(), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            sample = unfollowed(_sample_that_disagrees, numbers_at, moves.detached(point), derivative_order() > 1)
            if sample and sample.step is not None and _is_plain(result):
                if compiled.attach(function, args, kwargs, copy := trees.map_leaves(moves.detached, result)):
                    mended = copy
                else:
                    nearby = np.stack([numbers_at(point + offset * sample.step) for offset in sample.offsets])
                    mended = _with_numbers(copy, sample.weights()[0] @ nearby)
    if sample is None or mended is not None:
        return result if sample is None else mended
    return _poisoned(result, poison.cause_for(function, given, _ADVICE), given, has_shrunk=sample.step is None)


def _sample_that_disagrees(numbers_at: Callable[[Any], Any], point: Any, is_higher: bool) -> _Sample | None:
    direction = np.where(point == 0, 1, abs(point)) * np.random.default_rng(0).uniform(0.5, 1, len(point))
    if (value := _tried(numbers_at, point)) is None:
        return None
    for step in (size * direction for size in _STEPS):
        for offsets in _OFFSETS:
            nearby = [_tried(numbers_at, point + offset * step) for offset in offsets]
            if all(x is not None and np.isnan(x).sum() <= np.isnan(value).sum() for x in nearby):
                break
        else:
            continue
        if (lengths := set(map(len, nearby))) != {len(value)}:
            return _Sample() if len(lengths) == 1 else None
        sample, values = _Sample(step, offsets), np.stack(nearby)
        limit, slope, bend, twist = sample.weights() @ values
        noise = 1e-10 * np.max(abs(values), initial=0, where=np.isfinite(values))
        allowed = _AGREEMENT * np.ptp(values, axis=0) + noise
        is_smooth = (abs(limit - value) <= allowed) & (abs(twist) <= allowed)
        along = functools.partial(_along, numbers_at, point, step)
        is_wrong = is_smooth.any() and abs(_slope(along, 0.0) - slope) > 100 * allowed
        if is_higher and is_smooth.any():
            gap = abs(_slope(functools.partial(_slope, along), 0.0) / 2 - bend)
            is_wrong |= gap > 0.03 * abs(bend) + 100 * abs(limit - value) + noise
        if (is_wrong & is_smooth).any():
            return sample
        if (is_smooth | ~np.isfinite(value)).all():
            break
    return None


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
