"""What the other threads of the process can get at, as their frames show."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, FunctionType
from typing import Any

from tinyad.recorder import reach
from tinyad.recorder.watching.following import package_of, package_with


def frames(is_wanted: Callable[[int, FrameType], bool]) -> Iterator[FrameType]:
    """The test is also given the thread."""
    for thread, innermost in sys._current_frames().items():
        frame: FrameType | None = None if thread == threading.get_ident() else innermost
        while frame is not None:
            if is_wanted(thread, frame):
                yield frame
            frame = frame.f_back


def variables_of(chosen: Iterable[FrameType]) -> list[Any]:
    """Their locals, and the globals that they name."""
    found: list[Any] = []
    for frame in chosen:
        found += () if frame.f_locals is frame.f_globals else frame.f_locals.values()
        found += map(frame.f_globals.get, frame.f_code.co_names)
    return found


class Rivals:
    """The threads that run code from the same packages as the functions in `found`, or that serve a pool."""

    def __init__(self, found: Iterable[Any]) -> None:
        own = {package_of(item) for item in found if type(item) is FunctionType}
        self._packages = {"__main__", "concurrent", *filter(reach.is_foreign, own)}

    def variables(self) -> list[Any]:
        return variables_of(frames(lambda _, frame: package_with(frame.f_globals) in self._packages))

    def may_use(self, holders: Iterable[Any], earlier: Iterable[Any] = ()) -> bool:
        """By their variables now, or by `earlier` ones."""
        return not set(map(id, holders)).isdisjoint(
            map(id, reach.walk([*earlier, *self.variables()], reach.is_foreign))
        )
