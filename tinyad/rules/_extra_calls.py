"""A rule calls a solver's callback again. That must not show in anything that the function goes on to use.

The calls go to a private copy, but it shares classes, modules, constant arrays and random generators with the original.
"""

from __future__ import annotations

import contextlib
import pickle
import random
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tinyad.recorder import reach, tape
from tinyad.recorder.closures import is_native_iterator, private_iterator
from tinyad.recorder.library.threads import held_by_other_threads
from tinyad.recorder.rules import unfollowed
from tinyad.recorder.snapshots import Snapshot, state_of
from tinyad.rules._callbacks import NoDerivative

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_DRAWS = "Its callback draws random numbers, so it poses another problem on each call. Draw them before the solve."
_WORKSPACE = 1000  # elements; a larger array is taken for data or scratch, and would be slow to compare


class ExtraCalls:
    """Each `with` block takes back what calls of the callbacks change, and raises NoDerivative if they have drawn."""

    def __init__(self, callbacks: Any) -> None:
        self._generators, self._shared = unfollowed(_shared_by, callbacks)
        self._has_iterators = unfollowed(any, map(is_native_iterator, self._shared))

    @contextlib.contextmanager
    def unseen(self) -> Iterator[None]:
        draws, snapshot = unfollowed(self._begin)
        try:
            yield
        finally:
            unfollowed(_take_back, snapshot)
            if unfollowed(_rewind, draws):
                raise NoDerivative(_DRAWS)

    def of(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call_unseen(*args: Any) -> Any:
            with self.unseen():
                return function(*args)

        return call_unseen

    def _begin(self) -> tuple[dict[Any, bytes], Snapshot]:
        found = list(self._generators)
        if all(stretch.thread == threading.get_ident() for stretch in tape.open_stretches):  # or others may be drawing
            found += [np.random.mtrand._rand, vars(random)["_inst"]]
        sources = [getattr(item, "bit_generator", item) for item in found if not isinstance(item, random.SystemRandom)]
        snapshot = Snapshot(self._shared)
        if self._has_iterators and _are_ours(self._shared):
            snapshot.substitute(private_iterator)
        return {source: _state(source) for source in sources}, snapshot


def _shared_by(callbacks: Any) -> tuple[list[Any], list[Any]]:
    """The generators, and the rest. The objects of NumPy, SciPy and pandas look after their own parts."""
    found = list(reach.walk([callbacks]))
    code = [item for item in found if issubclass(type(item), (type, *reach.CODE))]
    reached = set(map(id, found))
    named = [value for item in code for value in (state_of(item) or {}).values() if id(value) in reached]
    inner = [item for item in reach.walk(named, reach.nowhere) if not issubclass(type(item), np.ndarray)]
    libraries = [x for x in found if type(x).__module__.startswith(("numpy.", "scipy.", "pandas."))]
    theirs = set(map(id, reach.walk(libraries, reach.nowhere)))
    small = [item for item in found if type(item) is np.ndarray and item.size <= _WORKSPACE]
    shared = {id(item): item for item in (*code, *inner, *small) if id(item) not in theirs}
    return [item for item in found if issubclass(type(item), _GENERATORS)], list(shared.values())


def _are_ours(holders: list[Any]) -> bool:
    """Otherwise a change may be another thread's, and must stay."""
    if not all(thread.daemon or thread is threading.current_thread() for thread in threading.enumerate()):
        return False
    return set(map(id, holders)).isdisjoint(map(id, reach.walk(list(held_by_other_threads()))))


def _take_back(snapshot: Snapshot) -> None:
    if (changed := snapshot.changed()) and _are_ours(changed):
        snapshot.restore()


def _state(source: Any) -> bytes:
    return pickle.dumps(source.__getstate__())


def _rewind(states: dict[Any, bytes]) -> bool:
    """Puts back any generator that has moved. One that is seeded anew has not."""
    moved = [source for source, state in states.items() if _state(source) != state]
    for source in moved:
        source.__setstate__(pickle.loads(states[source]))
    return bool(moved)
