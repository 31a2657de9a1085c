"""A sweep over the tape, in either direction, with IEEE products. The other sweeps change some of its steps."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinyad.recorder import tape
from tinyad.recorder.entries import Elementwise, Entry, Multilinear, Opaque, Poison
from tinyad.recorder.memory import Saved
from tinyad.recorder.places import COMPLEX, FLOAT, Place
from tinyad.recorder.sweeps import scalars
from tinyad.recorder.sweeps.scalars import Steps
from tinyad.recorder.watching.following import followed

ONE = np.float64(1)

_NO_STEPS = Steps(*[np.zeros(0)] * 5)


@followed
def fitted(term: Any, place: Place) -> Any:
    """The transpose of broadcasting, and of taking a real number for a complex one."""
    shape = term.shape
    if shape != place.shape:
        extra = len(shape) - len(place.shape)
        axes = tuple(k for k in range(len(shape)) if k < extra or (place.shape[k - extra] == 1 and shape[k] != 1))
        term = np.add.reduce(term, axes, keepdims=True).reshape(place.shape) if axes else term
    return term.real if term.dtype.kind == "c" and place.dtype is not COMPLEX else term


class Sweep:
    def __init__(self, stretch: tape.Stretch, slopes: dict[int, Any] | None = None) -> None:
        self.base, self._chunks, self._slopes = stretch.base, stretch.chunks, slopes
        self._skipped, self._narrowed = stretch.skipped, stretch.narrowed
        self.vector = np.zeros(stretch.end - stretch.base + 1)
        self.is_forward = False

    def run(self, is_forward: bool) -> None:
        self.is_forward = is_forward
        visits: dict[type, Callable[[Any], None]] = {
            Elementwise: self.elementwise,
            Multilinear: self.multilinear,
            Opaque: self.opaque,
            Poison: self.poison,
        }
        for chunk in self._chunks if is_forward else reversed(self._chunks):
            steps, stops = self.plan(chunk)
            bounds = itertools.pairwise([-1, *stops, len(chunk.records)])
            pieces = zip(bounds, [*stops.values(), None], strict=True)
            for (before, end), entry in pieces if is_forward else reversed(list(pieces)):
                if entry is not None and not is_forward:
                    visits[type(entry)](entry)
                if end > before + 1:
                    self.propagate(steps, before + 1, end)
                if entry is not None and is_forward:
                    visits[type(entry)](entry)

    # The vector

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(*args)

    def value(self, saved: Saved) -> Any:
        return saved.value

    def read(self, place: Place) -> Any:
        return place.read(self.vector, self.base)

    def add(self, place: Place, term: Any) -> None:
        place.add(self.vector, self.base, term)

    def seed(self, place: Place, seed: Any) -> None:
        self.add(place, seed)

    def result(self, place: Place) -> Any:
        return np.array(self.read(place))

    # Scalars

    def plan(self, chunk: tape.Chunk) -> tuple[Steps, dict[int, Entry]]:
        """The chunk's scalar steps, and by row, the entries that come between them."""
        records, key = chunk.records, id(chunk) * 2 + (type(self) in (Sweep, ReverseSweep))
        if len(chunk.entries) == len(records):
            return _NO_STEPS, dict(enumerate(chunk.entries))
        stops = dict(zip(np.flatnonzero(records["code"] == tape.ENTRY).tolist(), chunk.entries, strict=True))
        if self._slopes is not None and key in self._slopes:
            return self._slopes[key], stops
        out, first, second = (np.maximum(column - self.base, 0) for column in (records["out"], *records["positions"].T))
        steps = Steps(out, first, second, np.zeros(len(out)), np.zeros(len(out)))
        for rows, group in scalars.groups(records):
            for k, place in enumerate(group.inputs):
                if place is not None and group.formula.slope(k) is not None:
                    is_active = (steps[1 + k][rows] > 0) & (out[rows] > 0)
                    self.call(_fill, steps[3 + k], rows, is_active, self.slope(group, k))
        if self._slopes is not None:
            self._slopes[key] = steps
        return steps, stops

    def propagate(self, steps: Steps, start: int, end: int) -> None:
        scalars.propagate(self.vector, steps, start, end, self.is_forward)

    # Entries

    def slope(self, entry: Elementwise, k: int, derivative: Any = ONE) -> Any:
        slope = entry.formula.slope(k, entry.saved[0].value is not None)
        assert slope is not None
        return self.call(slope.apply, derivative, *map(self.value, entry.saved))

    def along(self, entry: Elementwise, k: int, derivative: Any) -> Any:
        """Takes a derivative across the edge between operand k and the result."""
        return self.slope(entry, k, derivative)

    def elementwise(self, entry: Elementwise) -> None:
        if self.is_forward:
            for k, place in enumerate(entry.inputs):
                if place is not None:
                    self.add(entry.out, self.along(entry, k, self.read(place)))
            return
        is_complex = entry.out.dtype is COMPLEX  # and so holomorphic
        cotangent = self.call(np.conj, self.read(entry.out)) if is_complex else self.read(entry.out)
        for k, place in enumerate(entry.inputs):
            if place is not None:
                term = self.along(entry, k, cotangent)
                term = self.call(fitted, term, place) if is_complex or term.shape != place.shape else term
                self.add(place, self.call(np.conj, term) if is_complex else term)

    def factors(self, entry: Multilinear) -> Sequence[Any]:
        return [self.value(saved) for saved in entry.saved]

    def product(self, function: Callable[..., Any], k: int, derivative: Any, factors: Sequence[Any]) -> Any:
        return self.call(function, k, derivative, *factors)

    def multilinear(self, entry: Multilinear) -> None:
        factors = self.factors(entry)
        for k, place in enumerate(entry.inputs):
            if place is not None and self.is_forward:
                self.add(entry.out, self.product(entry.push, k, self.read(place), factors))
            elif place is not None:
                self.add(place, self.call(fitted, self.product(entry.pull, k, self.read(entry.out), factors), place))

    def is_zero(self, derivative: Any) -> bool:
        return derivative is None or not derivative.any()

    def ends(self, entry: Opaque) -> tuple[Sequence[Place | None], Sequence[Place | None]]:
        """Where this sweep's derivatives come from, and where they go."""
        return (entry.inputs, entry.outputs) if self.is_forward else (entry.outputs, entry.inputs)

    def opaque(self, entry: Opaque) -> None:
        entry = self._narrowed.get(entry, entry)
        sources, targets = self.ends(entry)
        given = [place and self.result(place) for place in sources]
        has_pole = entry.may_tie and not self.is_forward  # so even a cotangent of zero may count
        if entry not in self._skipped and (has_pole or not all(map(self.is_zero, given))):
            found = (entry.push if self.is_forward else entry.pull)(given, [self.value(saved) for saved in entry.saved])
            for place, term in zip(targets, found, strict=True):
                if place is not None and term is not None:
                    self.add(place, term)

    def poison(self, entry: Poison) -> None:
        """It is known by now that the result does not depend on it."""


class ReverseSweep(Sweep):
    """The cotangent of an exclusive window is an array of its own, which is dropped once it has been used.

    So most temporaries never touch the vector, whose memory is new to the process and costs more than the arithmetic.
    """

    def __init__(self, stretch: tape.Stretch, slopes: dict[int, Any] | None) -> None:
        super().__init__(stretch, slopes)
        self._held: dict[Place, Any] = {}  # they may be shared, so none is written to
        self._parts: dict[Place, Any] = {}  # for what goes to parts of a window: a vector of only its positions

    def read(self, place: Place) -> Any:
        found = self._taken(place)
        if found is not None and place.is_exclusive:
            self._held[place] = found
        return place.read(self.vector, self.base) if found is None else found

    def _taken(self, place: Any) -> Any:
        """None if nothing has reached it."""
        found = self._held.pop(place, None)
        if place in self._parts:
            parts = place.read(self._parts.pop(place), place.first - 1)
            found = parts if found is None else np.add(parts, found, parts)
        if place.is_exclusive:
            return found
        if found is not None:  # it has been exposed since
            place.add(self.vector, self.base, found)
        return place.read(self.vector, self.base)

    def add(self, place: Place, term: Any) -> None:
        if place.is_exclusive:
            if (held := self._held.get(place)) is not None:
                term = held + term
            if type(term) is not np.ndarray or term.shape != place.shape or term.dtype is not FLOAT:
                term = np.full(place.shape, term, FLOAT)
            self._held[place] = term
        elif (whole := place.whole) is not None and whole.is_exclusive:
            if whole not in self._parts:
                self._parts[whole] = np.zeros(1 + math.prod(whole.shape))
            place.add(self._parts[whole], whole.first - 1, term)
        else:
            place.add(self.vector, self.base, term)

    def elementwise(self, entry: Elementwise) -> None:
        if entry.out.dtype is COMPLEX:
            super().elementwise(entry)
        elif (cotangent := self._taken(entry.out)) is not None:
            values = [saved.value for saved in entry.saved]
            for k, place in enumerate(entry.inputs):
                if place is not None and (slope := entry.formula.slope(k, values[0] is not None)):
                    term = slope.apply(cotangent, *values)
                    self.add(place, term if term.shape == place.shape else fitted(term, place))

    def multilinear(self, entry: Multilinear) -> None:
        if (cotangent := self._taken(entry.out)) is not None:
            factors = [saved.value for saved in entry.saved]
            for k, place in enumerate(entry.inputs):
                if place is not None:
                    self.add(place, fitted(entry.pull(k, cotangent, *factors), place))


@followed
def _fill(column: Any, rows: Any, is_active: Any, slopes: Any) -> None:
    column[rows] = np.where(is_active, slopes, 0.0)
