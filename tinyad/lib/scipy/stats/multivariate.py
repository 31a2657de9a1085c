"""The multivariate normal, Dirichlet and multinomial distributions, with SciPy's checks."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinyad.frontend.calls import call, compiled
from tinyad.frontend.control.specialise import static
from tinyad.frontend.registry import FUNCTIONS, implements
from tinyad.frontend.stage import refuse
from tinyad.ir.ops import ad
from tinyad.lib.core.routines import as_ufunc
from tinyad.lib.scipy.stats.families import METHODS, Formula, sc

_EPSILON = float(np.finfo(float).eps)


def _library(function: Formula) -> Formula:
    """Lets compiled code call it. SciPy's own names would have SciPy imported with tinyad."""
    return implements(function)(function)


_gammaln = _library(lambda x: sc.gammaln(x))
_xlogy = _library(lambda x, y: sc.xlogy(x, y))
_held = _library(lambda x: as_ufunc(ad.stop)(x))
_solve_lower = _library(lambda a, b: FUNCTIONS["scipy.linalg.solve_triangular"](a, b, lower=True, check_finite=False))


@_library
@compiled
def _offsets(x: Any, centre: Any) -> Any:
    points = np.asarray(x, float)
    return np.atleast_2d(points[:, None] if points.ndim == 1 and len(centre) == 1 else points) - centre


@_library
@compiled
def _log_density(squares: Any, count: Any, log_determinant: Any) -> Any:
    return np.squeeze(-(count * math.log(2 * math.pi) + log_determinant + squares) / 2)[()]


@compiled
def _normal(x: Any, mean: Any, cov: Any) -> Any:
    """Like SciPy, it reads only the lower triangle of the covariance."""
    given = np.asarray(1.0 if cov is None else cov, float)
    centre = np.zeros(len(given) if given.ndim == 2 else 1) if mean is None else np.asarray(mean, float)
    if centre.size == 1:
        centre, given = centre.reshape(1), given.reshape(1, 1)
    if centre.ndim != 1 or given.ndim > 2:
        raise ValueError("'mean' must be a vector, and 'cov' at most two-dimensional")
    count = len(centre)
    if given.shape != (count,) * given.ndim:
        raise ValueError("the dimensions of 'mean' and 'cov' differ")
    if not np.isfinite(given).all():
        raise ValueError("array must not contain infs or NaNs")
    variances = np.linalg.eigvalsh(_held(given)) if given.ndim == 2 else given * np.ones(count)
    least, negligible = variances.min(), 1e6 * _EPSILON * abs(variances).max()
    if least < -negligible:
        raise ValueError("The input matrix must be symmetric positive semidefinite.")
    if least <= negligible:
        raise np.linalg.LinAlgError("When `allow_singular is False`, the input matrix must be positive definite.")
    offsets = _offsets(x, centre)
    if given.ndim == 2:
        factor = np.linalg.cholesky(given)
        white = _solve_lower(factor, offsets.reshape(-1, count).T)
        squares, log_determinant = (white * white).sum(0).reshape(offsets.shape[:-1]), 2 * np.log(np.diag(factor)).sum()
    else:
        squares, log_determinant = (offsets * offsets / variances).sum(-1), np.log(variances).sum()
    return _log_density(squares, count, log_determinant)


@compiled
def _factored_normal(x: Any, mean: Any, whitening: Any, log_determinant: Any) -> Any:
    white = _offsets(x, mean) @ whitening
    return _log_density((white * white).sum(-1), len(mean), log_determinant)


def _normal_logpdf(x: Any, mean: Any = None, cov: Any = 1, allow_singular: Any = False, *, factors: Any = None) -> Any:
    if static(allow_singular, "allow_singular"):
        refuse("scipy.stats.multivariate_normal is not supported with allow_singular", "Leave it out.")
    return _normal(x, mean, cov) if factors is None else _factored_normal(x, mean, *factors)


def _kept(value: Any, copy: bool | None = True) -> Any:
    return None if value is None else call(np.array, value, copy=copy)


WHEN_FROZEN: dict[str, Callable[..., tuple[Any, ...]]] = {
    "multivariate_normal": lambda mean=None, cov=1, allow_singular=False: (
        _kept(mean, None),
        _kept(cov),
        allow_singular,
    ),
    "dirichlet": lambda alpha: (_kept(alpha, None),),
    "multinomial": lambda n, p: (_kept(n), _kept(p)),
}
"""The parameters as a frozen distribution keeps them. A later write to an array reaches only some."""


@compiled
def _dirichlet_logpdf(x: Any, alpha: Any) -> Any:
    weights, shares = np.asarray(alpha, float), np.asarray(x, float)
    if weights.ndim != 1 or weights.min() <= 0:
        raise ValueError("the parameters must be a vector of numbers that are greater than 0")
    if len(shares) == len(weights) - 1:
        shares = np.concatenate([shares, 1 - shares.sum(0, keepdims=True)])
    if len(shares) != len(weights):
        raise ValueError("'x' must have as many entries as the parameters, or one fewer")
    if shares.min() < 0 or shares.max() > 1 or np.any(abs(shares.sum(0) - 1) > 1e-9):
        raise ValueError("'x' must lie within the normal simplex")
    if np.any((shares.T == 0) & (weights < 1)):
        raise ValueError("Each entry in 'x' must be greater than zero if its alpha is less than one.")
    normaliser = _gammaln(weights.sum()) - _gammaln(weights).sum()
    return np.squeeze(normaliser + _xlogy(weights - 1, shares.T).T.sum(0))[()]


@compiled
def _multinomial_logpmf(x: Any, n: Any, p: Any) -> Any:
    counts, total, shares = np.asarray(x), np.asarray(n).astype(int), np.array(p, float)
    if counts.ndim == 0 or counts.shape[-1] != shares.shape[-1]:
        raise ValueError("each quantile must have the size of p")
    is_off = abs(1 - shares.sum(-1)) > 10 * np.finfo(np.result_type(np.asarray(p), np.float32)).eps
    shares[..., -1] = np.where(is_off, 1 - shares[..., :-1].sum(-1), shares[..., -1])
    whole = np.floor(counts)
    is_impossible = np.any((whole != counts) | (whole < 0), -1) | (whole.sum(-1) != total)
    found = _gammaln(total + 1.0) + (_xlogy(whole, shares) - _gammaln(whole + 1.0)).sum(-1)
    is_invalid = np.any((shares < 0) | (shares > 1), -1) | (total < 0)
    return np.where(is_invalid, np.nan, np.where(is_impossible, -np.inf, found))[()]


def _offer(name: str, method: str, logarithm: Formula) -> None:
    METHODS[name] = {
        f"log{method}": logarithm,
        method: lambda *args, **kwargs: call(np.exp, logarithm(*args, **kwargs)),
    }


_offer("multivariate_normal", "pdf", _normal_logpdf)
_offer("dirichlet", "pdf", _dirichlet_logpdf)
_offer("multinomial", "pmf", _multinomial_logpmf)
