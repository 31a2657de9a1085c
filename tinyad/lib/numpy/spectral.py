"""Eigenvalues of symmetric matrices, and singular values.

Each result of a decomposition has rules of its own, so that values can be differentiated where vectors cannot. The
formulas hold for complex matrices too. See `ties` for values that repeat.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tinyad.frontend.control.specialise import static
from tinyad.frontend.registry import implements
from tinyad.frontend.stage import fail
from tinyad.frontend.values import Array, Size
from tinyad.frontend.values.containers import materialised
from tinyad.ir.ops.extern import Routine
from tinyad.lib.core import arrays, batches
from tinyad.lib.core.arrays import as_array
from tinyad.lib.core.batches import adjoint, as_matrices, conjugate, flipped
from tinyad.lib.core.routines import Run, attach, evaluate, routine
from tinyad.lib.numpy import ties
from tinyad.lib.numpy.ties import Problem, decomposition
from tinyad.lib.numpy.ufuncs import choose

Arrays = Sequence[Array]

NO_SVD = "SVD did not converge"
NO_EIGENVALUES = "Eigenvalues did not converge"


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


# Symmetric matrices. The inputs of the rules are the matrix and the constant results.


@decomposition(Problem.HERMITIAN, 2)
def _eigh(xp: Any, a: Any) -> Sequence[Any]:
    return tuple(xp.linalg.eigh(a))


def eigenvalues_change(values: Array, v: Any, change: Any) -> Any:
    return ties.shared_evenly(values, materialised((conjugate(v) * (change @ v)).real.sum(-2)))


def _eigenvalues_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    a, vectors, values = inputs
    v = attach(_EIGENVECTORS, a, values, vectors)
    return [eigenvalues_change(values, v, batches.mirrored(tangents[0]))]


def _eigenvalues_reverse(inputs: Arrays, outputs: Arrays, adjoints: Arrays) -> Arrays:
    a, vectors, values = inputs
    v = attach(_EIGENVECTORS, a, values, vectors)
    return [batches.folded((v * ties.shared_evenly(values, adjoints[0])[..., None, :]) @ flipped(v))]


def _eigenvalue_gaps(a: Array, values: Array, vectors: Array) -> Any:
    return ties.reciprocal(ties.gaps(attach(_EIGENVALUES, a, vectors, values)))


def _eigenvectors_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    (v,) = outputs
    return [v @ (_eigenvalue_gaps(*inputs) * (flipped(v) @ batches.mirrored(tangents[0]) @ v))]


def _eigenvectors_reverse(inputs: Arrays, outputs: Arrays, adjoints: Arrays) -> Arrays:
    (v,) = outputs
    return [batches.folded(v @ (_eigenvalue_gaps(*inputs) * (flipped(v) @ adjoints[0])) @ flipped(v))]


_EIGENVALUES = routine("eigenvalues_rules", None, _eigenvalues_forward, _eigenvalues_reverse)
_EIGENVECTORS = routine("eigenvectors_rules", None, _eigenvectors_forward, _eigenvectors_reverse)


@decomposition(Problem.HERMITIAN, 2)
def _eigh_of_transpose(xp: Any, a: Any) -> Sequence[Any]:
    """LAPACK's choice of signs depends on the triangle that it is given."""
    return tuple(xp.linalg.eigh(a.swapaxes(-1, -2), "U"))


@decomposition(Problem.HERMITIAN, 2)
def _eigh_for_values(xp: Any, a: Any) -> Sequence[Any]:
    """Only the rules see its vectors, so a back end may choose others."""
    return tuple(xp.linalg.eigh(a))


def _with_lower_triangle(a: Any, UPLO: str) -> Array:
    if UPLO.upper() not in ("L", "U"):
        fail(ValueError, "UPLO argument must be 'L' or 'U'")
    return batches.as_square(a) if UPLO.upper() == "L" else flipped(batches.as_square(a))


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> EighResult:
    return eigh_by(_eigh if UPLO.upper() == "L" else _eigh_of_transpose, _with_lower_triangle(a, UPLO))


def eigh_by(run: Run, a: Array) -> EighResult:
    """`run` reads the lower triangle."""
    values, vectors = evaluate(run, [a], a.shape[:-1], a.shape, failure=NO_EIGENVALUES)
    return EighResult(attach(_EIGENVALUES, a, vectors, values), attach(_EIGENVECTORS, a, values, vectors))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return eigh_by(_eigh_for_values, _with_lower_triangle(a, UPLO)).eigenvalues


# Singular values. The right vectors of a matrix are the left vectors of its transpose.


@decomposition(Problem.SINGULAR, 3)
def _thin_svd(xp: Any, a: Any) -> Sequence[Any]:
    return tuple(xp.linalg.svd(a, full_matrices=False))


@decomposition(Problem.SINGULAR, 3)
def _full_svd(xp: Any, a: Any) -> Sequence[Any]:
    return tuple(xp.linalg.svd(a))


@decomposition(Problem.SINGULAR, 3)
def _svd_for_values(xp: Any, a: Any) -> Sequence[Any]:
    return tuple(xp.linalg.svd(a, full_matrices=False))


def with_rules(a: Array, u: Array, s: Array, v: Array, right: Routine | None = None) -> tuple[Array, Array, Array]:
    return attach(_LEFT, a, s, v, u), attach(_SINGULAR, a, u, v, s), attach(right or _LEFT, flipped(a), s, u, v)


def _thin(a: Array, u: Array, s: Array, v: Array) -> tuple[Array, Array, Array]:
    return with_rules(a, u[..., : s.shape[-1]], s, v[..., : s.shape[-1]])


def _at_kinks(s: Array, derivatives: Any) -> Any:
    """A singular value of zero has a kink, as `abs` has. See `_rates` for results that hide it."""
    return choose(s == 0, 0, ties.shared_evenly(s, derivatives))


def singular_values_change(u: Any, s: Array, v: Any, change: Any) -> Any:
    return _at_kinks(s, materialised((conjugate(u) * (change @ v)).real.sum(-2)))


def _rates(whole: Any, s: Array, v: Any, is_left: bool) -> tuple[Any, Any, Any]:
    """How fast the left vectors turn towards each other, by a symmetric and a skew change, and out of their space.

    The last is None if the matrix is known not to be tall. The diagonal of the second turns the phase of a complex
    `u @ vh`, of which each side takes half.

    Where a singular value passes through zero, a vector turns round, and may undo its kink: that needs a limit. In a
    real square matrix it is taken to be the left one, so that the first derivative of a null vector needs none.
    """
    k, is_complex, across = s.shape[-1], whole.dtype.kind == "c", s[..., None, :]
    is_tall = whole.shape[-2] > k
    zeros_matter = is_complex or is_tall
    if is_left and zeros_matter is not True:
        zeros_matter = zeros_matter | ((v.shape[-2] == k) & (s[..., -1:] == 0).any())
    gaps = ties.gaps(s, zeros_matter, whole.shape[-1] - k > (0 if is_complex else 1))
    outwards = None if is_tall is False else choose(is_tall, ties.reciprocal(across), 0)
    return ties.reciprocal(gaps) / 2, ties.reciprocal(across + flipped(across)) / 2, outwards


def left_vectors_change(whole: Any, s: Array, v: Any, change: Any, is_left: bool = True) -> Any:
    """`whole` may have extra columns, which turn as little as they can. So do the phases of complex vectors."""
    k = s.shape[-1]
    u, moved = whole[..., :k], change @ v[..., :k]
    within, (symmetric, skew, outwards) = adjoint(u) @ moved, _rates(whole, s, v, is_left)
    thin = u @ ((within + adjoint(within)) * symmetric + (within - adjoint(within)) * skew)
    if outwards is None:
        return thin
    thin = thin + (moved - u @ within) * outwards
    return (
        thin if (whole.shape[-1] == k) is True else np.concatenate([thin, -(u @ (adjoint(thin) @ whole[..., k:]))], -1)
    )


def _left_reverse(is_left: bool, inputs: Arrays, outputs: Arrays, adjoints: Arrays) -> Arrays:
    (a, s, v, u), (whole,), k = inputs, outputs, inputs[1].shape[-1]
    _, s, v = _thin(a, u, s, v)
    u, given = whole[..., :k], adjoints[0][..., :k]
    if (whole.shape[-1] == k) is not True:
        given = materialised(given - whole[..., k:] @ (flipped(adjoints[0][..., k:]) @ u))
    within, (symmetric, skew, outwards) = flipped(u) @ given, _rates(whole, s, v, is_left)
    moved = u @ ((within - flipped(within)) * (symmetric + skew))
    return [(moved if outwards is None else moved + (given - u @ within) * outwards) @ flipped(v)]


def _singular_reverse(inputs: Arrays, outputs: Arrays, adjoints: Arrays) -> Arrays:
    a, u, v, s = inputs
    u, _, v = _thin(a, u, s, v)
    return [(u * _at_kinks(s, adjoints[0])[..., None, :]) @ flipped(v)]


def _singular_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    a, u, v, s = inputs
    u, _, v = _thin(a, u, s, v)
    return [singular_values_change(u, s, v, tangents[0])]


def _left_forward(is_left: bool, inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    a, s, v, u = inputs
    _, s, v = _thin(a, u, s, v)
    return [left_vectors_change(outputs[0], s, v, tangents[0], is_left)]


_SINGULAR = routine("singular_values_rules", None, _singular_forward, _singular_reverse)
_LEFT = routine("singular_vectors_rules", None, partial(_left_forward, True), partial(_left_reverse, True))
_RIGHT = routine("right_singular_vectors_rules", None, partial(_left_forward, False), partial(_left_reverse, False))


def svd_shapes(a: Array, is_full: bool) -> list[Sequence[Size]]:
    (*batch, m, n), k = a.shape, batches.shorter_side(a)
    return [(*batch, m, m if is_full else k), (*batch, k), (*batch, n if is_full else k, n)]


def constant_svd(a: Array, run: Run = _svd_for_values) -> tuple[Array, Array, Array]:
    u, s, vh = evaluate(run, [a], *svd_shapes(a, is_full=run is _full_svd), failure=NO_SVD)
    return u, s, flipped(vh)


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    a, with_vectors = as_matrices(a), static(compute_uv, "compute_uv")
    is_full = static(full_matrices, "full_matrices") and with_vectors
    run = _full_svd if is_full else _thin_svd if with_vectors else _svd_for_values
    u, s, v = with_rules(a, *constant_svd(a, run), _RIGHT)
    return SVDResult(u, s, flipped(v)) if with_vectors else s


implements(np.linalg.svdvals)(lambda x, /: svd(x, compute_uv=False))


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None) -> Any:
    a = as_matrices(A)
    sizes = materialised(svd(a, compute_uv=False))
    noise = arrays.larger(*a.shape[-2:]) * float(np.finfo(a.dtype).eps)
    return (sizes > (sizes[..., :1] * noise if tol is None else as_array(tol)[..., None])).sum(-1)


@implements(np.linalg.cond)
def cond(x: Any, /) -> Any:
    sizes = materialised(svd(x, compute_uv=False))
    return choose(sizes[..., -1] == 0, np.inf, sizes[..., 0] / sizes[..., -1])
