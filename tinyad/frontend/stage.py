"""The state of one attempt to stage a call, and the ways in which an attempt can be cut short."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NoReturn, Protocol

from tinyad.frontend.guards import Guards, Origin
from tinyad.ir.builder import Builder
from tinyad.ir.core import FALSE, Block, Op, Value
from tinyad.ir.errors import UnsupportedError
from tinyad.ir.location import UNKNOWN, Location
from tinyad.ir.types import i64


class Restart(BaseException):
    """`Decisions` has changed in a way that affects code already staged, so staging must begin again."""


class Diverged(BaseException):
    """The path being staged always raises at run time."""


class OutOfSteps(BaseException):
    """Staging has used up `History.steps_left`. Unlike a refusal, this leaves no other way to try."""


class TooLong(UnsupportedError):
    """What `OutOfSteps` becomes outside the front end."""


@dataclass
class History:
    """What earlier calls showed about the numbers that a function captures, by path."""

    first_seen: dict[Hashable, str] = field(default_factory=dict)
    varying: set[Hashable] = field(default_factory=set)
    typical: dict[Hashable, int] = field(default_factory=dict)  # the size that each integer was last planned for
    floats_vary: bool = False  # captured floats are inputs from the first call on, and are never compiled in
    tainted: Container[int] = ()  # the ids of texts that a recording has made from active numbers
    derivatives: int = 0  # how many derivatives the recordings around the call will take of it
    may_trace: bool = True  # false if a refused call runs again, and would repeat the effects of tracing
    steps_left: float = math.inf  # for all attempts at the present call together


@dataclass
class Decisions:
    """What earlier attempts found out about one call. Loops and lists are known by their site, a location."""

    static_inputs: set[Hashable] = field(default_factory=set)  # by path; integers and extents are dynamic otherwise
    run_time_lists: dict[Hashable, Any] = field(default_factory=dict)  # with the kind of their items
    tracks_types: bool = False  # the program can tell which type a widened number has
    # This field and the next three hold functions, each identified by its syntax tree. These ones recurse, and so
    # become IR functions.
    recursive: set[Hashable] = field(default_factory=set)
    shared: set[Hashable] = field(default_factory=set)  # they are called so often that no call is inlined
    specialised: set[Hashable] = field(default_factory=set)  # they need all their constant arguments
    inlined: dict[Hashable, UnsupportedError] = field(default_factory=dict)  # with why they cannot be IR functions
    inlines_all: bool = False
    has_outlined: bool = False  # in the last attempt
    # Extents of inputs that stay staged even if small, since a function may recurse on them.
    free_extents: set[int] = field(default_factory=set)
    # These two hold what to report if unrolling proves impossible.
    unrolled_loops: dict[Hashable, UnsupportedError | None] = field(default_factory=dict)
    static_lists: dict[Hashable, UnsupportedError] = field(default_factory=dict)


Changes = dict[int, tuple[Any, Any]]
"""Mutable objects, each with a state. The key is the object's `id`, since lists and dicts cannot be keys."""


@dataclass
class Region:
    """A branch, loop body or derivative that is being staged."""

    opened: int
    isolated: bool = False  # a derivative, whose changes to outer state are dropped
    watched: Block | None = None  # the ops of one statement inside `try`; such a region is not a branch or a loop
    first_change: int | None = None  # how many of those came before it changed anything
    site: Hashable = None  # of a loop that could be unrolled instead
    loop: Op | None = None
    index: Value | None = None
    condition: Any = None  # of a branch
    saved: Changes = field(default_factory=dict)
    changes: Changes = field(default_factory=dict)  # filled on leaving
    generators: dict[int, Any] | None = None  # the outer random states that a derivative draws from, if it may


@dataclass(eq=False)
class LoopMemory:
    """What staging has learnt about one loop, kept for the next pass over the loops around it."""

    learnt: dict[Any, Any] = field(default_factory=dict)  # the kinds that it carries, by each object's address
    inner: dict[Hashable, LoopMemory] = field(default_factory=dict)
    made: dict[Hashable, list[Any]] = field(default_factory=dict)  # in the present pass over its body, by where

    def enrol(self, thing: Any, where: Any) -> tuple[LoopMemory, Hashable, int]:
        """An address for something new, which its counterpart in the next pass will have too."""
        (alike := self.made.setdefault(where, [])).append(thing)
        return self, where, len(alike) - 1

    def within(self, where: Hashable) -> LoopMemory:
        return self.inner.setdefault(self.enrol(None, where)[1:], LoopMemory())


@dataclass
class Callees:
    """What is known about the Python functions that have been called. See `syntax.outlining`."""

    copies: dict[Hashable, dict[Hashable, int]] = field(default_factory=dict)  # the size of each inlined copy
    calls: dict[Hashable, set[Hashable]] = field(default_factory=dict)  # the calls that were not inlined
    constants: dict[Hashable, str | None] = field(default_factory=dict)  # by parameter; None once it has varied
    closures: dict[int, Any] = field(default_factory=dict)  # the first for each of the caller's functions
    staged: dict[Hashable, Any] = field(default_factory=dict)  # by signature
    operands: dict[Value, Value] = field(default_factory=dict)  # for each parameter, in the call that it was made for


class Caller(Protocol):
    """What staged code may ask about the world outside the call. Every answer is guarded; see `inputs.importer`."""

    guards: Guards
    given_arrays: dict[int, Origin]  # by the id of each staged array

    def value(self, origin: Origin) -> Any: ...
    def constant(self, fixed: Any) -> Any: ...
    def attribute(self, owner: Origin, name: str) -> Any: ...
    def field(self, instance: Origin, name: str) -> Any: ...
    def all_fields(self, instance: Origin) -> dict[str, Any]: ...
    def global_variable(self, globals: dict[str, Any], name: str) -> Any: ...
    def library_closure(self, function: FunctionType) -> Any: ...
    def same_object(self, first: Origin, second: Origin) -> bool: ...
    def is_imported(self, value: Any) -> bool: ...
    def floats_within(self, value: Any) -> Iterator[Value]: ...
    def expression_for(self, argument: Value) -> str: ...
    def guard_distinct(self, first: Any, second: Any) -> None: ...


class Stage:
    inputs: Caller

    def __init__(self, decisions: Decisions, history: History | None = None) -> None:
        self.decisions, self.history = decisions, history or History()
        self.body = Block()
        self.generators: list[tuple[Origin, Any]] = []  # the caller's random generators
        # Extra results, each with an action that runs once the call has ended. The action is given the position of its
        # first extra result, and all the results.
        self.after_call: list[tuple[list[Value], Callable[[int, Sequence[Any]], None]]] = []
        self.builder = Builder(self.body)
        self.prelude = Builder(self.body, ops=[])  # describes the inputs, and goes before all that staging emits
        self.suspended: list[Builder] = []  # those of the functions whose calls led to the one being staged
        self.regions: list[Region] = []
        self.loop_sites: dict[Op, Hashable] = {}
        self.integer_paths: dict[Value, Hashable] = {}  # of the inputs that could be made static
        self.extents: dict[Value, int] = {}  # those of the inputs, as they are in this call
        self.swapped: set[Value] = set()  # the inputs that are native copies of byte-swapped arrays
        self.loop_memory = LoopMemory()  # of the innermost loop, or of the function
        self.clock = 0  # counts regions opened, to date mutable objects
        self.cached_since = 0  # when the cached function that is being staged in place was entered, if there is one
        self.copies = 1  # how often unrolling repeats the present point
        self.writes = 0  # counts stores to arrays, which end the life of lazy expressions
        self.stale: list[Any] = []  # containers that may have been changed through an alias
        self.changed_inputs: dict[int, tuple[Any, Location]] = {}  # the caller's containers, or copies of them
        self.calls: list[tuple[object, int]] = []  # the definitions being inlined, each with the clock on entry
        self.recursive_calls = 0
        self.callees = Callees()
        self.is_on_gpu = False
        self.cache_answers: dict[Hashable, Origin] = {}  # from the caller's cached functions and properties
        self.catching: tuple[type[BaseException], ...] = ()  # by the `try` statements around the current point
        self.silent = False  # this code repeats a run that has already printed
        self.export_at_suspension: Callable[[Any], Any] = list
        self._serial = Value(i64).serial
        self.traced = False  # some function had no source, so nothing guards what it read
        self.must_compile = False  # the user has demanded compiled code for some part

    def count_step(self, weight: float = 1) -> None:
        """Gives up on a call that is quicker to record than to stage, unless it must be compiled."""
        last, self._serial = self._serial, Value(i64).serial  # which counts all the values that have been made
        self.history.steps_left -= weight + (self._serial - last - 1) / 2
        if self.history.steps_left < 0 and not (self.must_compile or self.is_on_gpu):
            raise OutOfSteps(self.builder.location)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def passing_over(self, memory: LoopMemory) -> Iterator[None]:
        outer, self.loop_memory, memory.made = self.loop_memory, memory, {}
        try:
            yield
        finally:
            self.loop_memory = outer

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


def count_visit(weight: float = 0.25) -> None:
    """Of a container. Where containers share their items, a walk may take exponentially many paths."""
    if stage := _current.get():
        stage.count_step(weight)


def builder() -> Builder:
    return current().builder


def refusal(cause: str, advice: str = "") -> UnsupportedError:
    return UnsupportedError(cause, advice, builder().location if is_staging() else UNKNOWN)


def refuse(cause: str, advice: str = "") -> NoReturn:
    raise refusal(cause, advice)


def as_template(text: str) -> str:
    """Text as a check's message, in which braces mark details."""
    return text.replace("{", "{{").replace("}", "}}")


def fail(error: type[BaseException], message: str) -> NoReturn:
    """Raises `error` at run time, if this point is reached."""
    builder().check(FALSE, error, as_template(message))
    raise Diverged
