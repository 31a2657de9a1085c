"""Runs of scalar records. Their slopes are found for a whole chunk at once, which leaves a loop of multiply-adds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tinyad.driver.dispatch import Dispatcher
from tinyad.frontend.calls import call
from tinyad.recorder.entries import Elementwise
from tinyad.recorder.formulas import formula_for
from tinyad.recorder.memory import Saved
from tinyad.recorder.places import Scattered
from tinyad.recorder.tape import ENTRY, Chunk, lock

_WORTH_COMPILING = 100_000  # records, over the life of the process
_WORTH_A_CALL = 64
_swept = 0


class Steps(NamedTuple):
    """Row by row, `vector[out] = p * vector[first] + q * vector[second]`."""

    out: Any
    first: Any
    second: Any
    p: Any
    q: Any


def reads_below(chunk: Chunk, base: int) -> bool:
    read = chunk.records["positions"][chunk.records["code"] != ENTRY]
    places = (place for entry in chunk.entries for place in entry.inputs if place)
    return bool(((read > 0) & (read <= base)).any()) or any(place.reaches_below(base) for place in places)


def as_entry(records: Any) -> Elementwise:
    """Of records that have one code. It is good for their slopes, even if they depend on each other."""
    formula = formula_for(records["code"].flat[0])
    places = [Scattered(records["positions"][..., k]) for k in range(formula.arity)]
    saved = [Saved(records["values"][..., k].copy(), place) for k, place in enumerate(places)]
    out = Scattered(records["out"])
    return Elementwise(
        formula, out, [place if place.indices.any() else None for place in places], [Saved(None, out), *saved]
    )


def single(chunk: Chunk, row: int) -> Elementwise:
    entry = as_entry(chunk.records[row : row + 1])
    entry.inputs = [place if place and entry.formula.slope(k) else None for k, place in enumerate(entry.inputs)]
    return entry


def groups(records: Any) -> Iterator[tuple[Any, Elementwise]]:
    codes = records["code"]
    for code in np.flatnonzero(np.bincount(codes)).tolist():
        if code != ENTRY:
            rows = np.flatnonzero(codes == code)
            yield rows, as_entry(records.take(rows))


def expose(chunk: Chunk, select: Callable[[Elementwise], Any]) -> None:
    """Turns some records into entries, which can be replaced. `select` gives a mask for a group of them."""
    with lock:
        entries = dict(zip(np.flatnonzero(chunk.records["code"] == ENTRY).tolist(), chunk.entries, strict=True))
        for rows, group in list(groups(chunk.records)):
            chosen = rows[np.broadcast_to(select(group), rows.shape)]
            entries |= {row: single(chunk, row) for row in chosen.tolist()}
            chunk.records["code"][chosen] = ENTRY
        chunk.entries[:] = [entries[row] for row in sorted(entries)]


def _push(vector: Any, out: Any, first: Any, second: Any, p: Any, q: Any) -> None:
    for k in range(len(out)):
        vector[out[k]] += p[k] * vector[first[k]] + q[k] * vector[second[k]]


def _pull(vector: Any, out: Any, first: Any, second: Any, p: Any, q: Any) -> None:
    for k in range(len(out) - 1, -1, -1):
        derivative = vector[out[k]]
        vector[first[k]] += p[k] * derivative
        vector[second[k]] += q[k] * derivative


def _as_it_is(function: Any, options: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
    return call(function, *args)


_COMPILED = {loop: Dispatcher(_as_it_is, loop, ()) for loop in (_push, _pull)}


def propagate(vector: Any, steps: Steps, start: int, end: int, is_forward: bool) -> None:
    global _swept
    loop, columns = _push if is_forward else _pull, [column[start:end] for column in steps]
    _swept += end - start
    if _swept > _WORTH_COMPILING and end - start > _WORTH_A_CALL:
        _COMPILED[loop](vector, *columns)
    else:
        loop(memoryview(vector), *[column.tolist() for column in columns])
    vector[0] = 0.0
