"""Repeated eigenvalues and singular values: how a rule notices them, and how a matrix is moved off them.

Where values tie, the chain rule meets 0 / 0, and no rule can resolve it alone: at the identity, `(v * log(w)) @ v.T`
sends back the same zero adjoints as a function that never uses `v`. So a rule only reports the tie. `driver.limits`
then repeats the call on matrices whose ties are separated, and takes the limit.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from tinyad.frontend.stage import builder
from tinyad.frontend.values import dtypes, ir_value
from tinyad.frontend.values.complexes import joined
from tinyad.frontend.values.containers import materialised
from tinyad.ir.errors import UnsupportedError
from tinyad.ir.location import UNKNOWN, Location
from tinyad.ir.ops import ad, cf
from tinyad.ir.ops.extern import Routine, publish
from tinyad.lib.core import batches
from tinyad.lib.core.arrays import as_array
from tinyad.lib.core.routines import Run, as_ufunc, fallible, invoke, routine_of

ROUNDING = 16
"""Values that are this many times the rounding error apart, relative to the largest, count as equal."""
_HIGHEST_ORDER = 2
_SMALLEST_SEPARATION = 256 * ROUNDING
_SHORTEST_STEP = 8 * ROUNDING  # any shorter one is lengthened to this


def _noise(values: Any) -> Any:
    largest = np.abs(values).max(-1, keepdims=True, initial=0)
    return largest * float(ROUNDING * np.finfo(largest.dtype).eps)


def _are_close(values: Any, order: int = _HIGHEST_ORDER) -> Any:
    """For each pair, whether a derivative of this order, which divides as often by their gap, loses most digits."""
    sizes = np.abs(values)
    margin = sizes * float(np.finfo(sizes.dtype).eps ** (1 / (order + 1))) + _noise(values)
    return np.abs(values[..., None, :] - values[..., :, None]) <= margin[..., None, :] + margin[..., :, None]


# In the rules


def report(values: Any, may_be_close: Any, zeros_matter: Any = False, has_free_columns: Any = False) -> None:
    """The compiled test is quick and rough, and Python makes the exact one. Speculative code expects no tie."""
    parts = [as_array(part) for part in (values.real, values.imag, zeros_matter, has_free_columns)]

    def tell() -> None:
        invoke(REPORT, parts)

    are_apart = builder().negate(ir_value(may_be_close | has_free_columns, dtypes.BOOL))
    builder().branch(builder().emit(cf.expect, are_apart), tuple, tell)


def gaps(values: Any, zeros_matter: Any = False, has_free_columns: Any = False) -> Any:
    """`values[j] - values[i]`, for real values in order. A zero counts as a tie where it is divided by."""
    fixed = as_ufunc(ad.stop)(values)
    eps, lower, upper = float(np.finfo(values.dtype).eps), fixed[..., :-1], fixed[..., 1:]
    noise = materialised((abs(fixed[..., :1]) + abs(fixed[..., -1:])) * (2 * ROUNDING * eps))
    may_be_close = (abs(upper - lower) <= (abs(upper) + abs(lower)) * eps ** (1 / (_HIGHEST_ORDER + 1)) + noise).any()
    if zeros_matter is not False:
        may_be_close = may_be_close | ((fixed[..., -1:] <= noise).any() & zeros_matter)
    report(fixed, may_be_close, zeros_matter, has_free_columns)
    return values[..., None, :] - values[..., :, None]


def unsorted_gaps(values: Any) -> Any:
    report(values, (_are_close(values) & ~batches.identity(values.shape[-1], dtypes.BOOL)).any())
    return values[..., None, :] - values[..., :, None]


def reciprocal(x: Any) -> Any:
    """Zero where `x` is."""
    return np.where(x == 0, 0, 1 / np.where(x == 0, 1, x))


def shared_evenly(values: Any, derivatives: Any) -> Any:
    """Sorted values have a kink where they tie, and share their derivatives there, as those of `np.max` do."""
    margin = np.abs(values)[..., None] * float(ROUNDING * np.finfo(values.dtype).eps)
    are_tied = np.abs(values[..., None, :] - values[..., :, None]) <= margin
    are_tied = materialised(are_tied | batches.identity(values.shape[-1], dtypes.BOOL))
    return np.where(are_tied, derivatives[..., None, :], 0).sum(-1) / are_tied.sum(-1).astype(values.dtype)


# At run time


class Problem(Enum):
    HERMITIAN = auto()
    GENERAL = auto()
    PENCIL = auto()  # a general one with a second matrix, which follows the first among the inputs
    SINGULAR = auto()


@dataclass
class Trial:
    """One run of a function that holds decompositions."""

    order: int = 1  # of the derivative, or 2 for any higher one
    separations: list[_Separation | None] | None = None  # for each decomposition, in the order run; None in a plain run
    direction: int | None = None  # None leaves the matrices as they are, and fills `separations`
    step: float = 0.0  # 0 stands for the least separation that rounding does not swamp
    nudge: float = 0.0  # a slight change to the separation, which draws its rounding errors afresh
    keeps_real: bool = False  # whether real eigenvalues must stay so, since a tape has no room for complex ones
    decompositions: int = 0
    may_go_nearer: bool = False  # whether a shorter step would separate some tie less
    met_close_values: bool = False  # so the derivative is inaccurate
    met_equal_values: bool = False  # so it means nothing
    met_free_columns: bool = False  # the extra ones of a full SVD, so it may mean nothing
    eps: float = 0.0  # the coarsest precision of the close values
    location: Location = UNKNOWN  # of the first call in a recording that needs a limit
    is_blank: bool = False  # a recording wants only the entries of this run, and zeros in place of its numbers

    @property
    def needs_limit(self) -> bool:
        return self.met_equal_values or self.met_free_columns


TRIAL: ContextVar[Trial | None] = ContextVar("trial", default=None)


def _run_report(xp: Any, real: Any, imag: Any, zeros_matter: Any, has_free_columns: Any) -> Sequence[Any]:
    values = real + 1j * imag
    noise, distances = _noise(values), np.abs(values[..., None, :] - values[..., :, None])
    are_equal = np.count_nonzero(distances <= noise[..., None]) > np.count_nonzero(np.isfinite(values))
    are_equal = are_equal or (zeros_matter and (real <= noise).any())
    if trial := TRIAL.get():
        are_close = np.count_nonzero(_are_close(values, trial.order)) > np.count_nonzero(np.isfinite(values))
        trial.met_close_values |= bool(are_close or are_equal or has_free_columns)
        trial.met_equal_values |= bool(are_equal)
        trial.met_free_columns |= bool(has_free_columns)
        trial.eps = max(trial.eps, float(np.finfo(real.dtype).eps) * trial.met_close_values)
    elif are_equal or has_free_columns:
        raise refusal()
    return ()


def refusal(location: Location = UNKNOWN) -> UnsupportedError:
    return UnsupportedError(
        "the result has no derivative that can be found at these repeated eigenvalues or singular values",
        "It must not depend on which vectors are chosen for values that tie, or for the extra columns of a full SVD. "
        "Break the tie, or pass full_matrices=False.",
        location,
    )


REPORT = publish(Routine("report_tie", _run_report, key="report_tie", outputs=0))


DECOMPOSITIONS: set[Routine] = set()


def decomposition(problem: Problem, results: int) -> Callable[[Run], Run]:
    """As `fallible`, for a routine whose matrix the current `Trial` may move. Complex arrays come as pairs of parts."""

    def decorate(run: Run) -> Run:
        @functools.wraps(run)
        def movable(xp: Any, *parts: Any) -> Sequence[Any]:
            trial = TRIAL.get()
            if trial is None or trial.separations is None:
                return run(xp, *parts)

            def on_host(arrays: Sequence[Any]) -> Sequence[Any]:
                return arrays if xp is np else [array.get() for array in arrays]

            found = _moved(trial, problem, lambda *moved: on_host(run(xp, *map(xp.asarray, moved))), on_host(parts))
            return list(map(xp.asarray, found))

        reporting = fallible(results)(movable)
        DECOMPOSITIONS.add(routine_of(reporting))
        return reporting

    return decorate


def _moved(trial: Trial, problem: Problem, run: Run, parts: Sequence[Any]) -> Sequence[Any]:
    separations, is_complex = trial.separations, len(parts) > 1
    assert separations is not None
    a, position = joined(*parts[:2]) if is_complex else parts[0], trial.decompositions
    trial.decompositions += 1
    separation = separations[position] if position < len(separations) else None
    if trial.direction is None:
        separations.append(None)  # in case LAPACK fails
    elif separation and separation.shape == a.shape:
        change = separation.change(trial, a.real if trial.keeps_real and not a.imag.any() else None)
        a = a + (joined(*parts[2:4]) @ change if problem is Problem.PENCIL else change).astype(a.dtype)
    factors = run(a.real, a.imag, *parts[2:]) if is_complex else run(a)
    factors = list(map(joined, factors[::2], factors[1::2])) if is_complex else factors
    if trial.direction is None:
        separations[-1] = _Separation.of(problem, trial.order, a, factors)
    elif separation and separation.shape == a.shape:
        if trial.keeps_real and problem is Problem.GENERAL and factors[0].imag.any() > separation.values.imag.any():
            raise refusal()
        factors = separation.aligned(factors, trial.direction)
    return [part for z in factors for part in (z.real, z.imag)] if is_complex else factors


def _adjoint(a: Any) -> Any:
    return a.conj().swapaxes(-1, -2)


def _signs(before: Any, after: Any) -> Any:
    """For each column, -1 if it has turned round."""
    return np.where((before.conj() * after).real.sum(-2, keepdims=True) < 0, -1, 1)


@dataclass
class _Separation:
    """Moves a stack of matrices within the spaces of their tied values, which are `left @ diag(values) @ right.H`."""

    problem: Problem
    shape: tuple[int, ...]
    left: Any
    values: Any
    right: Any
    moved: Any  # for each pair of values, whether the change has an entry there
    reach: Any  # for each value, how far it may go before it meets another value, or zero

    @staticmethod
    def of(problem: Problem, order: int, a: Any, factors: Sequence[Any]) -> _Separation | None:
        is_singular = problem is Problem.SINGULAR
        left, values, right = (*factors[:2], _adjoint(factors[2])) if is_singular else (factors[1], *factors)
        close, sizes = _are_close(values, order), np.abs(values)
        is_zero = sizes <= _noise(values)
        is_moved = (close.sum(-1) > 1) | (is_zero & is_singular)
        if not is_moved.any() and problem is not Problem.PENCIL and left.shape[-1] == right.shape[-1]:
            return None
        reach = np.where(close, np.inf, np.abs(values[..., None, :] - values[..., :, None])).min(-1, initial=np.inf)
        reach = np.minimum(reach, np.where(is_zero, np.inf, sizes))
        reach = np.where(np.isfinite(reach), reach, 1)
        return _Separation(problem, a.shape, left, values, right, close & is_moved[..., None], reach)

    def change(self, trial: Trial, real_matrix: Any) -> Any:
        direction, step = trial.direction or 0, trial.step
        count, rng = self.values.shape[-1], np.random.default_rng(direction)
        pattern = rng.uniform(-1, 1, (count, count)) + trial.nudge
        if np.iscomplexobj(self.left):
            pattern = pattern + 1j * rng.uniform(-1, 1, (count, count))
        least = _noise(self.values) * (_SHORTEST_STEP if step else _SMALLEST_SEPARATION) / ROUNDING
        least = np.where(least > 0, least, np.finfo(least.dtype).tiny ** 0.25)
        reach, side = np.maximum(self.reach * abs(step), least), -1 if step < 0 else 1
        trial.may_go_nearer |= bool(((reach > least) & self.moved.any(-1)).any())
        reach = reach * (1 + trial.nudge)
        if self.problem in (Problem.GENERAL, Problem.PENCIL):  # whose vectors may not span the space
            nearest = np.where(self.moved.any(-1), reach, np.inf).min(-1)[..., None, None]
            if real_matrix is not None and self.problem is Problem.GENERAL and not self.values.imag.any():
                pattern = _triangular(real_matrix, pattern.real)
            return np.where(np.isfinite(nearest), nearest, 0) * side * pattern / count
        if self.problem is Problem.HERMITIAN:
            pattern = (pattern + _adjoint(pattern)) / 2
        # A ramp along the diagonal keeps the new values well apart, and the rest turns their vectors.
        members = np.maximum(self.moved.sum(-1, keepdims=True), 1)
        ramp = (np.tril if direction % 2 else np.triu)(self.moved).sum(-1, keepdims=True) / members
        if direction % 2:  # the values also part to opposite sides, which a kink such as `abs(det)` at 0 can tell
            ramp = np.where((ramp == 1) & (members > 1), -ramp, ramp)
        block = np.where(np.eye(count, dtype=bool), ramp, pattern / (3 * np.sqrt(members))) * self.moved
        return self.left[..., :count] @ (side * block * reach[..., None]) @ _adjoint(self.right[..., :count])

    def aligned(self, factors: Sequence[Any], direction: int) -> list[Any]:
        """LAPACK's signs, and its order for a general matrix, can jump at any change of the matrix."""
        if self.problem is Problem.SINGULAR:
            count, (u, s, vh) = self.values.shape[-1], factors
            signs = _signs(self.left[..., :count], u[..., :count])
            u, v = (
                np.concatenate([new[..., :count] * signs, _other_basis(old, new, count, direction)], -1)
                for old, new in ((self.left, u), (self.right, _adjoint(vh)))
            )
            return [u, s, _adjoint(v)]
        values, vectors = factors
        if self.problem is not Problem.HERMITIAN:
            order = _nearest_order(self.values, values)
            values = np.take_along_axis(values, order, -1)
            vectors = np.take_along_axis(vectors, order[..., None, :], -1)
        vectors = vectors * _signs(self.left, vectors)
        if self.problem is Problem.PENCIL:  # whose complex vectors may have any phase
            vectors = np.where(vectors.imag.any(-2), vectors * _phases(values.shape[-1], direction), vectors)
        return [values, vectors]


def _triangular(a: Any, pattern: Any) -> Any:
    """A change that is triangular in a random Schur basis of `a`, and so moves its eigenvalues along the real axis."""
    import scipy.linalg  # it is slow to import

    turn = np.linalg.qr(pattern)[0]
    form, basis = scipy.linalg.schur(turn.T @ a @ turn)
    # Rounding can make a pair complex, and its block may then lean the other way.
    leans = np.abs(np.diagonal(form, -1, -2, -1)) > np.abs(np.diagonal(form, 1, -2, -1))
    shifts = np.diff(leans.astype(int), prepend=0, append=0)
    basis = turn @ np.take_along_axis(basis, (np.arange(len(turn)) + shifts)[..., None, :], -1)
    return basis @ (np.triu(pattern, 1) + np.diag(np.linspace(0.2, 1, len(pattern)))) @ _adjoint(basis)


def _phases(count: int, direction: int) -> Any:
    return np.exp(1j * np.random.default_rng(direction).uniform(0, 6, count))


def _other_basis(before: Any, after: Any, first: int, direction: int) -> Any:
    """The extra columns of a full SVD are any basis of their space, so each direction takes a different one."""
    count, rng = after.shape[-1] - first, np.random.default_rng(direction)
    columns = after[..., first:] * _signs(before[..., first:], after[..., first:])
    if np.iscomplexobj(columns):
        columns = columns * _phases(count, direction)
    if count < 2:
        return columns
    normal = rng.normal(size=(count, 1))
    return np.roll(columns - 2 * (columns @ normal) @ normal.T / np.sum(normal**2), direction, -1)


def _nearest_order(before: Any, after: Any) -> Any:
    """For each value in `before`, the position of the one in `after` that it has become."""
    distances, order = np.abs(before[..., None] - after[..., None, :]), np.empty(before.shape, int)
    for k in range(before.shape[-1]):
        order[..., k] = distances[..., k, :].argmin(-1)
        np.put_along_axis(distances, order[..., None, k, None], np.inf, -1)
    return order
