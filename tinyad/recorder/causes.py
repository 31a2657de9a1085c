"""Why a value has no derivative, and the error that says so in the terms of the user's code."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import Any

import numpy as np

from tinyad.frontend.registry import display_name
from tinyad.ir.errors import UnsupportedError
from tinyad.ir.location import UNKNOWN, Location
from tinyad.recorder import reach
from tinyad.recorder.places import Place


class Cause:
    """A call that has no derivative. `given` has, by id, the objects that were there before it."""

    def __init__(self, function: Any, inputs: Sequence[Place], given: dict[int, Any], advice: str = "") -> None:
        self.function, self.inputs, self.given, self.advice = function, inputs, given, advice
        self.calls = list(_calls(sys._getframe(1)))
        self.is_certain = False  # whether the result counts as depending on it, since that cannot be traced
        self.is_exact = False  # whether integers made from it are tainted too
        self.unless_used: Place | None = None  # it is no cause after all if the result depends on this
        self.spelling: tuple[str, Any, tuple[Any, ...]] | None = None  # the text that it made, and the call
        self.pickled: tuple[bytes, list[Any]] | None = None  # the bytes that it made, and the floats in them

    def error(self) -> UnsupportedError:
        """It names the last call from the user's code into a library, and not what that went on to call."""
        own, location = self.function if isinstance(self.function, str) else public_name(self.function), UNKNOWN
        entered: list[str] = []
        for code, offset, module in reversed(self.calls):
            if reach.is_foreign(package := module.partition(".")[0]):
                location, entered = _located(code, offset, location), []
            elif package in ("numpy", "scipy", "pandas"):
                entered.append(_public(module, code.co_qualname))
        if self.advice:
            return UnsupportedError(f"the result depends on {own}", self.advice, location)
        name = next((name for name in entered if "._" not in name and "<" not in name), own)
        return UnsupportedError(
            f"the result depends on {name}, which {'is' if name == own else 'calls'} native code with no derivative",
            "Put the call in a function of the numbers that it depends on, and give that a rule with "
            "tinyad.custom_derivative; see docs/custom_rules.md. To hold its result constant, use stop_gradient.",
            location,
        )


def _calls(frame: FrameType | None) -> Iterator[tuple[CodeType, int, str]]:
    """The frames between here and the start of the recording, innermost first."""
    while frame is not None and frame.f_globals.get("__name__") != "tinyad.recorder.recording":
        yield frame.f_code, frame.f_lasti, str(frame.f_globals.get("__name__"))
        frame = frame.f_back


def _located(code: CodeType, offset: int, caller: Location) -> Location:
    line, end_line, start, end = list(code.co_positions())[max(offset, 0) // 2]
    text = linecache.getline(code.co_filename, line or 0).rstrip()
    start, end = (
        len(text.encode()[:at].decode(errors="ignore")) for at in (start or 0, end if end_line == line else None)
    )
    return Location(code.co_filename, line or 0, code.co_name, text, start, end, caller)


def _public(module: str, name: str) -> str:
    """By the shortest path that leads to it."""
    parts, head = module.split("."), name.partition(".")[0]
    own = getattr(sys.modules.get(module), head, None)
    homes = (".".join(parts[:count]) for count in range(1, len(parts) + 1))
    home = next((home for home in homes if vars(sys.modules.get(home, sys)).get(head, homes) is own), module)
    return f"{home}.{name.removesuffix('.__init__').removesuffix('.__call__')}"


def public_name(function: Any) -> str:
    special = vars(sys.modules.get("scipy.special", sys))
    if isinstance(function, np.ufunc) and function.__name__ in special:
        return f"scipy.special.{function.__name__}"
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", None)
    is_found = module and name and module != "builtins" and hasattr(sys.modules.get(module), name.partition(".")[0])
    return _public(str(module), str(name)) if is_found else display_name(function)
