"""Notices when NumPy, SciPy or pandas may have taken a path that serves one exact value, as in `if shift == 0`.

Such a path gives the right value, but its derivative need not be the function's, and the user cannot see it. So the
outermost call of the library is then checked against its neighbourhood, by `tinyad.rules._special_cases`.
"""

from __future__ import annotations

import collections
import contextlib
import importlib
import itertools
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from tinyad.frontend.source import is_rewritten
from tinyad.recorder import memory, tape
from tinyad.recorder.aside import aside
from tinyad.recorder.watching.calling import call
from tinyad.recorder.watching.following import package_with
from tinyad.recorder.watching.rewriting import NUMERIC_LIBRARIES

_NUMBERS = (float, complex, np.inexact, np.ndarray)
_CHECK = "tinyad.rules._special_cases"
_RULES = ("tinyad.rules", "tinyad.ode", "tinyad.recorder.library")
_CHECKS = 3  # of the calls at one place that match in the same way, which are then trusted if they have all passed


class _Watches(threading.local):
    def __init__(self) -> None:
        self.open: list[set[Any]] = []  # for each, the places in the library's code where a value has matched


_watches = _Watches()
_passed: collections.Counter[Any] = collections.Counter()
clear = _passed.clear


def is_numeric(kind: type) -> bool:
    """Whether the class belongs to one of these libraries."""
    return str(kind.__module__).partition(".")[0] in NUMERIC_LIBRARIES


def note(first: Any, second: Any = 0) -> None:
    """Sees a test. Zero matches anything, since it may be what is held against a tolerance."""
    if not _watches.open or not tape.is_recording():
        return
    if type(second) is tuple:  # as in `order in (None, 2)`
        for item in second:
            note(first, item)
    places = [memory.place_of(x) if issubclass(type(x), _NUMBERS) else None for x in (first, second)]
    if any(places) and all(issubclass(type(x), (*_NUMBERS, int, np.integer)) for x in (first, second)):
        with tape.Pause(), contextlib.suppress(ValueError, TypeError):  # the test itself will raise
            a, b = np.asarray(first), np.asarray(second)
            if (is_match := (a == b) | (a == 0 if places[0] else b == 0)).any():
                own, other = (place.positions() if place else 0 for place in places)
                if (is_match & (own != other)).any():
                    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if is_rewritten(frame.f_code))
                    _watches.open[-1].update((frame.f_code, frame.f_lasti) for frame in itertools.islice(frames, 2))


def ruled(result: Any) -> Any:
    """Says that the call being watched has its derivative from the compiler's rule, whatever path it took."""
    _watches.open[-1].clear()
    return result


def watched(function: Any, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`run` makes the call of `function`."""
    matches: set[Any] = set()
    (watches := _watches.open).append(matches)
    try:
        result = run(*args, **kwargs)
    finally:
        if watches.pop() and watches:
            watches[-1] |= matches
    if not matches or result is None or result is NotImplemented or not tape.is_recording():
        return result
    frame = _users_frame(sys._getframe(1))
    if frame is None or _passed[site := (frame.f_code, frame.f_lasti, frozenset(matches))] >= _CHECKS:
        return result
    with tape.Pause(), aside:
        rule = importlib.import_module(_CHECK)
    mended = call(rule.checked, function, args, kwargs, result)
    _passed[site] += 1 if mended is result else -_CHECKS
    return mended


def _users_frame(frame: FrameType | None) -> FrameType | None:
    """None if another watch lies between it and here, or a rule, unless that has left the call to the library."""
    is_left = frame is not None and frame.f_code.co_name == "follow_into"
    while frame is not None and frame.f_code is not watched.__code__:
        if (package := package_with(frame.f_globals)) == "tinyad":
            if frame.f_globals["__name__"].startswith(_CHECK if is_left else _RULES):
                return None
        elif package not in NUMERIC_LIBRARIES:
            return frame
        frame = frame.f_back
    return None
