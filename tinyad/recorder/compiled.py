"""Stages calls that are made inside a recording: of `jit` and the other transforms, of hot code, and of libraries."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tinyad import options
from tinyad.api.derivatives import float_leaves
from tinyad.driver import dispatch, warm_up
from tinyad.driver.dispatch import Dispatcher, Rule
from tinyad.frontend.calls import call
from tinyad.frontend.inputs.arrays import original_of
from tinyad.frontend.registry import display_name
from tinyad.frontend.restarts import NEEDS_SOURCE
from tinyad.frontend.stage import History, TooLong, refuse
from tinyad.frontend.values.complexes import Complex
from tinyad.frontend.values.containers import mutables
from tinyad.frontend.values.functions import Transformed
from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import accounts, last_results, memory, moves, poison, reach, saving, tape, trees, unseen
from tinyad.recorder.kernels import Kernel
from tinyad.recorder.watching import calling

REQUIRED = "the user has asked for compiled code"
_SECONDS_PER_OP = {1: 0.001, 2: 0.006}  # to compile a derivative of this order


class Island(Dispatcher):
    """Every number that its code captures is an input, since any of them may be active."""

    def __init__(self, rule: Rule, function: Any, settings: Hashable = None) -> None:
        super().__init__(rule, function, (settings, len(tape.open_stretches)))
        self._is_required = settings is REQUIRED

    def new_history(self) -> History:
        return History(floats_vary=True, tainted=tape.taints, derivatives=len(tape.open_stretches))

    def _remembers_refusals(self) -> bool:
        return not self._is_required

    def enter(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Kernel, tuple[Any, ...]]:
        """Raises UnsupportedError, before any effect, if the call does not compile."""
        with tape.Pause():
            variant, inputs = self.prepare(args, kwargs, else_record=True)
        kernel = vars(variant).get("kernel") or vars(variant).setdefault("kernel", Kernel(variant))
        if kernel.converts_inputs is None:
            again = variant.match(self._function, args, kwargs) or ()
            kernel.converts_inputs = not all(map(_is_same, inputs, again))
        if tape.taints and (cause := next(filter(None, map(tape.taints.get, map(id, inputs))), None)):
            raise cause.error()  # such as the bits of a float, which compiled code would take for a constant
        if kernel.may_test_a_cache:
            last_results.compare_inputs(inputs)  # which may put poison in the place of some
        if kernel.converts_inputs or kernel.may_test_a_cache:
            inputs = calling.call(variant.match, self._function, args, kwargs)
        if variant.overlaps(inputs) or any(original_of(inputs[k]) is not inputs[k] for k in variant.written):
            raise UnsupportedError("compiled code in a recorded function writes arrays that overlap", "Pass a copy.")
        return kernel, inputs


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray):
        return memory.owner_of(first) is memory.owner_of(second)
    return first is second or not trees.is_inexact(first)


def _call_rule(function: Any, options: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return call(function, *args, **kwargs)


def _unasked_rule(function: Any, options: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Compiled code returns new containers, so it must not be given the place of code that returns old ones."""
    result = call(function, *args, **kwargs)
    held = mutables(result)
    if any(mutable.origin for mutable in held) or len(set(map(id, held))) < len(held):
        refuse("it returns a container that can also be reached in another way")
    return result


def _is_slow_to_compile(kernel: Kernel, order: int = 1) -> bool:
    """Whether that would take longer than recording has, since the kernel was first wanted."""
    waited = accounts.recorded_seconds() - kernel.wanted_since
    return kernel.size > warm_up.LONG and kernel.size * _SECONDS_PER_OP[order] > waited


def enter_unasked(function: Any, args: tuple[Any, ...]) -> tuple[Kernel, tuple[Any, ...]]:
    """For code that the recorder has chosen, and can do without."""
    kernel, inputs = Island(_unasked_rule, function).enter(args, {})
    if _is_slow_to_compile(kernel):
        raise TooLong("it would take longer to compile than recording has taken so far")
    if kernel.has_custom_rules and len(tape.open_stretches) > 1:
        raise UnsupportedError("higher derivatives of a custom rule are left to the recorder")
    return kernel, inputs


def run_or_undo(name: str, kernel: Kernel, inputs: tuple[Any, ...]) -> Any:
    """If it fails, the recorder runs the same code again, and has Python's own errors."""
    try:
        results = kernel.call(name, inputs, undoes_failure=True)
    except Exception as error:
        if isinstance(error, UnsupportedError) or (kernel.prints and not isinstance(error, OverflowError)):
            raise
        raise UnsupportedError(f"it raised {type(error).__name__}: {error}") from None
    return kernel.exported(results)


def _inside_recording(transform: Dispatcher, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not tape.is_recording():
        return NotImplemented
    recorded = dispatch.RECORDED.get(transform._rule)
    plain, name = (
        Transformed(transform._rule, transform._function, transform._options),
        display_name(transform._function),
    )
    if recorded is None:
        try:
            kernel, inputs = Island(_call_rule, plain, REQUIRED).enter(args, kwargs)
        except UnsupportedError as refusal:
            if refusal.advice != NEEDS_SOURCE or transform._options != ():
                raise
            return calling.call(transform._function, *args, **kwargs)  # a trace would not see what it captures
        return kernel.run(name, inputs)
    if not options.active.record:
        with contextlib.suppress(UnsupportedError):
            kernel, inputs = Island(_call_rule, plain).enter(args, kwargs)
            is_quick = kernel.is_quick and not kernel.variant.program.must_compile
            if not (is_quick and _is_slow_to_compile(kernel, order=2)):
                return run_or_undo(name, kernel, inputs)
    return recorded(transform._function, transform._options, args, kwargs)


Dispatcher.inside_recording = _inside_recording


# One call of a library function, whose value is the library's own


def _floats_rule(_: Any, options: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Where NumPy's values decide between a real and a complex result, the compiler's is complex."""
    (function, is_complex), _ = options
    found = call(function, *args, **kwargs)
    parts = [
        x.real if isinstance(x, Complex) and not is_complex else x
        for x in (found if isinstance(found, tuple) else [found])
    ]
    return tuple(float_leaves(parts))


def _real_parts(value: Any) -> list[Any] | None:
    """In the order that the compiler has them. None if there is an object that may hold more."""
    if isinstance(value, tuple | list):
        parts = list(map(_real_parts, value))
        return None if any(part is None for part in parts) else [leaf for part in parts for leaf in part or ()]
    if not isinstance(value, np.ndarray | np.generic | float | complex | int | None):
        return None
    if isinstance(value, np.ndarray) and value.dtype.kind == "c":
        return [value.real, value.imag]
    return [value] if np.asarray(value).dtype.kind in "fc" else []


def _as_argument(value: Any) -> Any:
    """Lists of active numbers count as arrays, so that their length is not compiled in."""
    if type(value) is list and moves.is_active(value) and reach.SCALARS.issuperset(map(type, value)):
        return moves.converted(np.array, value)
    value = moves.concrete(value) if hasattr(value, "__array__") else value
    hides_elements = isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value)
    return memory.plain(value) if isinstance(value, np.ndarray) and not hides_elements else value


def attach(function: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> bool:
    """Gives `result` the derivative that the compiler has for the call, if it has one."""
    parts = _real_parts(result)
    if parts is None or kwargs.get("out") is not None:
        return False
    is_complex = any(map(np.iscomplexobj, trees.leaves(result)))
    try:
        named = {name: _as_argument(value) for name, value in kwargs.items()}
        kernel, inputs = Island(_floats_rule, None, (function, is_complex)).enter(tuple(map(_as_argument, args)), named)
    except UnsupportedError:
        return False
    pieces = [
        [np.zeros(()), np.zeros(())] if isinstance(part, complex | np.complexfloating) else [part] for part in parts
    ]
    flat = [piece for group in pieces for piece in group]
    ranks = [value.memref.rank if value.is_memref else 0 for value in kernel.body.results]
    if kernel.variant.written:
        return False
    if list(map(np.ndim, flat)) != ranks:  # its type depends on its value, so the compiled code must run
        kernel, inputs = Island(_call_rule, function).enter(tuple(map(_as_argument, args)), named)
        others = _real_parts(kernel.run(display_name(function), inputs)) or []
        if list(map(np.shape, parts)) != list(map(np.shape, others)):
            return False
        return bool(list(map(moves.like, parts, others)))
    places = [memory.place_of(given) for given in inputs]
    if any(places):
        saved = [saving.save(given, place) for given, place in zip(inputs, places, strict=True)]
        kernel.record(display_name(function), places, saved, flat)
        for part, group in zip(parts, pieces, strict=True):
            if len(group) == 2:
                tape.activate(part, complex(*(memory.positions_of(piece) for piece in group)))
    return any(places)


def call_kernel(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For native code that the compiler may have a rule for."""
    result, cause = unseen.run_unseen(function, args, kwargs)
    return result if cause is None or attach(function, args, kwargs, result) else poison.spoiled(result, cause)
