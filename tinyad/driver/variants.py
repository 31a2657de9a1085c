"""One staging of a function, and the executables that serve its calls."""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from tinyad import options
from tinyad.driver import backends, pipeline, warm_up
from tinyad.driver.overlap import overlaps_itself, share_memory
from tinyad.driver.typical_sizes import SizeInputs, Sizes
from tinyad.frontend.inputs.arrays import original_of, write_back
from tinyad.frontend.program import Program
from tinyad.frontend.stage import TooLong
from tinyad.ir.core import Function
from tinyad.ir.errors import Misspeculation, Outgrown, UnsupportedError
from tinyad.ir.ops import extern
from tinyad.ir.types import Layout
from tinyad.runtime.forks import COMPILER_LOCK, cached_property

_RECURSION_LIMIT = 12_000  # staging nests a few Python calls for each call, branch and operator that it inlines
_LONGEST_DISTRUST = 1000  # in calls; once a back-off exceeds this, speculative code is never tried again


class _Clock:
    seconds = 0.0


@contextmanager
def compiling() -> Iterator[None]:
    with COMPILER_LOCK:
        usual = sys.getrecursionlimit()
        sys.setrecursionlimit(max(usual, _RECURSION_LIMIT))
        started, before = time.perf_counter(), _Clock.seconds
        try:
            yield
        except RecursionError:
            raise UnsupportedError("the code nests too deeply to compile", "Split it into shorter steps.") from None
        finally:
            sys.setrecursionlimit(usual)
            _Clock.seconds = before + time.perf_counter() - started


def compiling_seconds() -> float:
    """The total time that this process has spent compiling."""
    return _Clock.seconds


class Variant:
    """Compiles an executable as needed for each overlap between arrays, for larger sizes, and speculative or exact.

    After a misspeculation it backs off: the exact code serves the next call, and four times as many calls after each
    further one.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.function, self.match, self.export = program, program.function, program.match, program.export
        self.options = options.active
        args = program.function.body.args
        self.written = pipeline.written_arguments(program.function)
        buffers = [k for k, arg in enumerate(args) if arg.is_memref]
        self._pairs = [(w, k) for w in self.written for k in buffers if k not in self.written or k > w]
        self._strided = [w for w in self.written if args[w].memref.layout is not Layout.CONTIGUOUS]
        self._has_native_copies = program.has_native_copies
        self._size_inputs = SizeInputs(program.function)
        self._sizes = self._size_inputs.first
        # Whether a memory limit is met must not depend on earlier calls, so each call gets the plan for its own sizes.
        self._is_limited = any("memory_limit" in op.attrs for each in self.function.module() for op in each.body.walk())
        self._has_one_executable = not (self._pairs or self._strided or self._has_native_copies or self._is_limited)
        self._distrust = self._exact_calls_left = 0
        self._recorded_calls = 0
        self.code: dict[Hashable, options.Executable] = {}
        self._usual: options.Executable | None = None

    @cached_property
    def allowance(self) -> warm_up.Allowance:
        return warm_up.Allowance() if self.program.must_compile else warm_up.allowance(self.function)

    def take_recorded_call(self) -> bool:
        """Whether this call is one of those that are better recorded than kept waiting."""
        self._recorded_calls += 1
        return self._recorded_calls <= self.allowance.calls and not self.code

    def run(self, inputs: tuple[Any, ...]) -> Any:
        usual, shown = self._usual, None
        try:
            if usual:
                return self.export(usual(*inputs))
        except Outgrown:
            pass
        except Misspeculation as failure:
            shown = failure.shown
        return self.export(self.results(inputs) if shown is None else self.results_after_misspeculation(inputs, shown))

    def results(self, inputs: tuple[Any, ...]) -> list[Any]:
        """The results of the IR function, before they are turned back into Python objects."""
        exact = self._exact_calls_left > 0
        self._exact_calls_left -= exact and self._distrust <= _LONGEST_DISTRUST
        try:
            return self._run(inputs, exact)
        except Misspeculation as failure:
            shown = failure.shown
        return self.results_after_misspeculation(inputs, shown)

    def results_after_misspeculation(self, inputs: tuple[Any, ...], shown: float) -> list[Any]:
        with extern.repeating(shown):
            results = self._run(inputs, exact=True)  # a real error is raised here, and changes nothing
        self._distrust = self._exact_calls_left = 4 * self._distrust or 1
        self._usual = None
        return results

    def _run(self, inputs: tuple[Any, ...], exact: bool) -> list[Any]:
        try:
            return (self._usual if self._usual and not exact else self._executable(inputs, exact))(*inputs)
        except Outgrown:
            self._sizes, self._usual = tuple(map(max, self._sizes, self._size_inputs.of_call(inputs))), None
        finally:
            for position in self.written if self._has_native_copies else ():
                write_back(inputs[position])
        return self._run(inputs, exact)

    def specialised(self, inputs: tuple[Any, ...]) -> Function:
        """The function planned for this call's sizes and overlaps, as if no other call had come before it."""
        return self._planned(self._size_inputs.of_call(inputs), self.overlaps(inputs), with_checks=False)

    def _planned(self, sizes: Sizes, overlaps: tuple[tuple[int, int], ...], with_checks: bool) -> Function:
        function = self._size_inputs.planned_for(sizes, with_checks)
        function.overlaps = overlaps
        return function

    def overlaps(self, inputs: tuple[Any, ...]) -> tuple[tuple[int, int], ...]:
        if any(overlaps_itself(inputs[w]) for w in self._strided):
            raise UnsupportedError("the function writes an array whose elements share memory", "Pass a copy.")
        overlaps = tuple((a, b) for a, b in self._pairs if share_memory(inputs[a], inputs[b]))
        if self._has_native_copies:
            originals = [original_of(given) for given in inputs]
            if any(share_memory(originals[a], originals[b]) for a, b in self._pairs if (a, b) not in overlaps):
                raise UnsupportedError(
                    "the function writes an unaligned or byte-swapped array that shares memory with another",
                    "Pass a copy, made with .astype(np.float64).",
                )
        return overlaps

    def _executable(self, inputs: tuple[Any, ...], exact: bool) -> options.Executable:
        sizes = self._size_inputs.of_call(inputs) if self._is_limited else self._sizes
        overlaps = self.overlaps(inputs)
        if (key := (sizes, overlaps, exact)) not in self.code:
            with compiling():
                if key not in self.code:
                    function = self._planned(sizes, overlaps, with_checks=not self._is_limited)
                    try:
                        self.code[key] = backends.build(function, inputs, exact, self.options)
                    except UnsupportedError as refusal:
                        self.code[key] = functools.partial(refuse_again, refusal)
        is_lasting = self._distrust > _LONGEST_DISTRUST if exact else not self._exact_calls_left
        if is_lasting and self._has_one_executable:
            self._usual = self.code[key]
        return self.code[key]


def refuse_again(refusal: UnsupportedError, *_: Any) -> NoReturn:
    kind = TooLong if isinstance(refusal, TooLong) else UnsupportedError
    raise kind(refusal.cause, refusal.advice, refusal.location) from None
