"""The sweeps that decide which zeros win over inf and NaN. They run only when plain products have given a NaN.

`ClassSweep` finds the edges to drop, `FedSweep` finds the derivatives that anything reaches along the others, and
`GuardedSweep` multiplies only those. The rules are those of `tinyad.ad.singular.regularity`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinyad.recorder import tape
from tinyad.recorder.entries import Elementwise, Entry, Multilinear, Opaque, Poison
from tinyad.recorder.places import COMPLEX, Place
from tinyad.recorder.sweeps import scalars
from tinyad.recorder.sweeps.plain import Sweep, fitted
from tinyad.recorder.sweeps.scalars import Steps

CONSTANT, FLAT, FINITE, STEEP = 0.0, 1e-100, 1.0, np.inf
"""How a value varies around the point. A sum of any of them is near enough to the greatest."""

_GROWING = ("math.exp", "math.exp2", "math.expm1", "math.sinh", "math.cosh")
_LEAST, _NEGLIGIBLE = 5e-324, 1e-308


class _Exact(Sweep):
    """Takes a scalar record for an entry if it has a slope that is zero or not finite."""

    def plan(self, chunk: tape.Chunk) -> tuple[Steps, dict[int, Entry]]:
        steps, stops = super().plan(chunk)
        is_singular = np.zeros(len(steps.out), bool)
        for positions, slopes in ((steps.first, steps.p), (steps.second, steps.q)):
            is_singular |= (positions > 0) & ((slopes == 0) | ~np.isfinite(slopes))
        singular = {row: scalars.single(chunk, row) for row in np.flatnonzero(is_singular).tolist() if row not in stops}
        return steps, dict(sorted((stops | singular).items(), key=lambda stop: stop[0]))

    def product(self, function: Callable[..., Any], k: int, derivative: Any, factors: Sequence[Any]) -> Any:
        """An inf or a NaN spoils only the elements where it meets something other than zero."""
        parts = [derivative, *(None if at == k and len(factors) > 1 else x for at, x in enumerate(factors))]

        def applied(change: Callable[[int, Any], Any]) -> Any:
            return function(k, *(x if x is None else change(at, x) for at, x in enumerate(parts)))

        found = function(k, derivative, *factors)
        if not factors or np.isfinite(found).all():
            return found
        result = applied(lambda _, x: np.where(np.isfinite(x), x, 0))
        for wild in (at for at, x in enumerate(parts) if x is not None):
            meets = applied(lambda at, x, wild=wild: 1.0 * (~np.isfinite(x) if at == wild else x != 0))  # type: ignore[misc]
            result = np.where(meets != 0, found, result)
        return result


def _key(entry: Elementwise, k: int) -> tuple[int, int]:
    out: Any = entry.out
    return int(out.first if hasattr(out, "first") else out.indices.flat[0]), k


class _Structural(_Exact):
    """Carries sizes that are never negative, so that nothing cancels. Both parts of a complex number get one."""

    def read(self, place: Place) -> Any:
        found = super().read(place)
        return np.maximum(found.real, found.imag) if place.dtype is COMPLEX else found

    def add(self, place: Place, term: Any) -> None:
        size = np.where(np.isnan(term), STEEP, abs(term))
        size = np.select([size == 0, size < FLAT**0.5, size < STEEP], [CONSTANT, FLAT, FINITE], STEEP)
        super().add(place, np.stack([size, size], -1).view(complex)[..., 0] if place.dtype is COMPLEX else size)

    def seed(self, place: Place, seed: Any) -> None:
        self.add(place, 1.0 * (np.asarray(seed) != 0))

    def propagate(self, steps: Steps, start: int, end: int) -> None:
        vector: Any = self.vector.data
        rows = list(zip(*(column[start:end].tolist() for column in steps[:3]), strict=True))
        for out, first, second in rows if self.is_forward else reversed(rows):
            if self.is_forward:
                vector[out] = max(vector[first], vector[second]) if out else 0.0
            elif size := vector[out]:
                vector[first] = vector[second] = size
                vector[0] = 0.0

    def spread(self, sources: Sequence[Place | None], targets: Sequence[Place | None]) -> None:
        if size := max((self.read(place).max(initial=0) for place in sources if place), default=0):
            for place in filter(None, targets):
                self.add(place, np.full(place.shape, max(size, FINITE)))

    def opaque(self, entry: Opaque) -> None:
        self.spread(*self.ends(entry))


class ClassSweep(_Structural):
    def __init__(self, stretch: tape.Stretch) -> None:
        super().__init__(stretch)
        self._is_first_order = not stretch.holds_sweeps
        self.dropped: dict[tuple[int, int], Any] = {}

    def factors(self, entry: Multilinear) -> Sequence[Any]:
        def size(value: Any, place: Place | None) -> Any:
            return np.where(value != 0, FINITE, FLAT * (self.read(place) > 0) if place else CONSTANT)

        return [None if saved.value is None else size(saved.value, saved.place) for saved in entry.saved]

    def poison(self, entry: Poison) -> None:
        self.spread(entry.inputs, [entry.out])

    def along(self, entry: Elementwise, k: int, derivative: Any) -> Any:
        slope = np.asarray(self.slope(entry, k))
        if np.isfinite(slope).all() and slope.all():
            return derivative
        other = entry.saved[2 - k].place if entry.formula.arity == 2 else None
        edge = _Edge(entry, k, slope, derivative, self.read(other) if other else CONSTANT)
        is_constant, is_dropped = edge.is_constant(), edge.is_dropped() & self._is_first_order
        self.dropped[_key(entry, k)] = is_constant | is_dropped
        found = np.select([edge.is_steep(), edge.is_flat()], [STEEP, FLAT], derivative)
        is_masked = is_constant | (derivative == CONSTANT)
        return np.select([is_masked, is_dropped & (found == STEEP)], [CONSTANT, FINITE], found)


class _Edge:
    """From operand k to the result. `own` and `other` are the classes of that operand and of the other one."""

    def __init__(self, entry: Elementwise, k: int, slope: Any, own: Any, other: Any) -> None:
        self.formula, self.name, self.slope, self.own, self.other = entry.formula, entry.formula.name, slope, own, other
        self.out, *self.values = (np.nan if saved.value is None else saved.value for saved in entry.saved)
        self.x, self.is_zero = self.values[k], slope == 0
        self.has_factor = self.name == "arith.mulf" or (self.name == "arith.divf" and k == 1)
        self.is_base = self.name == "math.powf" and k == 0
        self.is_kinked = self.name in ("math.absf", "math.hypot", "math.copysign")

    def is_constant(self) -> Any:
        if self.has_factor:
            is_masked = self.is_zero & (self.other == CONSTANT) & ~np.isinf(self.x)  # 1 / inf is no mask
        else:
            is_masked = self.is_zero & (self.formula.has_kinks and not self.is_kinked)
        is_infinite = np.isinf(self.x) | (self.is_zero & (self.name in _GROWING))  # these save only their result
        return is_masked | (is_infinite & (self.own < STEEP) & (np.isfinite(self.out) | self.is_zero))

    def is_dropped(self) -> Any:
        if self.has_factor:
            is_steeper = (self.x != 0) | ((self.own == STEEP) & (self.other < STEEP))
            return self.is_zero & np.isfinite(self.x) & is_steeper
        is_flat_root = (self.own < FLAT**0.5) & ~np.isfinite(self.slope)
        if self.name == "math.sqrt":
            return is_flat_root
        if self.is_base:
            return is_flat_root & (self.x == 0) & (self.values[1] >= 0.5)
        return self.is_zero & (self.own < STEEP) & self.is_kinked

    def is_flat(self) -> Any:
        is_smooth = (self.x != 0) | (self.values[1] >= 2) if self.is_base else not self.is_kinked
        return self.is_zero & (self.own < STEEP) & is_smooth

    def is_steep(self) -> Any:
        """An infinite slope that is not an overflow."""
        has_overflowed = np.isinf(self.slope) & ((self.name in _GROWING) | (self.is_base & (self.x != 0)))
        for value in self.values:
            has_overflowed = has_overflowed | np.isinf(value)
        return ~np.isfinite(self.slope) & ~has_overflowed


class FedSweep(_Structural):
    """Without `classes`, it drops no edge and runs no rule."""

    def __init__(self, stretch: tape.Stretch, classes: ClassSweep | None) -> None:
        super().__init__(stretch)
        self.classes = classes

    def plan(self, chunk: tape.Chunk) -> tuple[Steps, dict[int, Entry]]:
        return super().plan(chunk) if self.classes else Sweep.plan(self, chunk)

    def factors(self, entry: Multilinear) -> Sequence[Any]:
        def size(value: Any, place: Place | None) -> Any:
            varies = place and (not self.classes or self.classes.read(place) > 0)
            return 1.0 * ((value != 0) | (False if varies is None else varies))

        return [None if saved.value is None else size(saved.value, saved.place) for saved in entry.saved]

    def along(self, entry: Elementwise, k: int, derivative: Any) -> Any:
        dropped = self.classes.dropped.get(_key(entry, k), False) if self.classes else False
        return np.where(dropped, 0.0, derivative)

    def opaque(self, entry: Opaque) -> None:
        if not (self.classes and entry.passes_nans):
            return super().opaque(entry)
        self.pass_nans(self._narrowed.get(entry, entry))

    def pass_nans(self, entry: Opaque) -> None:
        sources, targets = self.ends(entry)
        given = [place and np.where(self.read(place) > 0, np.nan, 0.0) for place in sources]
        if not all(map(self.is_zero, given)):
            found = (entry.push if self.is_forward else entry.pull)(given, [saved.value for saved in entry.saved])
            for place, term in zip(targets, found, strict=True):
                if place is not None and term is not None:
                    self.add(place, 1.0 * (term != 0))


class GuardedSweep(_Exact):
    def __init__(self, stretch: tape.Stretch, fed: FedSweep) -> None:
        super().__init__(stretch)
        self._fed = fed

    def along(self, entry: Elementwise, k: int, derivative: Any) -> Any:
        source = entry.inputs[k] if self.is_forward else entry.out
        assert source is not None
        return np.where(self._fed.along(entry, k, self._fed.read(source)) > 0, self.slope(entry, k, derivative), 0)

    def multilinear(self, entry: Multilinear) -> None:
        """A zero that varies, or that was fed, must not win. It counts as the least number there is."""
        sizes = self._fed.factors(entry)
        factors = [x if x is None else _never_zero(x, size) for x, size in zip(self.factors(entry), sizes, strict=True)]
        for k, place in enumerate(entry.inputs):
            if place is not None:
                source, target = (place, entry.out) if self.is_forward else (entry.out, place)
                derivative = _never_zero(self.read(source), self._fed.read(source)) if factors else self.read(source)
                term = self.product(entry.push if self.is_forward else entry.pull, k, derivative, factors)
                self.add(target, fitted(np.where(abs(term) < _NEGLIGIBLE, 0, term), target))


def _never_zero(value: Any, is_live: Any) -> Any:
    return np.where((value == 0) & (is_live > 0), np.float64(_LEAST), value)
