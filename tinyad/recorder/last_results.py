"""Caches of the last result, as in `if x != self.last: self.last, self.value = x, f(x)`.

If an active value is found equal to a constant that the code keeps between calls, all else that it keeps may be a stale
result, and is poisoned. The test, the key and the result may each be in the hands of another function.
"""

from __future__ import annotations

import collections
import contextlib
import dis
import functools
import itertools
import sys
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from tinyad.frontend.source import is_rewritten, original_code
from tinyad.recorder import introspection, moves, poison, reach, tape, trees
from tinyad.recorder.watching.following import package_with, running

_ADVICE = "That call's argument was equal to this one's, so it was not computed again. Clear or turn off the cache."
_KEYS = (float, np.ndarray, tuple, list, dict)
_MUTATORS = frozenset({"append", "appendleft", "add", "extend", "insert", "update", "setdefault"})
_FLOATS = frozenset({float, np.float64})
_SEARCHED = (list, set, collections.deque)
_METHOD_LOADS = ("LOAD_METHOD", "LOAD_ATTR")
_CALLERS = 4  # how far a test may be from the object that keeps the key
_PARTS = 200  # of a kept object, searched for the key

_not_keys: dict[tuple[CodeType, int], Any] = {}
"""The constants that a piece of code has compared, and that nothing keeps."""
clear = _not_keys.clear

Place = tuple[Any, Any, Any]
"""A holder, a key, and the value there."""


def compare(first: Any, second: Any) -> None:
    """Sees a test for equality, or of a distance."""
    if type(first) is type(second) is float and first != second:
        return
    is_digest = tape.taints and _is_digest(first) and _is_digest(second)
    if not (is_digest or (isinstance(first, _KEYS) and isinstance(second, _KEYS))) or not tape.is_recording():
        return
    if (is_first := _is_active(first)) == _is_active(second):
        return
    active, constant = (first, second) if is_first else (second, first)
    with tape.Pause(), contextlib.suppress(ValueError, TypeError):
        if not np.array_equal(first, second) or not (frames := list(itertools.islice(_callers(), _CALLERS))):
            return
        if (seen := (frames[0].f_code, id(constant))) in _not_keys:
            return
        states = (places for frame in frames for places in _states(frame))
        keys = [constant, *[x for x in trees.leaves(constant)[:1] if x is not constant and isinstance(x, float)]]
        if keepers := [places for places in states if any(_holds(x, key) for _, _, x in places for key in keys)]:
            _poison(list(itertools.chain.from_iterable(keepers)), active, frames)
        else:
            _not_keys[seen] = constant


def search(key: Any, container: Any) -> None:
    """Sees a test with `in`. A dict's items are checked as they are fetched."""
    if type(container) not in _SEARCHED:
        return
    if _FLOATS.issuperset(map(type, key if type(key) in (tuple, list) else [key])) and _is_active(key):
        with contextlib.suppress(ValueError):  # an item is an array
            for item in [item for item in container if item == key] if key in container else ():
                compare(key, item)


def compare_inputs(inputs: Sequence[Any]) -> None:
    """Of compiled code that tests some of them against each other."""
    constants: dict[Any, list[Any]] = collections.defaultdict(list)
    keyed = [(x.shape if isinstance(x, np.ndarray) else x, x) for x in inputs if isinstance(x, float | np.ndarray)]
    for key, value in keyed:
        constants[key] += [] if moves.is_active(value) else [value]
    for key, value in keyed:
        for constant in constants[key] if moves.is_active(value) else ():
            compare(value, constant)


def is_filled_by_callers(mapping: Any) -> bool:
    """Whether the code that is running stores items in it, which makes it a cache and not a table."""
    states = (places for frame in itertools.islice(_callers(), _CALLERS) for places in _states(frame))
    return any(value is mapping for places in states for _, _, value in places)


def _is_digest(value: Any) -> bool:
    """Whether it may be a key's text, bytes or hash. Short ones are shared, and so seem to be kept everywhere."""
    return len(value) > 4 if isinstance(value, str | bytes) else isinstance(value, int) and abs(value) > 1000


def _is_active(key: Any) -> bool:
    is_container = isinstance(key, tuple | list | dict)
    return reach.holds_active(key, enters=reach.nowhere) if is_container else moves.is_active(key)


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if reach.is_foreign(package_with(frame.f_globals)) and is_rewritten(frame.f_code):
            yield frame
        frame = frame.f_back


def _holds(value: Any, constant: Any) -> bool:
    if value is constant or (issubclass(type(value), np.ndarray) and getattr(constant, "base", None) is value):
        return True
    parts = itertools.islice(reach.walk([value], reach.nowhere), _PARTS)
    return not callable(value) and any(part is constant or _has_item(part, constant) for part in parts)


def _has_item(container: Any, item: Any) -> bool:
    if type(container) not in (dict, tuple, *_SEARCHED):
        return False
    items = container.values() if type(container) is dict else container
    return any(each is item for each in itertools.islice(items, _PARTS))


def _poison(places: list[Place], active: Any, frames: list[FrameType]) -> None:
    cause = poison.cause_for("a result that was kept from an earlier call", list(reach.walk([active])), _ADVICE)
    assert cause
    stale = [place for place in places if not reach.holds_active(place[2])]
    for variable in frames[0].f_locals.values():  # a loop over the entries has taken it out already
        if isinstance(variable, float) and any(type(x) in _SEARCHED and _holds(x, variable) for _, _, x in stale):
            poison.poison(variable, cause)
    for holder, key, value in stale:
        for cell in value.__closure__ or () if type(value) is FunctionType else ():
            poison.spoil_contents(cell, {}, cause)
        if (new := poison.spoiled(value, cause)) is not value:
            introspection.put(holder, key, new)


def _states(frame: FrameType) -> Iterator[list[Place]]:
    """What is assigned to after it is set up: in the objects that the frame names, its closure and its module."""
    own, variables = frame.f_code.co_consts[-1].code, frame.f_locals
    for value in (*variables.values(), *map(frame.f_globals.get, own.co_names)):
        if attributes := _attributes(value):
            methods = (member for base in type(value).__mro__ for member in vars(base).values())
            yield _assigned(attributes, "ATTR", [own, *_codes(methods)])
    for name in own.co_varnames[: own.co_argcount + own.co_kwonlyargcount]:
        if type(variables.get(name)) is dict and name in _writes(own, "FAST")[1]:
            yield [(None, None, variables[name])]
    closures = (zip(own.co_freevars, function.__closure__ or (), strict=True) for function in running(frame.f_code))
    cells = [(cell, None, name) for name, cell in itertools.chain.from_iterable(closures)]
    siblings = (value for cell, _, _ in cells for value in introspection.contents(cell).values())
    yield _assigned(cells, "DEREF", [own, *_codes(siblings)])
    used = [(frame.f_globals, name, name) for name in frame.f_globals if not name.startswith("__")]
    neighbours = (x for x in frame.f_globals.values() if type(x) is FunctionType and x.__globals__ is frame.f_globals)
    yield _assigned(used, "GLOBAL", [own, *_codes(neighbours)])


def _attributes(owner: Any) -> list[tuple[Any, Any, str]]:
    if issubclass(type(owner), type):
        return [(owner, name, name) for name in vars(owner) if reach.is_users(owner)]
    own = introspection.attributes_of(owner)
    slots = [(owner, slot, slot.__name__) for slot in introspection.slots_of(type(owner))]
    return [*((own, name, name) for name in own), *slots]


def _codes(members: Iterator[Any]) -> Iterator[CodeType]:
    for member in members:
        for function in (member.fget, member.fset) if issubclass(type(member), property) else (member,):
            if type(function) is FunctionType and function.__name__ not in ("__init__", "__post_init__"):
                yield original_code(function)


def _assigned(variables: list[tuple[Any, Any, str]], kind: str, codes: list[CodeType]) -> list[Place]:
    """Those that the code assigns to, and the containers and arrays in which it assigns to an item."""
    stored, changed = (set().union(*names) for names in zip(*(_writes(code, kind) for code in codes), strict=True))
    places = []
    for holder, key, name in variables:
        contents = vars if issubclass(type(holder), type) else introspection.contents
        value = contents(holder).get(key) if name in changed else None
        if name in stored or issubclass(type(value), np.ndarray | list | dict | set | collections.deque):
            places.append((holder, key, value))
    return places


@functools.lru_cache(maxsize=4096)
def _writes(code: CodeType, kind: str) -> tuple[set[str], set[str]]:
    """The variables of this kind that it assigns to, and those that it may change in any way."""
    instructions = list(dis.get_instructions(code))
    stored = {each.argval for each in instructions if each.opname == f"STORE_{kind}"}
    targets = [each.positions for each in instructions if each.opname in ("STORE_SUBSCR", "STORE_SLICE")]
    targets += [each.positions for each in instructions if each.opname in _METHOD_LOADS and each.argval in _MUTATORS]
    starts = {(span.lineno, span.col_offset) for span in targets if span}
    loaded = ((each.argval, each.positions) for each in instructions if each.opname.startswith(f"LOAD_{kind}"))
    names = [
        name for name, span in loaded if span and ((span.lineno, span.col_offset) in starts or type(name) is tuple)
    ]
    return stored, stored | {name[-1] if type(name) is tuple else name for name in names}
