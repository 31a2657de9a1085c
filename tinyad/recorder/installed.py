"""Tells a large installed package, such as SymPy or Matplotlib, from the user's own code and from small packages."""

from __future__ import annotations

import collections
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from types import CellType, FrameType, FunctionType
from typing import Any

from tinyad.recorder import tape
from tinyad.recorder.watching.following import LIBRARIES, package_with

LARGE = 30
"""So many modules of one package have been imported."""


def is_large(package: str) -> bool:
    return package in _large_packages(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _large_packages(modules: int) -> frozenset[str]:
    with tape.Pause():  # `pathlib` may be followed, and its hooks would ask again
        counts = collections.Counter(name.partition(".")[0] for name in list(sys.modules))
        large = {package for package, count in counts.items() if count >= LARGE} - LIBRARIES - {"tinyad"}
        return frozenset(filter(is_installed, large))


def is_installed(package: str) -> bool:
    with tape.Pause():
        file = getattr(sys.modules.get(package), "__file__", None)
        return bool(file and any(map(_is_site, Path(file).parents[:2])))


@functools.cache
def _is_site(folder: Path) -> bool:
    return any(folder.glob("*.dist-info"))


class FirstCalls:
    """A context that reports each function of a large package just before it first runs, though it is not followed.

    The report is a function with the same code and globals. A debugger's own tracing goes on as it did.
    """

    def __init__(self, report: Callable[[FunctionType], None]) -> None:
        self._report = report
        self._seen: dict[int, Any] = {}

    def __enter__(self) -> None:
        self._outer = sys.gettrace()
        sys.settrace(self._on_call)

    def __exit__(self, *_: object) -> None:
        sys.settrace(self._outer)

    def _on_call(self, frame: FrameType, event: Any, arg: Any) -> Any:
        if id(code := frame.f_code) not in self._seen:
            self._seen[id(code)] = code
            if is_large(package_with(frame.f_globals)):
                cells = tuple(CellType() for _ in code.co_freevars)
                self._report(FunctionType(code, frame.f_globals, closure=cells))
        return self._outer and self._outer(frame, event, arg)
