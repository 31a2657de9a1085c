"""Caches that are keyed on a value. What one holds was not made from the active value that finds it."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from tinyad.frontend.objects.cache_entries import Entries
from tinyad.lib.numpy.pointwise import FINE_DECIMALS
from tinyad.recorder import last_results, memory, moves, poison, reach, tape, trees
from tinyad.recorder.causes import Cause
from tinyad.recorder.last_results import rounded
from tinyad.recorder.watching.calling import call
from tinyad.recorder.watching.following import meet

_ADVICE = "Its key is equal to an active value, but is another one. Do without the cache, or use functools.cache."

_STALE = "It holds another result for these arguments than it gives now. Call its cache_clear()."

_KEY_DIGITS, _KEY_SIZE = 4, 10_000

_results: dict[Any, tuple[Any, ...]] = {}
_entries = functools.cache(Entries)


class _Probe:
    """Finds the key that a dict holds for an equal one."""

    def __init__(self, key: Any) -> None:
        self.key = self.found = key

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        if is_equal := other is self.key or bool(other == self.key):
            self.found = other
        return is_equal


def _held_key(mapping: Any, key: Any) -> Any:
    """The key that a dict holds for this one, or else this one."""
    if not isinstance(type(key).__eq__, FunctionType):
        dict.__contains__(mapping, probe := _Probe(key))
        return probe.found
    # The held key would be asked first, and one that is written in Python may give any answer about a probe.
    if not dict.__contains__(mapping, key) or id(key) in map(id, dict.keys(mapping)):
        return key
    alone = {key}
    return next((held for held in dict.keys(mapping) if held in alone), key)


def _identity(key: Any) -> list[Any]:
    """Equal for two equal keys only if they also have one derivative."""
    if isinstance(key, tuple):
        return [_identity(part) for part in key]
    if type(key) in (str, bytes, poison.ExactInt) and (cause := tape.taints.get(id(key))):
        return [place.positions().tobytes() for place in cause.inputs]
    return [
        tape.positions.get(id(item), id(item)) for item in filter(reach.is_active, reach.walk([key], reach.nowhere))
    ]


def _is_by_identity(key: Any) -> bool:
    return key.__class__.__eq__ is object.__eq__


def is_value(key: Any) -> bool:
    """Whether it is compared by something active in it."""
    if type(key) in reach.ATOMS:
        return reach.is_active(key)
    if isinstance(key, tuple | frozenset):
        return any(map(is_value, key))
    return not _is_by_identity(key) and reach.holds_active(key, enters=reach.nowhere)


def look_up(method: Callable[..., Any], mapping: Any, key: Any, /, *rest: Any) -> Any:
    if isinstance(mapping, collections.defaultdict):
        factory = meet(mapping.default_factory)
        if type(factory) is functools.partial and method.__name__ == "__getitem__" and key not in mapping:
            mapping[key] = call(factory)  # it may be native code with active arguments
    if not is_value(key):
        result = method(mapping, key, *rest)
        is_found = rounded and not any(result is default for default in rest)
        return _found_by_rounding(result, mapping, key) if is_found else result
    held, result = _held_key(mapping, key), method(mapping, key, *rest)
    if held is key or _identity(held) == _identity(key):
        return result
    if isinstance(result, int):  # it may say where in a list the result is kept
        last_results.compare(key, held)
    cause = poison.cause_for("an item of a dict", list(reach.walk([key])), _ADVICE)
    return poison.spoiled(result, cause, is_shared=True) if cause else result


def note_rounded(result: Any, source: Any, digits: Any) -> Any:
    """A number that has lost its derivative may still find an item that should have one."""
    if digits >= FINE_DECIMALS and trees.is_inexact(source):
        return moves.like(result, source)
    if digits > 0 and (place := memory.place_of(source)) and np.size(result) <= _KEY_SIZE:
        rounded.update(dict.fromkeys([*np.ravel(result).tolist(), np.asarray(result).tobytes()], (place, digits)))
    return result


def _found_by_rounding(result: Any, mapping: Any, key: Any) -> Any:
    """A key of few decimals may also be one for a table, which is constant around the point."""
    parts = [part for part in (key if type(key) is tuple else [key]) if isinstance(part, float | int | bytes)]
    sources = [rounded[part] for part in parts if part in rounded]
    if not sources or reach.holds_active(result):
        return result
    places, digits = zip(*sources, strict=True)
    if max(digits) < _KEY_DIGITS and not last_results.is_filled_by_callers(mapping):
        return result
    advice = "Its key is an active value, rounded, and the item is from an earlier call. Clear or turn off the cache."
    return poison.spoiled(result, Cause("an item of a dict", list(places), {}, advice), is_shared=True)


def call_cached(cached: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call of what `functools.cache` made. Active arguments get a cache that lasts as long as the recording."""
    given = (*args, *kwargs.values())
    if not reach.holds_active(*given, enters=reach.nowhere):
        meet(cached.__wrapped__)
        return cached(*args, **kwargs)
    key = (
        cached,
        given,
        tuple(kwargs),
        repr([id(x) if _is_by_identity(x) else _identity(x) for x in given]),
    )
    if key not in _results:
        result = call(cached.__wrapped__, *args, **kwargs)
        with tape.Pause():
            held = cached(*args, **kwargs) if _entries(cached).has(args, kwargs) else result
            is_stale = held is not result and not _are_alike(held, result)
        cause = is_stale and poison.cause_for(f"the cached {cached.__name__}", list(reach.walk(given)), _STALE)
        _results[key] = (poison.spoiled(held, cause, is_shared=True) if cause else result,)
    return _results[key][0]


def _are_alike(first: Any, second: Any) -> bool:
    """To rounding, since a part of the function may have been compiled."""
    pairs = zip(trees.floats(first), trees.floats(second), strict=False)
    return all(np.shape(a) == np.shape(b) and np.allclose(a, b, 0, _noise(a), True) for a, b in pairs)


def _noise(value: Any) -> Any:
    sizes = np.abs(np.asarray(value))
    return np.finfo(sizes.dtype).eps ** 0.7 * sizes.max(initial=0, where=np.isfinite(sizes))


def forget(cache_clear: Callable[[Any], None], cached: Any) -> None:
    cache_clear(cached)
    for key in [key for key in _results if key[0] is cached]:
        del _results[key]


def clear() -> None:
    _results.clear()
    _entries.cache_clear()


CACHED = type(functools.cache(len))
