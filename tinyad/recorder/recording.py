"""One run of a function under the recorder."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from tinyad.driver.variants import compiling
from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import (
    accounts,
    calls,
    files,
    hooks,
    iterators,
    kept_state,
    last_results,
    memory,
    memos,
    moves,
    outputs,
    poison,
    reach,
    saving,
    special_cases,
    tape,
    trees,
    unseen,
)
from tinyad.recorder.effects import Undo
from tinyad.recorder.entries import Multilinear
from tinyad.recorder.hooks import attributes
from tinyad.recorder.library import threads
from tinyad.recorder.places import COMPLEX, Place
from tinyad.recorder.sweeps import Linearization
from tinyad.recorder.watching import following
from tinyad.recorder.watching.following import followed
from tinyad.runtime.system import at_fork


def refuse_complex(places: Sequence[Place | None]) -> None:
    if any(place and place.dtype is COMPLEX for place in places):
        raise UnsupportedError(
            "complex inputs and results cannot be differentiated", "Use their real and imaginary parts."
        )


class Recording:
    """`function(point)` gives `(output, aux)`. `held` is the user's function, and its other arguments.

    Set `is_kept` if the user's code runs between this and a sweep.
    """

    def __init__(
        self, function: Callable[[Any], tuple[Any, Any]], point: Any, held: tuple[Any, Any], is_kept: bool = False
    ) -> None:
        may_nest, undo = tape.is_recording(), Undo(*held, point)
        stretch, self.point = _open(), point
        try:
            _prepare_for(undo.reached, is_outermost=not may_nest)
            exchange = None if may_nest else threads.note_earlier(*held)
            reach.held.extend(() if may_nest else held)
            with tape.Pause(False):
                try:
                    self.inputs: list[Place] = []
                    own = trees.map_leaves(self._own, point)
                    refuse_complex(self.inputs)
                    stretch.arguments = list(zip(self.inputs, trees.floats(point), strict=True))
                    undo.forbid_sharing(point, own)
                    output, aux = function(own)
                    undo.check()
                    saving.check_loans()
                    iterators.check()
                    threads.check(exchange)
                    self.output = trees.map_leaves(_as_result, output)
                    self.aux = trees.map_leaves(moves.copied, aux)
                    self.outputs = [memory.place_of(leaf) for leaf in trees.floats(self.output)]
                finally:
                    undo.undo()
                    tape.end(stretch)
            accounts.note_tape(stretch)
            self.map = Linearization(stretch, self.inputs, self.outputs, may_nest)
            if may_nest and not self.map.is_nested and not _reads_below(self.aux, stretch.base):
                self.output, self.aux = trees.map_leaves(moves.detached, (self.output, self.aux))
            if is_kept:
                saving.release_all()
        finally:
            _close(stretch)

    def _own(self, leaf: Any) -> Any:
        """A copy with new positions, so that it is told apart from every other way to the same numbers."""
        if not trees.is_inexact(leaf):
            return leaf
        copy = moves.detached(leaf)
        self.inputs.append(place := memory.activate(copy))
        if outer := memory.place_of(leaf):
            tape.append(Multilinear(place, [outer], _same, _same, ()))
        if isinstance(leaf, np.ndarray) and not memory.is_writable(leaf):
            copy.flags.writeable = False
        return copy


def _prepare_for(reached: list[Any], is_outermost: bool) -> None:
    """Some objects that the function can reach run code, or bring in data, with no call that a hook would see."""
    if is_outermost:
        iterators.note_earlier(reached)
        files.note_open(reached)
        unseen.note_earlier(reached)
    for namespace in (vars(item) for item in reached if type(item) is ModuleType):
        if "__getattr__" in namespace and reach.is_foreign(following.package_with(namespace)):
            following.meet(namespace["__getattr__"])


@followed
def _same(k: int, derivative: Any) -> Any:
    return derivative


def _reads_below(tree: Any, base: int) -> bool:
    return any(place and place.reaches_below(base) for place in map(memory.place_of, trees.floats(tree)))


def _as_result(leaf: Any) -> Any:
    """A copy, since the array may be one that gets its old contents back. No derivative may hide in another object."""
    if trees.is_inexact(leaf) or (isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biu"):
        return moves.copied(leaf)
    if callable(leaf) or not reach.holds_active(leaf):
        return leaf
    if hasattr(type(leaf), "__array__") and not getattr(getattr(leaf, "dtype", None), "names", None):
        return moves.converted(np.array, leaf, float)
    if isinstance(leaf, str | bytes | int):
        return leaf
    raise UnsupportedError(
        f"the function returned a {type(leaf).__name__} that depends on its argument",
        "Return numbers and arrays, in tuples, lists, dicts or dataclasses. Anything else can go with has_aux=True.",
    )


def _open() -> tape.Stretch:
    if not hooks.install.cache_info().currsize:
        with compiling():
            hooks.install()
    with tape.lock:
        tape.seal()
        if not tape.open_stretches:
            calls.begin()
        tape.open_stretches.append(stretch := tape.Stretch())
        return stretch


def _close(stretch: tape.Stretch) -> None:
    with tape.lock:
        tape.open_stretches.remove(stretch)
        if not tape.open_stretches:
            following.restore()
            for part in (
                attributes,
                calls,
                files,
                iterators,
                kept_state,
                last_results,
                memory,
                memos,
                outputs,
                poison,
                reach,
                saving,
                special_cases,
                tape,
                threads,
                unseen,
            ):
                part.clear()


def _close_those_of_other_threads() -> None:
    """A forked child lacks those threads, so their recordings would never end, and its tape would grow for ever."""
    tape.lock = threading.RLock()
    tape.paused &= {threading.get_ident()}
    for stretch in [stretch for stretch in tape.open_stretches if stretch.thread != threading.get_ident()]:
        _close(stretch)


at_fork(after_in_child=_close_those_of_other_threads)
