"""The state of one attempt to stage a call, and the ways in which an attempt can be cut short."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

from tinyad.ir.builder import Builder
from tinyad.ir.core import FALSE, Block
from tinyad.ir.errors import UnsupportedError
from tinyad.ir.location import UNKNOWN

if TYPE_CHECKING:
    from tinyad.frontend.heap import Region
    from tinyad.frontend.inputs import Inputs


class Restart(BaseException):
    """`Decisions` has changed in a way that affects code already staged, so staging must begin again."""


class Diverged(BaseException):
    """The path being staged always raises at run time."""


@dataclass
class Decisions:
    """What earlier attempts found out about a function."""

    static_inputs: set[Hashable] = field(default_factory=set)  # by path; integers and extents are dynamic otherwise
    varying_inputs: set[Hashable] = field(default_factory=set)  # captured numbers that have been seen to change
    captured_numbers: dict[Hashable, str] = field(default_factory=dict)
    unrolled_loops: set[Hashable] = field(default_factory=set)  # by location
    run_time_lists: dict[Hashable, Any] = field(default_factory=dict)  # the kind of item, by place of creation


class Stage:
    inputs: Inputs

    def __init__(self, decisions: Decisions) -> None:
        self.decisions = decisions
        self.body = Block()
        self.builder = Builder(self.body)
        self.regions: list[Region] = []
        self.clock = 0  # counts regions opened, to date mutable objects
        self.writes = 0  # counts stores to arrays, which end the life of lazy expressions
        self.spoiled = 0  # counts containers that were made unreadable
        self.calls: list[object] = []  # the definitions being inlined
        self.recursive_calls = 0
        self.catching: tuple[type[BaseException], ...] = ()  # by the `try` statements around the current point
        self.silent = False  # this code repeats a run that has already printed
        self.traced = False  # some function had no source, so nothing guards what it read

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def building_with(self, other: Builder) -> Iterator[None]:
        usual, self.builder = self.builder, other
        try:
            yield
        finally:
            self.builder = usual


_current: ContextVar[Stage | None] = ContextVar("stage", default=None)


def is_staging() -> bool:
    return _current.get() is not None


def current() -> Stage:
    stage = _current.get()
    if stage is None:
        raise UnsupportedError(
            "a value from inside a compiled function was used after the call",
            "Return it from the function instead; has_aux=True does so beside a gradient.",
        )
    return stage


def builder() -> Builder:
    return current().builder


def refuse(cause: str, advice: str = "") -> NoReturn:
    raise UnsupportedError(cause, advice, builder().location if is_staging() else UNKNOWN)


def as_template(text: str) -> str:
    """Text as a check's message, in which braces mark details."""
    return text.replace("{", "{{").replace("}", "}}")


def fail(error: type[BaseException], message: str) -> NoReturn:
    """Raises `error` at run time, if this point is reached."""
    builder().check(FALSE, error, as_template(message))
    raise Diverged
