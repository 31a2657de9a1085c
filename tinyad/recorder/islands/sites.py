"""The places at which a recorded function may hand over to compiled code, and when it does.

A loop is handed over once it has been recorded for long enough, at the start of any iteration. A function hands over
its *tail*: all that follows the last statement which is known not to compile. That is tried when samples of the stack
show the function to be hot, and at once for the function whose refusal started the recording.
"""

from __future__ import annotations

import ast
import collections
import dis
import inspect
import itertools
import sys
from collections.abc import Iterable, Iterator
from time import perf_counter
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from tinyad import options
from tinyad.driver.variants import compiling_seconds
from tinyad.frontend.source import find_source, original_code
from tinyad.frontend.stage import TooLong
from tinyad.frontend.syntax.liveness import breaks
from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import accounts, compiled, memory, reach, tape
from tinyad.recorder.hooks import iteration
from tinyad.recorder.islands.outlining import Loop, Outline, items_left
from tinyad.recorder.kernels import Kernel
from tinyad.recorder.watching import following
from tinyad.recorder.watching.following import package_with
from tinyad.recorder.watching.rewriting import rewrite

HOT = 0.05
"""Seconds of recording, over all calls, after which compiling is tried."""
_WORTH_A_CALL = 300e-6  # seconds of recording, at each entry
_WORTH_COMPILING = 20_000  # estimated cycles, at each entry
_COMPILING_AN_OP = 2e-3  # seconds, with its derivative
_MAX_REFUSALS, _FEW_ITERATIONS = 8, 16
_FIRST_BATCH, _BATCH_SECONDS = 64, 0.25
_SIZED, _NEVER = (range, list, tuple), itertools.repeat(False)
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_BACKWARD = frozenset(code for name, code in dis.opmap.items() if "BACKWARD" in name)

Results = tuple[Any, ...] | None


def _is_on() -> bool:
    return tape.is_recording() and not options.active.record


def _entered(outline: Outline, part: int | Loop, frame: FrameType, **items: Any) -> tuple[Kernel, Any]:
    variables, (names, required) = dict(frame.f_locals), outline.inputs(part)
    if not variables.keys() >= required:
        raise UnsupportedError("a variable is not bound yet")
    given = {name: variables[name] for name in names if name in variables} | items
    function = FunctionType(outline.region(part, bool(items), tuple(given)), frame.f_globals)
    return compiled.enter_unasked(function, tuple(given.values()))


def _run(name: str, kernel: Kernel, inputs: Any) -> tuple[Any, ...]:
    """The variables that a loop leaves."""
    return tuple(compiled.run_or_undo(name, kernel, inputs))


class LoopSite:
    def __init__(self, outline: Outline, loop: Loop, parent: LoopSite | None) -> None:
        self.outline, self.loop, self._parent = outline, loop, parent
        self.name = f"the loop at {outline.code.co_filename}:{loop.lineno}"
        self.seconds, self.entries, self.due = 0.0, 0, HOT
        self.is_compiled = False  # whether to try the whole loop, with its head, at the next entry
        self.is_refused = False  # whether even its body has failed to compile
        self.batch, self._variants = _FIRST_BATCH, 0

    def start(self, iterable: Any = itertools.repeat(None)) -> Iterable[tuple[Any, bool]]:  # noqa: B008
        is_short = type(iterable) in _SIZED and len(iterable) < _FEW_ITERATIONS
        if is_short and self.entries > _FIRST_BATCH and self.seconds < _WORTH_A_CALL * self.entries:
            return zip(iterable, _NEVER, strict=False)  # timing it would take longer than it does
        self.entries += 1
        return _Run(self, iterable)

    def is_due(self, iterations: int) -> bool:
        """Whether to try compiling now. For its first second, a loop around it has the first claim."""
        is_left = self._parent is not None and not self._parent.is_refused and self.seconds < 1
        # The time of a few iterations is mostly that of meeting their code, which is spent only once.
        is_early = iterations < _FEW_ITERATIONS and self.seconds < 10 * HOT
        if is_left or is_early or self.seconds < _WORTH_A_CALL * self.entries or not _is_on():
            self.due = self.seconds + HOT
        return self.seconds >= self.due

    def enter(self, frame: FrameType, **items: Any) -> tuple[Kernel, Any]:
        """A loop that needs one variant after another, as for lists of many lengths, has to earn each."""
        before = compiling_seconds()
        entered = _entered(self.outline, self.loop, frame, **items)
        self._variants += compiling_seconds() > before
        is_earned = (
            self.seconds > _COMPILING_AN_OP * entered[0].size * self._variants or accounts.can_afford_compiling()
        )
        if compiling_seconds() > before and self._variants > 1 and not is_earned:
            raise TooLong("it would have to be compiled again")
        return entered

    def give_up(self, refusal: Exception) -> None:
        self.is_compiled, self.is_refused, self.due = False, True, 8 * self.seconds + HOT
        accounts.note_refusal(self.name, refusal)

    def run_whole(self, frame: FrameType | None = None) -> Results:
        """None if it is to be recorded."""
        if not _is_on():
            return None
        try:
            found = _run(self.name, *self.enter(frame or sys._getframe(1)))
        except UnsupportedError as refusal:
            self.is_compiled = False
            if isinstance(self.loop, ast.While):
                self.give_up(refusal)
            return None
        self.due = 0.0
        return found


class _Run:
    """One execution of a loop. It gives each item with whether to call `take_over`."""

    def __init__(self, site: LoopSite, iterable: Any) -> None:
        self._site, self._iterable, self._count = site, iterable, 0
        self._iterator: Any = iter(iteration.elements(iterable))
        self._drawn: collections.deque[Any] = collections.deque()
        self._error: Exception | None = None

    def __iter__(self) -> Iterator[tuple[Any, bool]]:
        site, drawn, last = self._site, self._drawn, perf_counter()
        try:
            for item in self._iterator:
                now = perf_counter()
                site.seconds, last = site.seconds + now - last, now
                yield item, site.seconds >= site.due and site.is_due(self._count)
                self._count += 1
                while drawn:
                    yield drawn.popleft(), False
                if self._error:
                    raise self._error
                if self._iterator is None:
                    return
                if self._count > _FEW_ITERATIONS and site.seconds < site.due:  # the clock is read less and less often
                    untimed = min(self._count // 8, _FIRST_BATCH)
                    yield from zip(itertools.islice(self._iterator, untimed), _NEVER, strict=False)
                    self._count += untimed
        finally:  # a generator that was left is closed now, as in Python
            self._iterable = self._iterator = None

    def take_over(self, item: Any) -> Results:
        """Runs this iteration and some or all of the rest, or gives None."""
        site, frame, iterable = self._site, sys._getframe(1), self._iterable
        try:
            if type(iterable) in (range, list, tuple, np.ndarray):
                entered = site.enter(frame, **items_left(iterable[self._count :]))
                found = _run(site.name, *entered)
                self._iterator, site.due = None, 0.0
                return found
            site.is_compiled = not site.is_refused and site.due > 0  # the next time, its head may compile too
            return self._in_batch(item, frame)
        except UnsupportedError as refusal:
            site.give_up(refusal)
            return None

    def _in_batch(self, item: Any, frame: FrameType) -> Results:
        """Draws items ahead of their iterations, which changes nothing if the iterator and the body share nothing."""
        site = self._site
        if breaks(site.loop.body) or not _is_numbers(item) or not self._is_independent(frame):
            raise UnsupportedError("the loop's items cannot be drawn ahead of its iterations")
        if type(item) is int:  # before anything is drawn
            site.enter(frame, **items_left(range(item, item + site.batch)))
        try:
            self._drawn.extend(itertools.islice(self._iterator, site.batch - 1))
        except Exception as error:
            self._error = error
        items: Any = [item, *self._drawn]
        if set(map(type, items)) == {int} and items == list(range(item, item + len(items))):
            items = range(item, item + len(items))
        elif len(items) < _FIRST_BATCH:
            return None
        entered = site.enter(frame, **items_left(items))
        started, compiling = perf_counter(), compiling_seconds()
        found = _run(site.name, *entered)
        if (
            len(items) == site.batch
            and perf_counter() - started - (compiling_seconds() - compiling) < _BATCH_SECONDS / 8
        ):
            site.batch *= 8
        self._drawn.clear()
        site.due = 0.0
        return found

    def _is_independent(self, frame: FrameType) -> bool:
        home = package_with(frame.f_globals)
        variables = collections.ChainMap(dict(frame.f_locals), frame.f_globals)
        used = [
            variables.get(node.id)
            for part in self._site.loop.body
            for node in ast.walk(part)
            if isinstance(node, ast.Name)
        ]
        own = list(reach.walk([self._iterator], home.__eq__))
        codes = [item.gi_code for item in own if inspect.isgenerator(item)]
        codes += [
            original_code(item) for item in own if type(item) is FunctionType and item.__globals__ is frame.f_globals
        ]
        sets_globals = any(dis.opmap["STORE_GLOBAL"] in code.co_code[::2] for code in codes)
        return not sets_globals and _changeable(own).isdisjoint(_changeable(reach.walk(used, home.__eq__)))


def _is_numbers(item: Any) -> bool:
    return type(item) in reach.SCALARS or (type(item) is tuple and reach.SCALARS.issuperset(map(type, item)))


def _changeable(found: Any) -> set[int]:
    fixed: Any = (tuple, type, FunctionType, type(len), type(sys), CodeType, np.ufunc, *reach.ATOMS)
    return {id(memory.owner_of(x) if isinstance(x, np.ndarray) else x) for x in found if not isinstance(x, fixed)}


class Plan:
    """What is known of one function's code, and the site of its tails."""

    def __init__(self, code: CodeType) -> None:
        self.original, self.seconds, self.calls = code, 0.0, 0
        self.start: int | None = None  # of the tail to try
        self.is_eager = self.is_hot = False
        self._due = HOT / 4  # seconds of recording, since it became hot
        self._code: CodeType | None = None
        self._outline: Outline | None = None
        self._loops: dict[Loop, LoopSite] = {}
        self._refusals, self._starts = 0, [0]

    def code(self, function: FunctionType) -> CodeType:
        has_loops = not _BACKWARD.isdisjoint(self.original.co_code[::2])
        if self._code is None and (has_loops or self.is_hot or self.is_eager) and (outline := self._outlined(function)):
            is_wanted = (self.is_hot or self.is_eager) and not self.original.co_flags & _RESUMABLE
            self._starts = [k for k in range(len(outline.body)) if is_wanted and k >= len(outline.body) - 64]
            self.start = self._start_from(0)
            if self._loops or self.start is not None or not outline.source.is_as_written:
                with_sites = outline.with_sites(self._loops, self, self._starts)
                self._code = with_sites and rewrite(with_sites, self.original)
        self._code = self._code or following.rewritten(self.original)
        return self._code

    def _outlined(self, function: FunctionType) -> Outline | None:
        if self._outline is None and (source := find_source(function)):
            outline = Outline(self.original, source)
            if outline.is_possible():
                self._outline = outline
                for loop, parent in outline.loops().items():
                    self._loops[loop] = LoopSite(outline, loop, self._loops[parent] if parent else None)
        return self._outline

    def _start_from(self, index: int) -> int | None:
        outline = self._outline
        assert outline
        line = _refused_at.get((self.original.co_filename, self.original.co_name), 0) if self.is_eager else 0
        starts = (k for k in self._starts if k >= index and outline.body[k].lineno > line)
        return next((k for k in starts if outline.can_outline(outline.body[k:])), None)

    def reconsider(self) -> None:
        self._code = None

    def enter(self) -> int | None:
        self.calls += 1
        if self.calls == 1 and not self.is_eager:
            self.seconds = 0.0  # of the calls that have been counted
        if self.start is None or self.is_eager:
            return self.start
        if self.seconds > HOT / 4 and self.seconds < _WORTH_A_CALL * self.calls:
            self.start = None
        elif self.seconds > self._due and accounts.can_afford_compiling():
            self.is_eager = True
        return self.start if self.is_eager else None

    def run_tail(self, index: int) -> tuple[int | None, Results]:
        """The next tail to try, and the function's result if this one ran."""
        outline = self._outline
        assert outline
        name = f"{self.original.co_name}, from {self.original.co_filename}:{outline.body[index].lineno} on"
        if not _is_on():
            return None, None
        try:
            before = compiling_seconds()
            kernel, inputs = _entered(outline, index, sys._getframe(1))
            if staging := compiling_seconds() - before:  # each new variant has to be earned
                self._due += max(_COMPILING_AN_OP * kernel.size, 2 * staging)
            if (not self.is_hot and kernel.is_quick) or ((index or not self.is_hot) and kernel.cost < _WORTH_COMPILING):
                self.start = None
                return None, None
            if self.is_hot and self.seconds < self._due:
                self.is_eager = False
                return None, None
            return None, (compiled.run_or_undo(name, kernel, inputs),)
        except UnsupportedError as refusal:
            accounts.note_refusal(name, refusal)
            line = max([0, *(place.line for place in list(refusal.location.chain())[-1:])])
            if isinstance(refusal, TooLong):  # as the next tails would be, so this one waits
                self.is_eager, self._due = False, 8 * self.seconds + 1
                return None, None
        self._refusals += 1
        after = max([index, *(k for k, statement in enumerate(outline.body) if statement.lineno <= line)]) + 1
        self.start = self._start_from(after) if self._refusals < _MAX_REFUSALS else None
        return self.start, None


_plans: dict[int, Plan] = {}
_refused_at: dict[tuple[str, str], int] = {}
"""By file and function, the line that led to the refusal of a transform."""


def _code_for(function: FunctionType) -> CodeType | None:
    code = original_code(function)
    if not reach.is_foreign(following.package_of(function)):
        return None
    if options.active.record and ((source := find_source(function)) is None or source.is_as_written):
        return None
    if len(_plans) > following.MAX_KEPT:
        _plans.clear()
    plan = _plans.get(id(code)) or _plans.setdefault(id(code), Plan(code))
    if not plan.is_eager and not plan.is_hot and (code.co_filename, code.co_name) in _refused_at:
        plan.is_eager = True
        plan.reconsider()
    with tape.Pause():
        return plan.code(function)


def expect(refusal: UnsupportedError) -> None:
    """The functions that led to it are the ones whose tails the user would have had compiled."""
    places = [] if isinstance(refusal, TooLong) else list(refusal.location.chain())
    for place in places:
        if place.file == places[-1].file:
            _refused_at.setdefault((place.file, place.function), place.line)


def _sampled(codes: list[CodeType], seconds: float) -> None:
    for key in {id(code.co_consts[-1].code) for code in codes}:
        if plan := _plans.get(key):
            plan.seconds += seconds
            if plan.seconds > HOT and not plan.is_hot and not (plan.is_eager and plan.start is not None):
                plan.is_hot, plan.is_eager, plan.calls = True, False, 0
                plan.reconsider()
                following.renew(plan.original)


following.PLANNERS.append(_code_for)
accounts.SAMPLERS.append(_sampled)
