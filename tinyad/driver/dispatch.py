"""Calls: finds the compiled code whose guards accept the arguments, or compiles more."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import sys
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, ClassVar

import numpy as np

from tinyad import options
from tinyad.driver import backends, pickling, warm_up
from tinyad.driver.variants import Variant, compiling, refuse_again
from tinyad.frontend.calls import call
from tinyad.frontend.control.exceptions import is_limit
from tinyad.frontend.program import stage_call
from tinyad.frontend.restarts import NEEDS_SOURCE
from tinyad.frontend.source import find_source, original_code
from tinyad.frontend.stage import History, TooLong, is_staging
from tinyad.frontend.values.dtypes import is_on_gpu
from tinyad.frontend.values.functions import Transformed
from tinyad.ir.errors import UnsupportedError
from tinyad.runtime.forks import cached_property

Rule = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]
"""`rule(function, options, args, kwargs)` stages one call of a transformed function."""

RECORDED: dict[Rule, Rule] = {}
"""Maps the rule that stages a derivative to the function that finds the same derivative by recording."""
RECORDINGS: list[Any] = []
"""The recordings that are under way, in any thread."""

MAX_FUNCTIONS = 512
MAX_VARIANTS = 64
# A refusal is remembered for this many times as long as staging took to reach it. Then staging is tried again.
_PATIENCE = 100
# After `TooLong`, the next try comes sooner, and may take so many times as many steps.
_PATIENCE_IF_TOO_LONG, _GROWTH = 8, 4


class CannotRecord(UnsupportedError):
    """The recorder cannot take the call either, so the user gets the compiler's refusal."""


class NotCompiledYet(CannotRecord):
    """A call is recorded only to save time. Compiled code takes it after all if the recorder refuses or gives NaN."""

    floats = math.inf  # and if it computes more than so many


def array_module(values: Sequence[Any]) -> ModuleType:
    """CuPy if any of the values is on a device, else NumPy."""
    return sys.modules["cupy"] if any(map(is_on_gpu, values)) else np


@dataclass
class _Known:
    """All that has been compiled for one transform of one piece of code."""

    variants: list[Variant] = field(default_factory=list)
    history: History = field(default_factory=History)
    by_ir: dict[Hashable, Variant] = field(default_factory=dict)
    refusals: dict[Hashable, tuple[UnsupportedError, float]] = field(default_factory=dict)  # each with when it lapses
    allowance: int = 1  # of steps, in units of `warm_up.STEPS`

    def share_code(self, variant: Variant, device: ModuleType) -> None:
        """Staging often gives the same IR again: for a function that is traced, or for an array that is unaligned."""
        variant.code = self.by_ir.setdefault((backends.fingerprint(variant.function), device), variant).code
        if len(self.by_ir) > MAX_VARIANTS:
            del self.by_ir[next(iter(self.by_ir))]

    def remember(self, outline: Hashable, error: UnsupportedError, started: float) -> None:
        kind, patience = UnsupportedError, _PATIENCE
        if isinstance(error, TooLong):
            kind, patience, self.allowance = TooLong, _PATIENCE_IF_TOO_LONG, _GROWTH * self.allowance
        lapses = started + patience * (time.process_time() - started)
        self.refusals = dict(list(self.refusals.items())[-MAX_VARIANTS:])
        self.refusals[outline] = kind(error.cause, error.advice, error.location), lapses


_known: OrderedDict[object, _Known] = OrderedDict()


def _code_of(function: Any) -> object:
    """What stays the same when a closure, a bound method or a transform is made anew."""
    if isinstance(function, Transformed):
        return function._rule, function._options, _code_of(function._function)
    if isinstance(function, functools.partial):
        return _code_of(function.func)
    if not isinstance(getattr(function, "__code__", None), CodeType):
        return type(function)
    return (code := original_code(function)), code.co_filename


def _outline(value: Any, depth: int = 3) -> Any:
    """The key under which a refusal is remembered: roughly, the types and functions in a call."""
    if issubclass(type(value), np.ndarray):
        return type(value), value.dtype, value.ndim
    if value is None or type(value) is bool or (type(value) is str and len(value) < 50):
        return value
    parts: Iterable[Any] = ()
    if type(value) in (tuple, list, dict):
        parts = itertools.islice(value.values() if type(value) is dict else value, 16)
    elif issubclass(type(value), Transformed | functools.partial):
        parts = [value._function] if issubclass(type(value), Transformed) else [value.func, *value.args]
    elif type(value) is FunctionType:
        parts = (cell.cell_contents for cell in value.__closure__ or () if cell != CellType())
    own = _code_of(value) if issubclass(type(value), FunctionType | MethodType) else type(value)
    name = getattr(value, "__name__", None) if callable(value) else None
    return own, name, *(_outline(part, depth - 1) for part in (parts if depth else ()))


class Dispatcher(Transformed):
    """Calls a transformed function. Compiled code belongs to the source, so making one of these again costs nothing."""

    _last: Variant | None = None
    # The recorder sets these. The first gets each call while a recording is under way, and may return NotImplemented.
    inside_recording: ClassVar[Callable[..., Any]]
    by_recording: ClassVar[Callable[..., Any]]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        variant, failure = self._last, None
        if variant is not None and variant.options is options.active and not RECORDINGS:
            inputs = variant.match(self._function, args, kwargs)
            if inputs is not None:
                try:
                    return variant.run(inputs)
                except (UnsupportedError, OverflowError) as error:
                    failure = error
        try:
            return self.record(failure, args, kwargs) if failure else self._call_slowly(args, kwargs)
        except UnsupportedError as refusal:
            if not options.active.verify:
                refusal.__traceback__ = None  # the message has the user's frames, which the compiler's would bury
            raise

    def _call_slowly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_staging():
            return call(Transformed(self._rule, self._function, self._options), *args, **kwargs)
        if RECORDINGS and (result := self.inside_recording(args, kwargs)) is not NotImplemented:
            return result
        return self.compile_or_record(lambda: self._run_soonest(args, kwargs), args, kwargs)

    def _run_soonest(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        variant, inputs = self.prepare(args, kwargs, else_record=True)
        if self._may_record() and not options.active.debug_nans and variant.take_recorded_call():
            self._last, reason = None, NotCompiledYet("it is long, and has not been compiled yet")
            reason.floats = variant.allowance.floats
            with contextlib.suppress(UnsupportedError):
                return self.by_recording(reason, args, kwargs)
        return variant.run(inputs)

    def compile_or_record(self, compiled: Callable[[], Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        failure: Exception = CannotRecord("recording was asked for")
        if not (options.active.record and self._rule in RECORDED):
            try:
                return compiled()
            except (UnsupportedError, OverflowError) as error:
                failure = error
        return self.record(failure, args, kwargs, compiled)

    def record(
        self,
        failure: Exception,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        compiled: Callable[[], Any] | None = None,
    ) -> Any:
        """Makes the call by recording, if `failure` shows only that compiled code could not."""
        if (isinstance(failure, UnsupportedError) or is_limit(type(failure), str(failure))) and self._may_record():
            try:
                return self.by_recording(failure, args, kwargs)
            except CannotRecord as obstacle:
                failure.add_note(f"All of the function must compile, since {obstacle.cause}.")
            if compiled and (isinstance(failure, CannotRecord) or getattr(failure, "advice", "") == NEEDS_SOURCE):
                with options.using(record=False):  # so a function without source is traced after all
                    return compiled()
        raise failure

    def new_history(self) -> History:
        return History()

    def prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], else_record: bool = False
    ) -> tuple[Variant, tuple[Any, ...]]:
        """The variant for a call, and its inputs."""
        key = (_code_of(self), options.active)
        if found := self._find(_known.get(key), args, kwargs):
            return found
        outline = _outline((self._function, *args, kwargs), 4)
        refusal, until = _known[key].refusals.get(outline, (None, 0)) if key in _known else (None, 0)
        will_record = else_record and self._remembers_refusals()
        if refusal and time.process_time() < until and will_record:
            refuse_again(refusal)
        with compiling():
            known, started = _known.setdefault(key, _Known(history=self.new_history())), time.process_time()
            _known.move_to_end(key)
            known.history.may_trace = not will_record
            known.history.steps_left = known.allowance * warm_up.STEPS if will_record else math.inf
            if len(_known) > MAX_FUNCTIONS:
                _known.popitem(last=False)
            try:
                return self._find(known, args, kwargs) or self._stage(known, args, kwargs)
            except UnsupportedError as error:
                known.remember(outline, error, started)
                raise

    def _remembers_refusals(self) -> bool:
        """A remembered refusal may be out of date, so it must lead to a recording and never reach the user."""
        return self._may_record()

    def _may_record(self) -> bool:
        return self._rule in RECORDED and options.active.record is not False

    def _find(self, known: _Known | None, args: Any, kwargs: Any) -> tuple[Variant, tuple[Any, ...]] | None:
        for variant in known.variants if known else ():
            if (inputs := variant.match(self._function, args, kwargs)) is not None:
                self._last, variant.options = variant, options.active
                return variant, inputs
        return None

    def _stage(self, known: _Known, args: Any, kwargs: Any) -> tuple[Variant, tuple[Any, ...]]:
        def entry(function: Any, staged_args: Any, staged_kwargs: Any) -> Any:
            return self._rule(function, self._options, staged_args, staged_kwargs)

        program = stage_call(entry, self._function, args, kwargs, known.history)
        variant, inputs = Variant(program), program.match(self._function, args, kwargs)
        if inputs is None:
            raise UnsupportedError("something that the function reads changed while it was being compiled")
        if program.is_traced or not options.active.debug_nans:  # a NaN's report names lines that fingerprints omit
            known.share_code(variant, array_module(inputs))
        if not program.is_traced:
            known.variants = [variant, *known.variants[: MAX_VARIANTS - 1]]
            self._last = variant
        return variant, inputs


class Compiled(Dispatcher):
    """What the user gets, which passes for the function that it wraps."""

    __qualname__: str

    def __init__(self, rule: Rule, function: Any, settings: Hashable) -> None:
        super().__init__(rule, function, settings)
        functools.update_wrapper(self, function, updated=())
        if hasattr(function, "__code__"):
            find_source(getattr(function, "__func__", function))  # before the file can be edited

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        if pickling.is_importable(self):
            return self.__qualname__  # used as a decorator
        function = pickling.picklable(self._function)
        return pickling.restore, (type(self), pickling.sources_for(function), self._rule, function, self._options)

    @cached_property
    def _named_copy(self) -> Any:
        return pickling.named_copy(self._function)

    def __repr__(self) -> str:
        return f"<tinyad transform of {self._function!r}>"
