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
from tinyad.recorder.other_threads import Rivals
from tinyad.recorder.rules import unfollowed
from tinyad.recorder.snapshots import Snapshot, held_by
from tinyad.rules._callbacks import NoDerivative

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_DRAWS = "Its callback draws random numbers, so it poses another problem on each call. Draw them before the solve."
_WORKSPACE = 1000  # elements; a larger array is taken for data or scratch, and would be slow to compare


class ExtraCalls:
    """Each `with` block takes back what calls of the callbacks change, and raises NoDerivative if they have drawn."""

    def __init__(self, callbacks: Any) -> None:
        self._generators, self._shared = unfollowed(_shared_by, callbacks)
        self._rivals = unfollowed(Rivals, self._shared)
        self._has_iterators = unfollowed(any, map(is_native_iterator, self._shared))

    @contextlib.contextmanager
    def unseen(self) -> Iterator[None]:
        draws, (snapshot, elsewhere) = unfollowed(self._draws), unfollowed(self._snapshot)
        try:
            yield
        finally:
            unfollowed(self._take_back, snapshot, elsewhere)
            if unfollowed(_rewind, draws):
                raise NoDerivative(_DRAWS)

    def of(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """For one that is called very often. A first call tells whether it draws, which is slow to check."""
        is_first = True

        def call_unseen(*args: Any) -> Any:
            nonlocal is_first
            if is_first or self._has_iterators:
                is_first = False
                with self.unseen():
                    return function(*args)
            snapshot, elsewhere = unfollowed(self._snapshot)
            try:
                return function(*args)
            finally:
                unfollowed(self._take_back, snapshot, elsewhere)

        return call_unseen

    def _draws(self) -> dict[Any, bytes]:
        found = list(self._generators)
        if all(stretch.thread == threading.get_ident() for stretch in tape.open_stretches):  # or others may be drawing
            found += [np.random.mtrand._rand, vars(random)["_inst"]]
        sources = [getattr(item, "bit_generator", item) for item in found if not isinstance(item, random.SystemRandom)]
        return {source: _state(source) for source in sources}

    def _snapshot(self) -> tuple[Snapshot, list[Any]]:
        snapshot, elsewhere = Snapshot(self._shared), self._rivals.variables()
        if self._has_iterators and not self._rivals.may_use(self._shared):
            snapshot.substitute(private_iterator)
        return snapshot, elsewhere

    def _take_back(self, snapshot: Snapshot, elsewhere: list[Any]) -> None:
        """A change that may be another thread's must stay."""
        if (changed := snapshot.changed()) and not self._rivals.may_use(changed, elsewhere):
            snapshot.restore()


def _shared_by(callbacks: Any) -> tuple[list[Any], list[Any]]:
    """The generators, and the rest. The objects of NumPy, SciPy and pandas look after their own parts."""
    found = reach.changeable([callbacks])
    code = [item for item in found if issubclass(type(item), (type, *reach.CODE))]
    reached = set(map(id, found))
    named = [value for item in code for value in (held_by(item) or {}).values() if id(value) in reached]
    inner = [item for item in reach.walk(named, reach.nowhere) if not issubclass(type(item), np.ndarray)]
    libraries = [x for x in found if str(type(x).__module__).startswith(("numpy.", "scipy.", "pandas."))]
    theirs = set(map(id, reach.walk(libraries, reach.nowhere)))
    small = [item for item in found if type(item) is np.ndarray and item.size <= _WORKSPACE]
    shared = {id(item): item for item in (*code, *inner, *small) if id(item) not in theirs}
    return [item for item in found if issubclass(type(item), _GENERATORS)], list(shared.values())


def _state(source: Any) -> bytes:
    return pickle.dumps(source.__getstate__())


def _rewind(states: dict[Any, bytes]) -> bool:
    """Puts back any generator that has moved. One that is seeded anew has not."""
    moved = [source for source, state in states.items() if _state(source) != state]
    for source in moved:
        source.__setstate__(pickle.loads(states[source]))
    return bool(moved)
