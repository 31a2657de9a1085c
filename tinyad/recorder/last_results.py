"""Caches of the last result, as in `if x != self.last: self.last, self.value = x, f(x)`.

However one is tested, an active value must meet an equal constant: the key, or something made from it. If the running
code keeps that key between calls, all else that it keeps may be a stale result, and is poisoned. The test, the key and
the result may each be in the hands of another function.

`(x - self.last) / dt` is such a meeting too. It is told from a test by the result's depending on it.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Callable, Sequence
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from tinyad.recorder import introspection, kept_state, memory, moves, poison, reach, tape, trees
from tinyad.recorder.causes import Cause
from tinyad.recorder.kept_state import SEARCHED, Variable
from tinyad.recorder.places import Place

NEAR = 1e-3
"""How far from its key, relatively, the ends of a cache's window may be, as in `last - eps < x < last + eps`."""
FINE_INTEGER = 10**5
"""One that is made from an active float may be a key if it is larger than this, and is an index otherwise."""
_SEARCHES = 10  # in vain, from one place in the code
_KEPT = "a result that was kept from an earlier call"
_ADVICE = "That call's argument was equal to this one's, so it was not computed again. Clear or turn off the cache."
_NUMBERS = (float, np.floating, np.ndarray)
_KEYS = (*_NUMBERS, tuple, list, dict)
_FLOATS = frozenset({float, np.float64})


class _Threshold(NamedTuple):
    """A test of an active value against a constant that is near it."""

    active: int  # its id
    code: CodeType
    side: float
    offset: int


rounded: dict[Any, tuple[Place, int]] = {}
"""By value, and by its bytes: what a possible key was rounded from, and to how many decimals."""
_without_keys: collections.Counter[tuple[Any, ...]] = collections.Counter()
"""How often the constant of a meeting was no key, by the place in the code and its callers."""
_doubted: dict[int, tuple[Any, Cause]] = {}
"""By id: a value whose poison may yet be lifted, and the cause that would be."""
_last_threshold: list[_Threshold] = []


def clear() -> None:
    for table in (rounded, _without_keys, _doubted, _last_threshold):
        table.clear()


def compare(first: Any, second: Any, outcome: Place | None = None) -> None:
    """Sees two values meet: in a test for equality, or in arithmetic that has this outcome."""
    if type(first) is type(second) is float and first != second:
        return
    is_digest = (tape.taints or rounded) and _is_digest(first) and _is_digest(second)
    if is_digest or (_is_a(first, _KEYS) and _is_a(second, _KEYS)):
        for active, constant in ((first, second), (second, first)):
            if outcome is None and id(constant) in _doubted and _matches(active, constant):
                _doubted[id(constant)][1].unless_used = None
            elif _may_match(active, constant) and _depends(active) and not _is_active(constant):
                _examine(active, constant, outcome)


def order(first: Any, second: Any) -> None:
    """Sees a test with `<` or its kin. One is a threshold, but two in a row can close in on a key from both sides."""
    a, b = (x.item(0) if _is_a(x, np.ndarray) and x.size else x for x in (first, second))
    is_near = _is_a(a, float) and _is_a(b, float) and abs(a - b) <= NEAR * (abs(a) + NEAR)
    if not is_near or (is_first := _is_active(first)) == _is_active(second):
        return
    active, constant, gap = (first, second, b - a) if is_first else (second, first, a - b)
    for frame in kept_state.callers()[:1]:
        test = _Threshold(id(active), frame.f_code, float(np.sign(gap)), frame.f_lasti)
        last, _last_threshold[:] = _last_threshold[:], [test]
        if last and last[0][:3] == (test.active, test.code, -test.side) and last[0].offset != test.offset:
            _search_state(active, [constant] if gap == 0 else [], lambda frames: [active], None)


def search(key: Any, container: Any) -> None:
    """Sees a test with `in`. A dict's items are checked as they are fetched."""
    if type(container) not in (tuple, *SEARCHED):
        return
    if _FLOATS.issuperset(map(type, key if type(key) in (tuple, list) else [key])) and _depends(key):
        with contextlib.suppress(ValueError):  # an item is an array
            for item in [item for item in container if item == key] if key in container else ():
                compare(key, item)


def note_call(args: Sequence[Any], result: Any) -> Any:
    """Sees a call of a library, which may compare its first two arguments, or a pair, or find their distance."""
    args = args[0] if len(args) == 1 and type(args[0]) in (list, tuple) and len(args[0]) == 2 else args
    if len(args) > 1 and _is_a(result, (bool, np.bool, *_NUMBERS)):
        if np.dtype(getattr(result, "dtype", type(result))).kind == "b":
            compare(args[0], args[1])
        elif outcome := memory.place_of(result):
            compare(args[0], args[1], outcome)
    return result


def compare_inputs(inputs: Sequence[Any]) -> None:
    """Of compiled code that tests some of them against each other."""
    constants: dict[Any, list[Any]] = collections.defaultdict(list)
    keyed = [(x.shape if _is_a(x, np.ndarray) else x, x) for x in inputs if _is_a(x, float | np.ndarray)]
    for key, value in keyed:
        constants[key] += [] if moves.is_active(value) else [value]
    for key, value in keyed:
        for constant in constants[key] if moves.is_active(value) else ():
            compare(value, constant)


def is_filled_by_callers(mapping: Any) -> bool:
    """Whether the code that is running stores items in it, which makes it a cache and not a table."""
    states = (state for frame in kept_state.callers() for state in kept_state.states(frame))
    return any(variable.value is mapping for state in states for variable in state)


def _is_a(value: Any, kinds: Any) -> bool:
    """`isinstance` may ask the value for its class, and a stand-in for a missing package then raises."""
    return issubclass(type(value), kinds)


def _is_digest(value: Any) -> bool:
    """Whether it may be a key's text, bytes or hash. Short ones are shared, and so seem to be kept everywhere."""
    return len(value) > 2 if _is_a(value, str | bytes) else _is_a(value, int) and abs(value) > 1000


def _is_active(key: Any) -> bool:
    is_container = _is_a(key, tuple | list | dict)
    return reach.holds_active(key, enters=reach.nowhere) if is_container else moves.is_active(key)


def _depends(key: Any) -> bool:
    return _is_active(key) or bool(_roundings(key))


def _roundings(key: Any) -> list[Place]:
    parts = (key if type(key) in (tuple, list) else [key]) if rounded else ()
    names = (part.tobytes() if type(part) is np.ndarray else part for part in parts)
    return [rounded[name][0] for name in names if _is_a(name, float | int | bytes) and name in rounded]


def _may_match(active: Any, constant: Any) -> bool:
    """A quick test, since arithmetic on arrays comes this way."""
    if type(constant) is not np.ndarray or type(active) is not np.ndarray:
        return type(active) is not np.ndarray or active.size == 1 or not _is_a(constant, float)
    return constant.size > active.size > 0 or (constant.size == active.size > 0 and constant.item(0) == active.item(0))


def _matches(active: Any, constant: Any) -> bool:
    """Whether the constant is equal to it, or has a row that is."""
    with tape.Pause(), contextlib.suppress(ValueError, TypeError):
        own, rows = np.asarray(active).ravel(), np.asarray(constant)
        if own.size and rows.size and not rows.size % own.size and (rows.flat[:: own.size] == own[0]).any():
            return bool((rows.reshape(-1, own.size) == own).all(1).any())
    return False


def _examine(active: Any, constant: Any, outcome: Place | None) -> None:
    def actives(frames: list[FrameType]) -> list[Any]:
        values = (x for frame in frames for x in frame.f_locals.values() if _is_a(x, _NUMBERS))
        return list(filter(moves.is_active, values))

    if _matches(active, constant):
        leaves = [x for x in trees.leaves(constant)[:1] if _is_a(x, float)]
        owner = [constant.base] if _is_a(constant, np.ndarray) and constant.base is not None else []
        _search_state(active, [constant, *leaves, *owner], actives, outcome)


def _search_state(
    active: Any, keys: list[Any], originals: Callable[[list[FrameType]], list[Any]], outcome: Place | None
) -> None:
    """For one of the keys, or else for an old copy of an active value, from which the code may have made the key."""
    frames = kept_state.callers() if tape.is_recording() else []
    site = tuple((frame.f_code, frame.f_lasti) for frame in frames)
    if not frames or _without_keys[site] >= _SEARCHES:
        return
    with tape.Pause():
        states, ids = [state for frame in frames for state in kept_state.states(frame)], set(map(id, keys))
        keepers = [state for state in states if any(not ids.isdisjoint(map(id, x.parts())) for x in state)]
        if not keepers:
            names, values = set().union(*map(kept_state.names_read, frames)), originals(frames)
            keepers = [state for state in states if any(x.name in names and _has_copy(x, values) for x in state)]
        is_noted = keepers and outcome and kept_state.only_notes_result(frames[0])
        if not is_noted and (keepers := kept_state.lasting(keepers)):
            _poison(list(itertools.chain.from_iterable(keepers)), active, outcome, frames[0])
        else:
            _without_keys[site] += 1


def _has_copy(variable: Variable, values: list[Any]) -> bool:
    parts = (part for part in variable.parts() if _is_a(part, (*_NUMBERS, tuple)) and not _is_active(part))
    return any(_size(part) == _size(value) and _matches(value, part) for part in parts for value in values)


def _size(value: Any) -> int:
    return len(value) if _is_a(value, tuple) else np.size(value)


def _poison(state: list[Variable], active: Any, outcome: Place | None, frame: FrameType) -> None:
    """All the poison comes through one number, so that it can be lifted there."""
    found = poison.cause_for(_KEPT, list(reach.walk([active])))
    gate = Cause(_KEPT, found.inputs if found else _roundings(active), {}, _ADVICE)
    gate.unless_used = outcome
    poison.poison(number := poison.renewed(1.0), gate)
    cause = poison.cause_for(_KEPT, [number], _ADVICE)
    assert cause
    stale = [variable for variable in state if not reach.holds_active(variable.value)]
    entries = {id(part) for variable in stale if type(variable.value) in SEARCHED for part in variable.parts()}
    for value in frame.f_locals.values():  # a loop over the entries has taken it out already
        if _is_a(value, float) and id(value) in entries:
            poison.poison(value, cause)
    for holder, key, _, value in stale:
        for cell in value.__closure__ or () if type(value) is FunctionType else ():
            poison.spoil_contents(cell, {}, cause)
        if (new := poison.spoiled(value, cause)) is not value:
            introspection.put(holder, key, new)
        _doubted[id(new)] = new, gate
