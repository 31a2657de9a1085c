"""Generators and other iterators that were made before the recording.

A generator keeps the bytecode that it began with, and a `map` the function that it was given, so their work cannot be
followed. While one can reach nothing active, what it gives is constant. Once it can, it counts as native code.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

import numpy as np

from tinyad.frontend.source import is_rewritten
from tinyad.recorder import poison, reach, tape, unseen
from tinyad.recorder.watching.following import is_ignored_module

RESUMABLE: dict[type, str] = {GeneratorType: "gi", CoroutineType: "cr", AsyncGeneratorType: "ag"}
"""Each with the prefix of its attributes."""
_NATIVE = {zip, enumerate, map, filter, type(iter(int, 0)), type(iter(np.empty(0)))}
_NATIVE |= {kind for kind in vars(itertools).values() if isinstance(kind, type)}
_ADVICE = "It was made before the call, so what it computes cannot be followed. Make it inside the function."
_ALWAYS_SEARCHED, _SEARCHED_A_STEP = 64, 200  # steps, and objects

earlier: dict[int, Any] = {}
"""By id, those that the function could reach at its start."""
_states: dict[int, _State] = {}


def note_earlier(found: Iterable[Any]) -> None:
    earlier.update({id(item): item for item in found if type(item) in _NATIVE or type(item) in RESUMABLE})


def is_unseen(iterator: Any) -> bool:
    if (prefix := RESUMABLE.get(type(iterator))) is None:
        return id(iterator) in earlier
    if is_rewritten(getattr(iterator, f"{prefix}_code")) or (frame := getattr(iterator, f"{prefix}_frame")) is None:
        return False
    return not is_ignored_module(frame.f_globals)


def _name(iterator: Any) -> str:
    return f"the {type(iterator).__name__} {getattr(iterator, '__name__', 'object')}"


class _State:
    """All that an iterator can reach. If that is much, it is searched only now and then, and at the end."""

    def __init__(self, iterator: Any) -> None:
        self.iterator, self.found = iterator, [iterator]
        self.steps = self.next_search = 0
        self.has_run_unsearched = False

    def is_constant(self) -> bool:
        """For the step that is about to be taken."""
        self.steps += 1
        if self.steps < self.next_search:
            self.has_run_unsearched = True
            return True
        self.check()
        self.found = list(reach.walk([self.iterator]))
        if any(map(reach.is_active, self.found)):
            return False
        size = sum(len(item) if type(item) in (list, tuple, dict, set) else 1 for item in self.found)
        self.next_search = self.steps + (size // _SEARCHED_A_STEP if self.steps > _ALWAYS_SEARCHED else 0)
        return True

    def check(self) -> None:
        if self.has_run_unsearched:
            _refuse_active(self.iterator, self.found)
            self.has_run_unsearched = False


def _refuse_active(iterator: Any, roots: Iterable[Any]) -> None:
    if cause := poison.cause_for(_name(iterator), list(reach.walk(roots)), _ADVICE):
        raise cause.error()


def _state_of(iterator: Any) -> _State:
    return _states.get(id(iterator)) or _states.setdefault(id(iterator), _State(iterator))


def resume(method: Callable[..., Any], iterator: Any, /, *args: Any) -> Any:
    """`method(iterator, *args)`, which lets it run to its next item."""
    if not tape.is_recording() or not is_unseen(iterator):
        return method(iterator, *args)
    if not reach.holds_active(*args) and _state_of(iterator).is_constant():
        return method(iterator, *args)

    def step(iterator: Any, *args: Any) -> Any:
        try:
            return False, method(iterator, *args)
        except StopIteration as stop:
            return True, stop.value

    (has_ended, value), cause = unseen.run_unseen(step, (iterator, *args), {}, _name(iterator), _ADVICE)
    assert cause
    tape.taint(iterator, cause)
    if has_ended:
        raise StopIteration(poison.spoiled(value, cause))
    return poison.spoiled(value, cause)


def watch_awaited(awaitable: Any, *given: Any) -> None:
    """An event loop resumes a coroutine out of sight, so that must never reach anything active."""
    if is_unseen(awaitable):
        state = _state_of(awaitable)
        state.found, state.has_run_unsearched = list(reach.walk([*state.found, *given])), True
        _refuse_active(awaitable, state.found)


class Watched:
    """Takes an iterator's place where native code is to draw from it."""

    def __init__(self, iterator: Any) -> None:
        self._iterator = iterator

    def __iter__(self) -> Watched:
        return self

    def __next__(self) -> Any:
        return resume(next, self._iterator)

    def __getattr__(self, name: str) -> Any:
        if name not in ("send", "throw", "close"):
            return getattr(vars(self).get("_iterator"), name)
        method = getattr(type(self._iterator), name)
        return lambda *args: resume(method, self._iterator, *args)


def check() -> None:
    for state in list(_states.values()):
        state.check()


def clear() -> None:
    earlier.clear()
    _states.clear()
