"""Derivatives at repeated eigenvalues and singular values, as the limit that `tinyad.driver.limits` takes.

That needs the function at nearby matrices, but its effects must happen once. So it is the tape that runs again: a
*replay* separates each tie, carries the changes in value forwards, and gives a copy of the tape with the new values.
Every decision stays as the function made it.
"""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinyad.driver import limits
from tinyad.ir.ops import extern
from tinyad.lib.numpy.ties import Trial, refusal
from tinyad.recorder import memory, saving, tape
from tinyad.recorder.entries import Elementwise, Entry, Map, Multilinear, Opaque
from tinyad.recorder.formulas import formula_for
from tinyad.recorder.memory import Saved
from tinyad.recorder.sweeps import kinks, scalars
from tinyad.recorder.sweeps.plain import Sweep

Derivatives = list[Any]


def swept(
    sweep: Callable[[tape.Stretch, Sequence[Any]], Derivatives],
    stretch: tape.Stretch,
    seeds: Sequence[Any],
    is_forward: bool,
) -> tuple[Derivatives, bool]:
    """What `sweep(stretch, seeds)` gives or tends to, and whether it is a limit."""
    trial = Trial(order=2 if stretch.holds_sweeps else 1)
    found = limits.under(trial, sweep, stretch, seeds)
    trial.met_equal_values |= stretch.holds_limits
    if not trial.met_close_values and not trial.needs_limit:
        return found, False
    plain = {k: part for k, part in enumerate(found) if part is not None}

    def limit(seeds: Sequence[Any]) -> dict[int, Any] | None:
        def run(trial: Trial) -> Any:
            return limits.under(None, sweep, _Replay(stretch, trial).replayed, seeds)

        return limits.Limits(run, Trial(trial.order), plain, trial.eps).find()

    with extern.repeating():
        tended = limit(seeds)
        if tended and not is_forward and sum(np.count_nonzero(seed) for seed in seeds if seed is not None) > 1:
            others = [seed if seed is None else limits.other_adjoint(k, seed) for k, seed in enumerate(seeds)]
            tended = limit(others) and tended
    if tended is None and trial.needs_limit:
        raise refusal(trial.location)
    return list(map(tended.get, range(len(found)))) if tended else found, bool(tended)


def followed(sweep: Callable[[], Derivatives], stretch: tape.Stretch, tended: Derivatives | None) -> Derivatives:
    """For a sweep inside another recording. Its results have the limit's values, until a replay brings its own."""
    if tended is None:
        return list(limits.under(Trial(), sweep))
    around = [outer for outer in tape.open_stretches if outer.thread == threading.get_ident()]
    if any(outer.base > stretch.base for outer in around):
        raise refusal()  # its replay would not reach the decomposition
    for outer in around:
        outer.holds_limits = True
    raw = limits.under(Trial(is_blank=True), sweep)
    places = list(map(memory.place_of, raw))
    before = [np.array(limit) if place else None for place, limit in zip(places, tended, strict=True)]

    def rerun(values: Sequence[Any]) -> tuple[Sequence[Any], Map, Map]:
        return [old if old is None else new - old for old, new in zip(before, values, strict=True)], _same, _same

    outputs = [place and memory.activate(limit) for place, limit in zip(places, tended, strict=True)]
    tape.append(Opaque(outputs, places, _same, _same, list(map(saving.save, raw, places)), rerun))
    return tended


def _same(derivatives: Sequence[Any], values: Sequence[Any]) -> Sequence[Any]:
    return derivatives


class _Replay(Sweep):
    """Its vector holds the change in each value."""

    def __init__(self, stretch: tape.Stretch, trial: Trial) -> None:
        super().__init__(stretch)
        self.is_forward, self._trial = True, trial
        self.replayed = stretch.with_chunks(list(map(self._chunk, stretch.chunks)))

    def _chunk(self, chunk: tape.Chunk) -> tape.Chunk:
        records, pending, entries = chunk.records.copy(), iter(chunk.entries), []
        places = (np.maximum(column - self.base, 0).tolist() for column in (records["out"], *records["positions"].T))
        for row, (code, out, *read) in enumerate(zip(records["code"].tolist(), *places, strict=True)):
            if code == tape.ENTRY:
                entries.append(self._entry(next(pending)))
            elif out and (changes := self.vector[read]).any():
                formula = formula_for(code)
                if self._trial.order > 1 and formula.is_piecewise_linear:
                    self.elementwise(scalars.single(chunk, row))
                    continue
                values = records["values"][row]
                before = formula.value(*values[: formula.arity])
                values += changes
                self.vector[out] = formula.value(*values[: formula.arity]) - before
        return tape.Chunk(records, entries)

    def _entry(self, entry: Entry) -> Entry:
        if isinstance(entry, Elementwise):
            return self._elementwise(entry)
        if isinstance(entry, Multilinear):
            return self._multilinear(entry)
        if isinstance(entry, Opaque) and entry not in self._skipped:
            return self._opaque(self._narrowed.get(entry, entry))
        return entry

    def _moved(self, saved: Saved) -> Saved:
        if saved.value is None or saved.place is None or not (change := self.read(saved.place)).any():
            return saved
        return Saved((saved.value + change).astype(np.result_type(saved.value)), saved.place)

    def _elementwise(self, entry: Elementwise) -> Elementwise:
        """One that has not saved all its operands is linear in the others."""
        out, *old = entry.saved
        if self._trial.order > 1 and entry.formula.is_piecewise_linear:
            self.elementwise(entry)  # it stays on the piece whose slope the inner sweep has taken
            return entry
        new = list(map(self._moved, old))
        if any(operand.value is None for operand in old):
            self.elementwise(entry)
        elif new != old:
            if self._trial.order > 1 and kinks.ties_of(entry):
                raise refusal()
            before, after = (entry.formula.value(*(operand.value for operand in each)) for each in (old, new))
            self.add(entry.out, np.where((after == before) | (np.isnan(after) & np.isnan(before)), 0, after - before))
        return Elementwise(entry.formula, entry.out, entry.inputs, [self._moved(out), *new])

    def _multilinear(self, entry: Multilinear) -> Multilinear:
        """The factors move one at a time."""
        new = list(map(self._moved, entry.saved))
        for k, place in enumerate(entry.inputs):
            if place and (change := self.read(place)).any():
                self.add(entry.out, entry.push(k, change, *(factor.value for factor in (*new[:k], *entry.saved[k:]))))
        return Multilinear(entry.out, entry.inputs, entry.push, entry.pull, new)

    def _opaque(self, entry: Opaque) -> Opaque:
        new = list(map(self._moved, entry.saved))
        if new == list(entry.saved) and not entry.may_tie:
            return entry
        if entry.rerun is None:
            raise refusal()
        old = [saved.value for saved in entry.saved]

        def separating(function: Map) -> Map:
            """The last argument has the entry's values. Its ties are found at the old ones."""

            def run(*args: Any) -> Any:
                trial = dataclasses.replace(self._trial, separations=[], keeps_real=True)
                limits.under(Trial(trial.order, trial.separations), function, *args[:-1], old)
                result = limits.under(trial, function, *args)
                self._trial.met_equal_values |= trial.met_equal_values
                self._trial.may_go_nearer |= trial.may_go_nearer
                return result

            return run if entry.may_tie else function

        changes, push, pull = separating(entry.rerun)([saved.value for saved in new])
        for place, change in zip(entry.outputs, changes, strict=True):
            if place:
                self.add(place, change)
        push, pull = separating(push), separating(pull)
        return Opaque(entry.outputs, entry.inputs, push, pull, new, None, entry.passes_nans, entry.may_tie)
