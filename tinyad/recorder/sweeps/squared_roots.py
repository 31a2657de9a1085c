"""Gives the square of a root its derivatives at 0, as `tinyad.ad.singular.squared_roots` does.

Where `r = sqrt(s)` or `r = hypot(x, y)` is 0, an entry for `r * r` is made to read `s`, or `x * x + y * y`, instead.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyad.recorder import tape
from tinyad.recorder.entries import Elementwise, Entry
from tinyad.recorder.formulas import formula_of
from tinyad.recorder.memory import Saved
from tinyad.recorder.places import COMPLEX, Scattered
from tinyad.recorder.sweeps import scalars


def smooth_squares(stretch: tape.Stretch) -> None:
    roots = [root for chunk in stretch.chunks for root in _roots_of_zero(chunk, stretch.base)]
    if not roots:
        return
    sources = np.zeros((stretch.end + 1 - stretch.base, 3))  # by the position of r, those of s, x and y
    for places, found in roots:
        sources[places] = found
    squared = functools.partial(_squared_sources, sources, stretch.base)
    for chunk in stretch.chunks:
        scalars.expose(chunk, lambda group: squared(group).any(-1))
        chunk.entries[:] = [_smoothed(x, found) if (found := squared(x)).any() else x for x in chunk.entries]


def _positions(entry: Elementwise, k: int) -> Any:
    """Of the result, for 0, or else of an operand."""
    place = entry.saved[k].place
    return np.broadcast_to(place.positions() if place else 0.0, entry.out.shape)


def _is_real(entry: Entry) -> bool:
    return type(entry) is Elementwise and entry.out.dtype is not COMPLEX


def _roots_of_zero(chunk: tape.Chunk, base: int) -> Iterator[tuple[Any, Any]]:
    entry: Any
    for entry in filter(_is_real, (*chunk.entries, *(group for _, group in scalars.groups(chunk.records)))):
        if entry.formula.name in ("math.sqrt", "math.hypot"):
            is_zero = functools.reduce(np.logical_and, (x.value == 0 for x in entry.saved if x.value is not None))
            if is_zero.any():
                out, *operands = (_positions(entry, k)[is_zero] for k in range(len(entry.saved)))
                columns = [0 * out, *operands] if len(operands) == 2 else [*operands, 0 * out, 0 * out]
                yield (out[out > base] - base).astype(np.intp), np.stack(columns, -1)[out > base]


def _squared_sources(sources: Any, base: int, entry: Any) -> Any:
    """For each element of the result, its row of `sources` if it is the square of such a root, and otherwise zeros."""
    name = entry.formula.name if _is_real(entry) else None
    if name is None or not (entry.formula.is_square or name in ("arith.mulf", "math.powf")):
        return np.zeros(3)
    root, is_square = _positions(entry, 1), np.True_
    if name == "arith.mulf":
        is_square = root == _positions(entry, 2)
    elif name == "math.powf":  # it is given one formula for all its elements, so it is left unless all are squares
        is_square = (entry.saved[2].value == 2) & (_positions(entry, 2) == 0)
        is_square = is_square if isinstance(entry.out, Scattered) else is_square.all()
    return sources[(np.maximum(root - base, 0) * is_square).astype(np.intp)]


def _square(a: Any, b: Any, s: Any, x: Any, y: Any) -> Any:
    return a * b + s + x * x + y * y


def _smoothed(entry: Any, found: Any) -> Elementwise:
    formula, is_kept = formula_of(_square, 5), ~found.any(-1)
    assert formula is not None
    factors = (1, 2 if entry.formula.name == "arith.mulf" else 1)
    saved = [Saved(entry.saved[k].value, Scattered(_positions(entry, k) * is_kept)) for k in factors]
    saved += [Saved(np.zeros(is_kept.shape), Scattered(found[..., k])) for k in range(3)]
    return Elementwise(formula, entry.out, [operand.place for operand in saved], [Saved(None, entry.out), *saved])
