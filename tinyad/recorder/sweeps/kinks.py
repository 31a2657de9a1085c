"""Gives a higher derivative its curvature at an exact tie of `abs`, `max` or `min`, as `tinyad.ad.singular.kinks` does.

The function has run already, so the two sides are two readings of one tape. On each, a tied operand is moved by one ulp
in the way that a small step along one fixed direction would move it, forwards for the first side and backwards for the
second. A sweep inside another recording runs on both sides, and so does every sweep around it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import memory, tape
from tinyad.recorder.entries import Elementwise, Entry, Multilinear, Opaque
from tinyad.recorder.memory import Saved
from tinyad.recorder.places import Place, Scattered
from tinyad.recorder.sweeps import scalars
from tinyad.recorder.sweeps.plain import Sweep
from tinyad.recorder.watching.following import followed


def break_ties(stretch: tape.Stretch, inputs: Sequence[Place | None]) -> None:
    """Gives sides to each entry with a tie that the inputs move."""
    for chunk in stretch.chunks:
        scalars.expose(chunk, lambda group: functools.reduce(operator.or_, (tie[0] for tie in ties_of(group)), False))
    if not any(ties_of(entry) for chunk in stretch.chunks for entry in chunk.entries):
        return
    first, second = (_Motions(stretch, side).nudged_entries(inputs) for side in range(2))
    for entry in first.keys() | second.keys():
        before = stretch.sides.get(entry, (entry, entry))
        _set_sides(entry, (first.get(entry, before[0]), second.get(entry, before[1])), stretch)


def joined(value: Any, first: Any, second: Any) -> Any:
    """A copy of `value`, with the derivative of `first` on one side and that of `second` on the other."""
    places, value = [memory.place_of(first), memory.place_of(second)], np.array(value)
    if any(places):
        out = memory.activate(value)
        tape.append(mean := Multilinear(out, places, _half, _half, ()))
        _set_sides(mean, tuple(Multilinear(out, [place, place], _half, _half, ()) for place in places))
    return value


@followed
def _half(k: int, derivative: Any) -> Any:
    return 0.5 * derivative


def _set_sides(entry: Entry, sides: tuple[Entry, ...], *closed: tape.Stretch) -> None:
    for stretch in (*tape.open_stretches, *closed):
        stretch.sides[entry] = sides


def ties_of(entry: Entry) -> list[tuple[Any, int | None]]:
    """Where the first operand ties, and the index of the operand that it ties with, or None for zero."""
    if type(entry) is not Elementwise or not entry.formula.has_kinks:
        return []
    formula, values = entry.formula, [saved.value for saved in entry.saved[1:]]
    found: list[tuple[Any, int | None]] = []
    if not formula.ops.isdisjoint(("arith.maximumf", "arith.minimumf")):
        found = [(values[0] == values[k], k) for k in range(1, len(values))]
    elif formula.name == "math.hypot":
        found = [((values[0] == 0) & (values[1] == 0), 1)]
    elif formula.name in ("math.absf", "math.copysign"):
        found = [(values[0] == 0, None)]
    return [(is_tied, other) for is_tied, other in found if is_tied.any()]


class _Motions(Sweep):
    """A forward sweep along a pseudo-random direction, so that no gap has a zero tangent by coincidence."""

    def __init__(self, stretch: tape.Stretch, side: int) -> None:
        super().__init__(stretch)
        self._sides, self._side = stretch.sides, side
        self._random = np.random.default_rng(0)
        self._nudged: dict[Entry, Entry] = {}

    def nudged_entries(self, inputs: Sequence[Place | None]) -> dict[Entry, Entry]:
        with np.errstate(all="ignore"):
            self._scatter(inputs)
            self.run(is_forward=True)
        return self._nudged

    def _scatter(self, places: Sequence[Place | None], size: float = 1.0) -> None:
        for place in filter(None, places):
            self.add(place, (size, -size)[self._side] * self._random.standard_normal(place.shape))

    def _own(self, entry: Any) -> Any:
        return self._sides[entry][self._side] if entry in self._sides else entry

    def multilinear(self, entry: Multilinear) -> None:
        super().multilinear(self._own(entry))

    def opaque(self, entry: Opaque) -> None:
        try:
            super().opaque(entry)
        except UnsupportedError:  # it has a rule for reverse mode only
            self._scatter(entry.outputs)
        if entry.may_tie:  # equal eigenvalues share their tangents, but any step would part them
            self._scatter(entry.outputs, size=1e-6)

    def elementwise(self, entry: Elementwise) -> None:
        own = self._own(entry)
        for is_tied, other in ties_of(own):
            out, first, *rest = own.saved
            motion = self._motion(first) - (0.0 if other is None else self._motion(rest[other - 1]))
            if (moves := is_tied & (abs(motion) > 0)).any():
                limit = np.copysign(np.inf, motion).astype(first.value.dtype)
                value = np.where(moves, np.nextafter(first.value, limit), first.value)
                place = first.place and Scattered(np.broadcast_to(first.place.positions(), value.shape))
                saved = [Saved(None, out.place), Saved(value, place), *rest]
                own = self._nudged[entry] = Elementwise(own.formula, own.out, own.inputs, saved)
        super().elementwise(own)

    def _motion(self, operand: Saved) -> Any:
        return np.real(self.read(operand.place)) if operand.place else np.float64(0)
