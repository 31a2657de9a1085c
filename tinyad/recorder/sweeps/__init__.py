"""Derivatives from a finished stretch of tape."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import memory, tape
from tinyad.recorder.entries import Elementwise, Multilinear, Opaque, Poison
from tinyad.recorder.places import Place
from tinyad.recorder.sweeps import kinks, ties
from tinyad.recorder.sweeps.dependences import DependenceSweep
from tinyad.recorder.sweeps.nested import FollowedSweep
from tinyad.recorder.sweeps.plain import ReverseSweep, Sweep
from tinyad.recorder.sweeps.scalars import groups, reads_below
from tinyad.recorder.sweeps.singular import ClassSweep, FedSweep, GuardedSweep
from tinyad.recorder.sweeps.squared_roots import smooth_squares

Places = Sequence[Place | None]


class Linearization:
    """The linear map from `inputs` to `outputs`. Seeds and derivatives are arrays, or None for zero.

    A stretch that read active values from before it lies inside another recording, which must follow its sweeps.
    """

    def __init__(self, stretch: tape.Stretch, inputs: Places, outputs: Places, may_nest: bool) -> None:
        self._stretch, self._inputs, self._outputs = stretch, inputs, outputs
        self.is_nested = may_nest and (
            any(place and place.reaches_below(stretch.base) for place in outputs)
            or any(reads_below(chunk, stretch.base) for chunk in stretch.chunks)
        )
        if self.is_nested:  # the rules of the outer recording's calls may be costly, or be what is being recorded
            self._skip_calls_unreached(is_forward=True)
        calls = [entry for chunk in stretch.chunks for entry in chunk.entries if type(entry) in (Opaque, Poison)]
        if any(type(entry) is Opaque and entry.may_tie for entry in calls):
            self._skip_calls_unreached(is_forward=False)
        self._may_tie = any(type(entry) is Opaque and entry.may_tie for entry in set(calls) - stretch.skipped)
        self._poisons = self._standing([entry for entry in calls if type(entry) is Poison and entry.inputs])
        self._dependence_plans: dict[int, Any] = {}
        self.slopes: dict[int, Any] | None = None  # set this to a dict if there will be many sweeps
        self._has_broken_ties, self._sides = False, self._on_sides()

    def _standing(self, poisons: list[Poison]) -> list[Poison]:
        """Without those that the outputs show to be false alarms."""
        if doubtful := [(entry, place) for entry in poisons if (place := entry.cause.unless_used)]:
            with tape.Pause():
                self._run(fed := FedSweep(self._stretch, None), self._ones(self._outputs), is_forward=False)
                for entry, place in doubtful:
                    entry.inputs = [] if fed.read(place).any() else entry.inputs
        return [entry for entry in poisons if entry.inputs]

    def _skip_calls_unreached(self, is_forward: bool) -> bool:
        """From the inputs, or backwards from the outputs. Gives whether it found any more to skip."""
        calls = {entry for chunk in self._stretch.chunks for entry in chunk.entries if type(entry) is Opaque}
        if not (calls := calls - self._stretch.skipped):
            return False
        with tape.Pause():
            fed = FedSweep(self._stretch, None)
            self._run(fed, self._ones(self._inputs if is_forward else self._outputs), is_forward)
            reached = {call: [bool(x and fed.read(x).any()) for x in fed.ends(call)[0]] for call in calls}
        for call, is_reached in reached.items():
            if call.may_tie and call.narrowed and not is_forward and not all(is_reached):
                self._stretch.narrowed[call] = call.narrowed(is_reached)
        self._stretch.skipped |= (unreached := {call for call in calls if not any(reached[call])})
        return bool(unreached)

    @staticmethod
    def _ones(places: Places) -> list[Any]:
        return [place and np.ones(place.shape, place.dtype) for place in places]

    def push(self, tangents: Sequence[Any]) -> list[Any]:
        self._refuse_poison(self._ones(self._outputs))
        try:
            return self._apply(tangents, is_forward=True)
        except UnsupportedError:  # perhaps from a call that the outputs do not depend on
            if not self._skip_calls_unreached(is_forward=False):
                raise
        return self._apply(tangents, is_forward=True)

    def pull(self, cotangents: Sequence[Any]) -> list[Any]:
        self._refuse_poison(cotangents)
        return self._apply(cotangents, is_forward=False)

    def reach(self, seeds: Sequence[Any], is_forward: bool) -> list[Any]:
        """Like a sweep, but its results are 1 where they depend on a seed that is not 0, and 0 elsewhere."""
        return self._run(DependenceSweep(self._stretch, self._dependence_plans), seeds, is_forward)

    def is_linear(self) -> bool:
        """Whether no slope varies with the inputs."""
        with tape.Pause():
            for chunk in self._stretch.chunks:
                for entry in (*chunk.entries, *(group for _, group in groups(chunk.records))):
                    if type(entry) is Elementwise and self._has_varying_slope(entry):
                        return False
                    if type(entry) is Multilinear and entry.saved and sum(map(self._varies, entry.inputs)) > 1:
                        return False
        return True

    def _varies(self, place: Place | None) -> Any:
        return place is not None and bool(self._classes.read(place).any())

    def _has_varying_slope(self, entry: Elementwise) -> bool:
        varies = [False if saved.place is None else self._classes.read(saved.place) > 0 for saved in entry.saved]
        slopes = [(k, entry.formula.slope(k)) for k, place in enumerate(entry.inputs) if place]
        pairs = ((k + 1, at) for k, slope in slopes if slope for at, is_needed in enumerate(slope.needs) if is_needed)
        return any(np.any(varies[k] & varies[at]) for k, at in pairs)

    def _apply(self, seeds: Sequence[Any], is_forward: bool) -> list[Any]:
        is_followed = tape.is_recording() and (self.is_nested or any(memory.place_of(seed) for seed in seeds))
        is_higher = self._stretch.holds_sweeps
        if is_followed and not self._has_broken_ties:
            self._has_broken_ties = True
            with tape.Pause():
                smooth_squares(self._stretch)
                kinks.break_ties(self._stretch, self._inputs)
                self._sides = self._on_sides()
        if not self._sides or not (is_followed or is_higher):
            return self._sweep(seeds, is_forward, is_followed)
        pairs = list(zip(*(side._sweep(seeds, is_forward, is_followed) for side in self._sides), strict=True))
        with tape.Pause(), np.errstate(all="ignore"):
            means = [first if first is None else np.array(0.5 * first + 0.5 * second) for first, second in pairs]
        values = means if is_higher else self._sweep(seeds, is_forward, False)  # a first derivative has its convention
        return [x if x is None else kinks.joined(x, *pair) for x, pair in zip(values, pairs, strict=True)]

    def _on_sides(self) -> list[Linearization]:
        stretches = [self._stretch.on_side(side) for side in range(2)] if self._stretch.sides else []
        return [Linearization(stretch, self._inputs, self._outputs, may_nest=False) for stretch in stretches]

    def _sweep(self, seeds: Sequence[Any], is_forward: bool, is_followed: bool) -> list[Any]:
        def followed() -> list[Any]:
            return self._run(FollowedSweep(self._stretch, self.slopes), seeds, is_forward)

        def plain(stretch: tape.Stretch, seeds: Sequence[Any]) -> list[Any]:
            own = self if stretch is self._stretch else Linearization(stretch, self._inputs, self._outputs, False)
            return own._plain_sweep(seeds, is_forward)

        if not self._may_tie and not self._stretch.holds_limits:
            return followed() if is_followed else self._plain_sweep(seeds, is_forward)
        with tape.Pause():
            found, is_limit = ties.swept(plain, self._stretch, seeds, is_forward)
        return ties.followed(followed, self._stretch, found if is_limit else None) if is_followed else found

    def _plain_sweep(self, seeds: Sequence[Any], is_forward: bool) -> list[Any]:
        with tape.Pause():
            found = self._run((Sweep if is_forward else ReverseSweep)(self._stretch, self.slopes), seeds, is_forward)
            if any(part is not None and np.isnan(part).any() for part in found):
                fed = FedSweep(self._stretch, self._classes)
                self._run(fed, seeds, is_forward)
                found = self._run(GuardedSweep(self._stretch, fed), seeds, is_forward)
        return found

    def _run(self, sweep: Sweep, seeds: Sequence[Any], is_forward: bool) -> list[Any]:
        seeded, wanted = (self._inputs, self._outputs) if is_forward else (self._outputs, self._inputs)
        with np.errstate(all="ignore"):
            for place, seed in zip(seeded, seeds, strict=True):
                if place is not None and seed is not None:
                    sweep.seed(place, seed)
            sweep.run(is_forward)
            return [place and sweep.result(place) for place in wanted]

    @functools.cached_property
    def _classes(self) -> ClassSweep:
        sweep = ClassSweep(self._stretch)
        self._run(sweep, self._ones(self._inputs), is_forward=True)
        return sweep

    def _refuse_poison(self, cotangents: Sequence[Any]) -> None:
        """The first test is quick, and the second leaves out what is masked or depends on no input."""
        if not self._poisons:
            return
        tests: list[Callable[[], ClassSweep | None]] = [lambda: None, lambda: self._classes]
        reached = self._poisons
        with tape.Pause():
            for classes in tests:
                if not reached:
                    return
                self._run(fed := FedSweep(self._stretch, classes()), cotangents, is_forward=False)
                reached = [entry for entry in reached if entry.cause.is_certain or fed.read(entry.out).any()]
            for entry in reached:
                if self._classes.read(entry.out).any():
                    raise entry.cause.error()
