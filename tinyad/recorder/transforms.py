"""The recorded form of each transform. It takes what the transform's staging rule takes."""

from __future__ import annotations

import contextlib
import functools
import numbers
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tinyad import options
from tinyad.driver.dispatch import RECORDED, CannotRecord, Dispatcher, NotCompiledYet
from tinyad.frontend.registry import display_name
from tinyad.frontend.values.dtypes import is_on_gpu
from tinyad.frontend.values.functions import Transformed
from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import moves, reach, tape, trees
from tinyad.recorder.accounts import Account
from tinyad.recorder.islands import sites
from tinyad.recorder.poison import INEXACT
from tinyad.recorder.recording import Recording, refuse_complex
from tinyad.recorder.watching.calling import call

Arguments = tuple[Any, ...]


class Selection:
    """The arguments that `argnums` names, and the function of them."""

    def __init__(self, function: Any, argnums: int | tuple[int, ...] | None, args: Arguments, kwargs: Any) -> None:
        named = range(len(args)) if argnums is None else argnums if isinstance(argnums, tuple) else (argnums,)
        if not all(-len(args) <= k < len(args) for k in named):
            raise TypeError(f"argnums={argnums} names a missing argument: {len(args)} were passed by position")
        self._positions = [k % len(args) for k in named]
        if len(set(self._positions)) < len(self._positions):
            raise ValueError(f"argnums={argnums} names an argument twice")
        self._function, self._args, self._kwargs, self._is_single = function, args, kwargs, isinstance(argnums, int)
        self.point = tuple(args[k] if argnums is None else _as_differentiable(args[k]) for k in self._positions)

    def record(self, finish: Callable[[Any], Any], has_aux: bool = False, is_kept: bool = False) -> Recording:
        def run(point: Arguments) -> tuple[Any, Any]:
            chosen = dict(zip(self._positions, point, strict=True))
            result = call(self._function, *(chosen.get(k, arg) for k, arg in enumerate(self._args)), **self._kwargs)
            if has_aux and not isinstance(result, tuple | list):
                raise TypeError("with has_aux=True, the function must return a pair")
            output, aux = result if has_aux else (result, None)
            return finish(output), aux

        constants = [arg for k, arg in enumerate(self._args) if k not in self._positions]
        return Recording(run, self.point, (self._function, (constants, self._kwargs)), is_kept)

    def pick(self, per_argument: Any) -> Any:
        return per_argument[0] if self._is_single else per_argument


def as_float(value: Any) -> Any:
    if isinstance(value, int | np.integer | np.bool):
        return call(np.float64 if isinstance(value, np.generic) else float, value)
    return value


def _as_differentiable(argument: Any) -> Any:
    if isinstance(argument, np.ndarray) and argument.dtype.kind in "biu":
        return argument.astype(float)
    if trees.is_inexact(argument := as_float(argument)) or trees.children(argument) is not None:
        return argument
    if is_on_gpu(argument):
        raise CannotRecord("CuPy arrays cannot be recorded")
    kind = f"NumPy array of {argument.dtype}" if isinstance(argument, np.ndarray) else type(argument).__name__
    if hasattr(argument, "__array__") or isinstance(argument, numbers.Number):
        advice = "Pass np.asarray(..., float) of it, and build it from that inside the function."
        raise UnsupportedError(f"a derivative cannot be taken with respect to a {kind}", advice)
    raise TypeError(f"cannot differentiate with respect to a {kind}")


def _as_number(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = moves.subscript(np.asarray(value), ())
    if not isinstance(value, numbers.Number | np.bool) or isinstance(value, complex | np.complexfloating):
        got = f"a {value.ndim}-dimensional array" if isinstance(value, np.ndarray) else type(value).__name__
        raise TypeError(f"a gradient needs a function that returns one real number, but this returned {got}")
    return value if trees.is_inexact(value) else call(float, value)


def seeds_for(tree: Any, given: Any, what: str) -> list[Any]:
    seeds = []
    for leaf, part in zip(trees.floats(tree), trees.matching(tree, given, what), strict=True):
        seed = None if part is None else call(np.array, part, complex if np.iscomplexobj(leaf) else float)
        if seed is not None and seed.shape != np.shape(leaf):
            raise ValueError(f"a {what} of shape {seed.shape} was given for a value of shape {np.shape(leaf)}")
        seeds.append(seed)
    return seeds


def like(leaf: Any, derivative: Any) -> Any:
    """In the leaf's type."""
    derivative = np.zeros(np.shape(leaf)) if derivative is None else moves.converted(np.asarray, derivative)
    if isinstance(leaf, np.ndarray):
        return call(np.asarray, derivative, leaf.dtype.newbyteorder("="))
    kind = type(leaf) if isinstance(leaf, np.generic) else complex if isinstance(leaf, complex) else float
    return call(kind, moves.subscript(derivative, ()))


def tree_like(tree: Any, derivatives: Sequence[Any]) -> Any:
    return trees.with_floats(tree, list(map(like, trees.floats(tree), derivatives)), lambda leaf: None)


def gradient(function: Any, settings: Any, args: Arguments, kwargs: Any) -> Any:
    argnums, has_aux, with_value, memory_limit = settings
    if memory_limit is not None:
        raise CannotRecord("a recorded function cannot be held to a memory_limit")
    selection = Selection(function, argnums, args, kwargs)
    recording = selection.record(_as_number, has_aux)
    found = selection.pick(tree_like(selection.point, recording.map.pull([np.ones(())])))
    if with_value:
        return (recording.output, recording.aux) if has_aux else recording.output, found
    return (found, recording.aux) if has_aux else found


def jvp(function: Any, settings: Any, args: Arguments, kwargs: Any) -> Any:
    primals, tangents = args
    if len(primals) != len(tangents):
        raise TypeError(f"jvp was given {len(primals)} primals and {len(tangents)} tangents")
    named = tuple(k for k, tangent in enumerate(tangents) if tangent is not None)
    selection = Selection(function, named, tuple(primals), kwargs)
    seeds = seeds_for(selection.point, tuple(tangents[k] for k in named), "tangent")
    recording = selection.record(as_float)
    return recording.output, tree_like(recording.output, recording.map.push(seeds))


def vjp(function: Any, settings: Any, args: Arguments, kwargs: Any) -> tuple[Any, Callable[[Any], Any], Any]:
    """The value, the pullback and the aux."""
    argnums, has_aux = settings
    selection = Selection(function, argnums, args, kwargs)
    recording = selection.record(as_float, has_aux, is_kept=True)
    refuse_complex(recording.outputs)
    point, value = (trees.map_leaves(lambda leaf: leaf, tree) for tree in (selection.point, recording.output))

    def pullback(cotangent: Any) -> Any:
        return tree_like(point, recording.map.pull(seeds_for(value, cotangent, "cotangent")))

    return recording.output, pullback, recording.aux


def run(
    transform: Dispatcher, refusal: Exception, args: Arguments, kwargs: Any, measures: bool = False
) -> tuple[Any, Account]:
    """The result of a call that compiled code has refused, and where its time went."""
    if isinstance(refusal, UnsupportedError):
        sites.expect(refusal)
    with Account(refusal, measures) as account:
        try:
            return RECORDED[transform._rule](transform._function, transform._options, args, kwargs), account
        except Exception as error:
            _hide_hooks(error)
            raise


class _Exhausted(BaseException):
    """No handler of the user's is to catch it."""


@contextlib.contextmanager
def _within_allowance(refusal: NotCompiledYet) -> Iterator[None]:
    thread, last = threading.get_ident(), tape.state.top + refusal.floats

    def check() -> None:
        if tape.state.top > last and threading.get_ident() == thread:
            raise _Exhausted

    tape.TICKERS.append(check)
    try:
        yield
    except _Exhausted:
        raise refusal from None
    finally:
        tape.TICKERS.remove(check)


def _by_recording(transform: Dispatcher, refusal: Exception, args: Arguments, kwargs: Any) -> Any:
    with _within_allowance(refusal) if isinstance(refusal, NotCompiledYet) else contextlib.nullcontext():
        result, account = run(transform, refusal, args, kwargs)
    if isinstance(refusal, NotCompiledYet) and any(np.isnan(leaf).any() for leaf in trees.floats(result)):
        raise refusal
    if not isinstance(refusal, CannotRecord):
        function: Any = transform._function
        while isinstance(function, Transformed | functools.partial):
            function = function._function if isinstance(function, Transformed) else function.func
        account.warn_if_slow(getattr(function, "__code__", None) or function.__class__, display_name(function))
    return result


Dispatcher.by_recording = _by_recording


def _hide_hooks(error: Exception) -> None:
    """The traceback is to show the user's frames, as that of a plain call does."""
    link = error.__traceback__
    while link is not None and not options.active.verify:
        after = link.tb_next
        while after is not None and str(after.tb_frame.f_globals.get("__name__")).startswith("tinyad.recorder"):
            after = after.tb_next
        link.tb_next, link = after, after


def stop_gradient(tree: Any) -> Any:
    def stop(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray | INEXACT) or callable(leaf) or not reach.holds_active(leaf):
            return moves.detached(leaf)
        with tape.Pause():  # by way of bytes, so that every float in it is a new one
            return pickle.loads(pickle.dumps(leaf))

    return trees.map_leaves(stop, tree)


def record_floats(function: Any, argnums: Any, args: Arguments, kwargs: Any, is_kept: bool = False) -> Recording:
    return Selection(function, argnums, args, kwargs).record(as_float, is_kept=is_kept)
