"""Derivatives at repeated eigenvalues and singular values, as the limit of the derivatives at nearby points.

A call that meets such a tie (see `lib.numpy.ties`) is run again, with each tie separated by ever smaller steps, and its
results are extrapolated to step zero. That serves every mode and order alike. The limit counts only if it is reached
from both sides, in two directions, and if no shorter step, down to the least that rounding allows, contradicts it.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyad.frontend.values.dtypes import is_on_gpu
from tinyad.ir.core import Block, Function, Op, Value
from tinyad.ir.definition import Control
from tinyad.ir.errors import Misspeculation
from tinyad.ir.ops import ad, extern
from tinyad.lib.numpy.ties import DECOMPOSITIONS, TRIAL, Trial
from tinyad.options import Executable
from tinyad.passes.inlining import inline_calls
from tinyad.passes.isolation import isolate_derivatives
from tinyad.passes.speculation import can_be_repeated

_LONGEST_STEP = 0.125
"""As a fraction of the distance to the next value."""
_SHRINKING = [(-0.6) ** k for k in range(40)]
"""The signs alternate, so the limit is an interpolation."""
_MOST_PROBES = 20
_HIGHEST_DEGREE = 12

Results = list[Any]


def has_decomposition(function: Function) -> bool:
    return any(op.attrs.get("callee") in DECOMPOSITIONS for each in function.module() for op in each.body.walk())


def may_meet_ties(function: Function) -> bool:
    return has_decomposition(function) and any(_is_request(op) for each in function.module() for op in each.body.walk())


def through_ties(function: Function, executable: Executable) -> Executable:
    """The function's executable, made to take the limit where it needs one."""
    if not may_meet_ties(function):
        return executable
    can_repeat, adjoints, order = _can_be_repeated(function), _given_adjoints(function), _order(function)
    derived = [k for k, value in enumerate(function.body.results) if _may_be_derivative(value)]

    def run(*inputs: Any) -> Results:
        if TRIAL.get() or not can_repeat:  # a recording around it takes the limit, or a tie raises an error
            return executable(*inputs)
        results: Results = under(trial := Trial(order), executable, *inputs)
        if not trial.met_close_values:
            return results
        plain = {k: _on_host(results[k]) for k in derived}

        def limit(inputs: Sequence[Any]) -> dict[int, Any] | None:
            under(ties := Trial(order, []), executable, *inputs)
            return Limits(lambda trial: under(trial, executable, *inputs), ties, plain, trial.eps).find()

        with extern.repeating():
            limits = limit(inputs)
            if limits and adjoints:
                limits = limit(_with_other_adjoints(inputs, adjoints)) and limits
            if limits is None and trial.needs_limit:
                executable(*inputs)  # raises, and names the line
        return [_like(result, limits[k]) if limits and k in limits else result for k, result in enumerate(results)]

    return run


def under(trial: Trial | None, function: Callable[..., Any], *args: Any) -> Any:
    """Runs the code with `trial` deciding how ties are treated."""
    token = TRIAL.set(trial)
    try:
        return function(*args)
    finally:
        TRIAL.reset(token)


def _is_request(op: Op) -> bool:
    return op.kind.control is Control.DERIVATIVE


def _order(function: Function) -> int:
    """1, or 2 if a derivative may be differentiated."""
    is_nested = any(_is_request(op) for each in function.module()[1:] for op in each.body.walk())
    is_nested |= any(_is_request(op) and any(map(_is_request, op.ancestors())) for op in function.body.walk())
    return 2 if is_nested else 1


def _can_be_repeated(function: Function) -> bool:
    """Whether the call may run again. It may print only inside a request, since outside it could print a
    wrong result.
    """
    copy = function.clone()
    inline_calls(copy, everything=True)
    for op in copy.body.walk():
        if op.kind is extern.call and not extern.call_parts(op)[1] and any(map(_is_request, op.ancestors())):
            assert op.block
            op.block.ops.remove(op)
    isolate_derivatives(copy)
    return can_be_repeated(copy)


def _given_adjoints(function: Function) -> dict[int, bool]:
    """The arguments that seed a reverse sweep, each with whether an outer derivative varies it.

    The caller may be applying the chain rule, which holds only if other seeds would have a limit too.
    """

    def source(value: Value) -> Value:
        while isinstance(block := value.owner, Block) and block.owner and _is_request(block.owner):
            value = block.owner.operands[block.args.index(value)]
        return value

    reverse = [op for op in function.body.walk() if op.kind is ad.reverse]
    seeds = {source(seed): source(seed) is not seed for op in reverse for seed in op.operands[len(op.body.args) :]}
    return {k: seeds[arg] for k, arg in enumerate(function.body.args) if arg in seeds}


def _with_other_adjoints(inputs: Sequence[Any], adjoints: dict[int, bool]) -> list[Any]:
    return [_like(x, other_adjoint(k, _on_host(x), adjoints[k])) if k in adjoints else x for k, x in enumerate(inputs)]


def other_adjoint(k: int, given: Any, varies: bool = False) -> Any:
    """A random one in place of the `k`th. A constant zero stays, as it marks an unused result."""
    return np.random.default_rng(k).uniform(1, 2, given.shape) * (varies | (given != 0))


def _may_be_derivative(value: Value) -> bool:
    """Whether the result may need a limit. The function's own values never do, even if they hold the tied vectors."""
    request = value.op
    if not (value.memref.element if value.is_memref else value.scalar).is_float:
        return False
    if request is None or not _is_request(request) or any(map(_is_request, request.body.walk())):
        return True
    return request.results.index(value) >= len(request.body.results)


def _on_host(result: Any) -> Any:
    return result.get() if is_on_gpu(result) else np.asarray(result)


def _like(result: Any, limit: Any) -> Any:
    if is_on_gpu(result):
        return sys.modules["cupy"].asarray(limit, result.dtype)
    return np.array(limit, result.dtype, order="C") if isinstance(result, np.ndarray) else type(result)(limit)


class _Estimate(NamedTuple):
    error: float  # the greatest of any entry, relative to its scale
    value: Any
    scale: Any  # of each entry, with a floor for those that are zero but for rounding
    samples: Sequence[tuple[float, Any]] = ()  # that it interpolates, each with its step, the shortest first

    def at(self, step: float) -> Any:
        steps = [own for own, _ in self.samples]
        return sum(y * math.prod((step - x) / (own - x) for x in steps if x != own) for own, y in self.samples)


class _Extrapolation:
    """Neville's scheme for one array, which keeps the entry of its table that agrees best with its neighbours."""

    def __init__(self, eps: float) -> None:
        self.eps, self.best, self.steps_since_best = eps, _Estimate(np.inf, np.nan, np.nan), 0
        self.samples: list[tuple[float, Any]] = []
        self.row: list[Any] = []
        self.is_swamped = False  # by rounding errors, which may then cancel to the same number several times running

    def add(self, step: float, sample: Any) -> None:
        # Older samples have next to no weight, so one that has blown up must not set the scale.
        size = np.abs([sample, *(recent for _, recent in self.samples[:2])]).max(0)
        row, scale = [sample], size + size.max(initial=0) * self.eps**0.2
        self.steps_since_best += 1
        self.is_swamped |= self.best.error < 0.05 and _largest(sample) > 10 * _largest(self.best.scale)
        for above, (earlier, _) in zip(self.row, self.samples, strict=False):
            row.append(row[-1] + (row[-1] - above) * (step / (earlier - step)))
            error = max(_relative(row[-1] - other, scale) for other in (row[-2], above))
            if len(row) > 2 and error < self.best.error and (error or not self.is_swamped):
                self.best = _Estimate(error, row[-1], scale, [(step, sample), *self.samples[: len(row) - 1]])
                self.steps_since_best = 0
        self.row, self.samples = row, [(step, sample), *self.samples[: _HIGHEST_DEGREE - 1]]

    def is_done(self, tolerance: float) -> bool:
        has_stalled = self.best.error <= self.eps**0.5 and self.steps_since_best >= 2
        return bool(has_stalled or self.best.error <= tolerance)


def _relative(difference: Any, scale: Any) -> float:
    greatest = float(np.where(difference == 0, 0, np.abs(difference) / scale).max(initial=0))
    return np.inf if np.isnan(greatest) else greatest


class Limits:
    """Of some results of `run`, which are `plain` at the tie. `ties` has the order, and any separations found."""

    def __init__(self, run: Callable[[Trial], Results], ties: Trial, plain: dict[int, Any], eps: float) -> None:
        self.run, self.ties, self.plain = run, ties, plain
        self.misspeculation: Misspeculation | None = None
        self.eps = max([eps, *(float(np.finfo(np.result_type(x)).eps) for x in plain.values())])

    def find(self, longest: float = _LONGEST_STEP) -> dict[int, Any] | None:
        with np.errstate(all="ignore"):
            first = self.extrapolated(0, longest, tolerance=self.eps**0.85)
            second = first and self.extrapolated(1, longest, tolerance=self.eps**0.5)
            if not first or not second:
                if self.misspeculation:
                    raise self.misspeculation
                return None
            if shorter := self.finer_feature(first, longest):
                return self.find(shorter)
            nearest = functools.cache(lambda direction: self.sample(self.trial(direction, 0.0)))
            for k, (_, value, scale, _) in first.items():
                if _relative(value - second[k].value, scale + second[k].scale) > self.eps**0.37:
                    return None
                # Rounding errors take few values there, so two often agree by chance.
                if all(_contradict(nearest(0)[k], nearest(other)[k], value, scale) for other in range(1, 10)):
                    return None
        return {k: estimate.value for k, estimate in first.items()}

    def finer_feature(self, limits: dict[int, _Estimate], longest: float) -> float | None:
        """A step to start again from, if those so far were too long to see something, such as a sharp Fermi function.

        It shows at a shorter step as a departure from the polynomial that is more than rounding errors should have
        grown to, and that, unlike them, comes out the same for a slightly different separation.
        """
        orders, noise = dict.fromkeys(limits, self.ties.order), dict[int, float]()
        step, ratio = min(abs(limit.samples[0][0]) for limit in limits.values()), self.eps**0.125
        for k, (error, _, scale, samples) in limits.items():
            at_start = max(error * abs(samples[0][0]) ** orders[k], self.eps * longest ** orders[k])
            noise[k] = _largest(scale) * at_start / step ** orders[k]
        for _ in range(_MOST_PROBES):
            trial = self.trial(0, step * ratio)
            probe, beside = self.sample(trial), None
            for k, limit in limits.items():
                distance, noise[k] = _largest(probe[k] - limit.at(step * ratio)), noise[k] / ratio ** orders[k]
                if distance > max(100 * noise[k], _largest(limit.scale) * self.eps**0.5):
                    beside = beside or self.sample(self.trial(0, step * ratio, nudge=self.eps**0.33))
                    scatter = _largest(probe[k] - beside[k])
                    if scatter < distance * self.eps**0.2:
                        return min(step, longest * ratio)
                    if scatter > 10 * noise[k]:  # as in a third derivative, or a chain of decompositions
                        noise[k], orders[k] = scatter, orders[k] + 1
            if not trial.may_go_nearer:
                break
            step *= ratio
        return None

    def extrapolated(self, direction: int, longest: float, tolerance: float) -> dict[int, _Estimate] | None:
        tables = {k: _Extrapolation(self.eps) for k in self.plain}
        for step in (longest * factor for factor in _SHRINKING):
            for k, sample in self.sample(self.trial(direction, step)).items():
                tables[k].add(step, sample)
            if all(table.is_done(tolerance) for table in tables.values()):
                return {k: table.best for k, table in tables.items()}
        return None

    def trial(self, direction: int, step: float, nudge: float = 0.0) -> Trial:
        return Trial(self.ties.order, self.ties.separations, direction, step, nudge)

    def sample(self, trial: Trial) -> dict[int, Any]:
        """NaN for a run that says nothing of the limit, as when a long step has left the function's domain."""
        try:
            results = self.run(trial)
            found = {k: _on_host(results[k]).astype(np.result_type(x, float)) for k, x in self.plain.items()}
            if not trial.met_equal_values and all(found[k].shape == x.shape for k, x in self.plain.items()):
                return found
        except Misspeculation as error:
            self.misspeculation = error
        except Exception:  # the function raised none for the matrices as they were given
            pass
        return {k: np.full(x.shape, np.nan) for k, x in self.plain.items()}


def _largest(x: Any) -> Any:
    return np.abs(x).max(initial=0)


def _contradict(first: Any, second: Any, limit: Any, scale: Any) -> bool:
    """Whether two results from right beside the tie differ from the limit by much more than they do from each other.

    Then the function has a threshold, such as `s > 1e-10`, which the longer steps have all crossed.
    """
    distance = _largest(first - limit)
    return bool(distance > 0.01 * _largest(scale) and distance > 300 * _largest(first - second))
