"""A function that does not compile, as it was when JAX traced a call of it.

JAX makes the call later, and by then the code that it traced may have changed what the function reads.
"""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import reach
from tinyad.recorder.closures import Copier
from tinyad.recorder.snapshots import Snapshot

_waiting: weakref.WeakSet[Traced] = weakref.WeakSet()
_lock = threading.RLock()


class Traced:
    """Until the first call it watches `held`. If that changes, the calls go to a private copy."""

    def __init__(self, held: Any) -> None:
        found = list(reach.walk([held], reach.is_foreign))
        arrays = {id(item): item.copy() for item in found if type(item) is np.ndarray}
        self._held, self._copy, self._is_lost = held, Copier(arrays).copy(held), False
        self._watch()
        _waiting.add(self)

    def _watch(self) -> None:
        self._snapshots = [Snapshot(reach.walk([root], reach.is_foreign)) for root in (self._held, self._copy)]

    def _look(self) -> None:
        original, copy = self._snapshots
        if original.changed():
            self._held, self._is_lost = self._copy, self._is_lost or bool(copy.changed())

    def take(self) -> Any:
        """Every call is decided before the first one runs, since that may change things as any call does."""
        with _lock:
            while _waiting:
                (traced := _waiting.pop())._look()
                traced._snapshots, traced._copy = [], None
        if self._is_lost:
            raise UnsupportedError(
                "a class or a module that the function reads was changed while JAX was tracing",
                "Pass the value that changes as an argument.",
            )
        return self._held


@contextlib.contextmanager
def trial_run() -> Iterator[None]:
    """What a function does when it is run for its shapes is no change by the traced code."""
    with _lock:
        for traced in _waiting:
            traced._look()
    try:
        yield
    finally:
        with _lock:
            for traced in _waiting:
                traced._watch()
