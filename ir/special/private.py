"""The only file that names SciPy's private ufuncs. The recorder meets them in `scipy.stats` and in some wrappers.

They have no C function to call, so they do not compile. A name that a release of SciPy lacks is never looked up.
"""

from __future__ import annotations

import math
from typing import Any

from tinyad.ir.ops.arith import select
from tinyad.ir.ops.composite import Slope, composite, partial, series
from tinyad.ir.ops.gamma import lgamma, tgamma
from tinyad.ir.ops.math import absf, cos, exp, expm1, log, powf, sin, sqrt, tan
from tinyad.ir.special import rows
from tinyad.ir.special.distributions import ncf_density, nct_density, ncx2_density
from tinyad.ir.special.gamma import hurwitz_zeta, riemann_zeta
from tinyad.ir.special.incomplete import beta_density
from tinyad.ir.special.rows import no_rule, quotient, sp

MODULE = "_ufuncs."


def row(name: str, *slopes: Slope, **options: Any) -> None:
    rows.row(MODULE + name, *slopes, **options)


def inverse(name: str, residual: Any) -> None:
    rows.inverse(MODULE + name, residual)


def _private(name: str) -> Any:
    return rows.ROWS[MODULE + name][0]


# Wrapped by public functions

row("_zeta", like=lambda s, q: hurwitz_zeta(s, q))
row("_riemann_zeta", like=lambda s: riemann_zeta(s))
row("_sinpi", lambda out, x: math.pi * _private("_cospi")(x))
row("_cospi", lambda out, x: -math.pi * _private("_sinpi")(x))
row("_factorial", like=lambda n: select(n < 0, 0.0, tgamma(n + 1)))
row("_lgam1p", like=lambda x: lgamma(x + 1))
row("_log1pmx", lambda out, x: -x / (1 + x))
row("_log1mexp", lambda out, x: -1 / expm1(-x))
row("_scaled_exp1", lambda out, x: out * (1 + 1 / x) - 1)


def _spherical(kind: str, below: int, above: int) -> None:
    """The derivative is a sum of the neighbours in order, with these signs, and so has no pole of its own at 0."""

    def of_neighbours(name: str, n: Any, x: Any) -> Any:
        lower, higher = _private(name)(select(n == 0, n, n - 1), x), _private(name)(n + 1, x)
        return (select(n == 0, 0.0, below * n * lower) + above * (n + 1) * higher) / (2 * n + 1)

    for name in (f"_spherical_{kind}n", f"_spherical_{kind}n_d"):
        row(name, None, lambda out, n, x, name=name: of_neighbours(name, n, x))


for _kind, _below, _above in (("j", 1, -1), ("y", 1, -1), ("i", 1, 1), ("k", -1, -1)):
    _spherical(_kind, _below, _above)


# Called by continuous distributions


def _landau_density(x: Any) -> Any:
    """On the left by Zolotarev's integral over an angle, and on the right by the inverse Laplace transform."""
    count, step = 320, 0.075

    def left(k: Any) -> Any:
        angle = (k + 0.5) * (math.pi / count)
        logarithm = log(2 / math.pi * angle / sin(angle)) - angle / tan(angle) - math.pi / 2 * x
        return select(logarithm > 7, 0.0, exp(logarithm - exp(logarithm))) * (math.pi / count / 2)

    def right(k: Any) -> Any:
        t = exp(step * k - 20) / (1 + x)
        return exp(-t * (2 / math.pi * log(t) + x)) * sin(2 * t) * t * (step / math.pi)

    return series(x.number(count), lambda k: select(x < 0, left(k), right(k)))


def _inverse_gaussian_cdf(x: Any, mean: Any, scale: Any) -> Any:
    root = sqrt(scale / x)
    return sp.ndtr(root * (x / mean - 1)) + exp(2 * scale / mean + sp.log_ndtr(-root * (x / mean + 1)))


def _skew_normal_cdf(x: Any, loc: Any, scale: Any, a: Any) -> Any:
    return sp.ndtr((x - loc) / scale) - 2 * sp.owens_t((x - loc) / scale, a)


_smirnov = composite("smirnov_of", lambda n, d: sp.smirnov(n, d))
_kolmogorov = composite("kolmogorov_of", lambda x: sp.kolmogorov(x))

row("_beta_pdf", like=lambda x, a, b: beta_density(a, b, x))
row("_ncx2_pdf", like=lambda x, df, nc: ncx2_density(x, df, nc))
row("_ncx2_sf", like=lambda x, df, nc: -sp.chndtr(x, df, nc))
row("_ncf_pdf", like=lambda x, m, n, nc: ncf_density(m, n, nc, x))
row("_ncf_sf", like=lambda x, m, n, nc: -sp.ncfdtr(m, n, nc, x))
row("_nct_pdf", like=lambda x, df, nc: nct_density(df, nc, x))
row("_nct_sf", like=lambda x, df, nc: -sp.nctdtr(df, nc, x))
# SciPy calls these at a location of 0 and a scale of 1.
row("_landau_pdf", ..., no_rule, no_rule, like=lambda x, loc, scale: _landau_density(x))
row("_landau_cdf", lambda out, *point: _private("_landau_pdf")(*point), no_rule, no_rule)
row("_landau_sf", lambda out, *point: -_private("_landau_pdf")(*point), no_rule, no_rule)
row("_skewnorm_cdf", like=_skew_normal_cdf)
row("_cosine_cdf", lambda out, x: select(absf(x) < math.pi, cos(x / 2) * cos(x / 2) / math.pi, 0.0))
row("_cauchy_ppf", lambda out, *_: math.pi * (1 + out * out), no_rule, no_rule)
row("_cauchy_isf", lambda out, *_: -math.pi * (1 + out * out), no_rule, no_rule)
row("_kolmogc", like=lambda x: -sp.kolmogorov(x))
row("_kolmogp", like=lambda x: partial(_kolmogorov, 0)(x))
row("_smirnovc", None, ..., like=lambda n, d: -sp.smirnov(n, d))
row("_smirnovp", None, ..., like=lambda n, d: partial(_smirnov, 1)(n, d))
inverse("_beta_ppf", lambda x, q, a, b: sp.betainc(a, b, x) - q)
inverse("_ncx2_isf", lambda x, q, df, nc: sp.chndtr(x, df, nc) + q)
inverse("_ncf_isf", lambda x, q, m, n, nc: sp.ncfdtr(m, n, nc, x) + q)
inverse("_nct_isf", lambda x, q, df, nc: sp.nctdtr(df, nc, x) + q)
inverse("_skewnorm_ppf", lambda x, q, loc, scale, a: _skew_normal_cdf(x, loc, scale, a) - q)
inverse("_skewnorm_isf", lambda x, q, loc, scale, a: _skew_normal_cdf(x, loc, scale, a) + q)
inverse("_invgauss_ppf", lambda x, q, mean, scale: _inverse_gaussian_cdf(x, mean, scale) - q)
inverse("_invgauss_isf", lambda x, q, mean, scale: _inverse_gaussian_cdf(x, mean, scale) + q)
inverse("_cosine_invcdf", lambda x, q: _private("_cosine_cdf")(x) - q)
inverse("_kolmogci", lambda x, q: sp.kolmogorov(x) + q)


# Called by discrete distributions


def _power_sum(first: Any, last: Any, power: Any) -> Any:
    return series(last - first + 1, lambda k: powf(first + k, -power))


def _binomial_by_probability(out: Any, k: Any, n: Any, p: Any) -> Any:
    """At an end it is the difference of two masses of one trial fewer, since the quotients are then 0 / 0."""
    fewer, before = _private("_binom_pmf"), select(n == 0, n, n - 1)
    gained, lost = (fewer(select((j < 0) | (j > before), 0.0, j), before, p) for j in (k - 1, k))
    at_an_end = n * (select(k == 0, 0.0, gained) - select(k == n, 0.0, lost))
    return select((p == 0) | (p == 1), at_an_end, out * (quotient(k, p) - quotient(n - k, 1 - p)))


row("_binom_pmf", None, no_rule, _binomial_by_probability)
row("_binom_cdf", None, no_rule, ..., like=lambda k, n, p: sp.bdtr(k, n, p))
row("_binom_sf", None, no_rule, ..., like=lambda k, n, p: sp.bdtrc(k, n, p))
row("_nbinom_pmf", None, ..., ..., like=lambda k, n, p: p / (n + k) * beta_density(n, k + 1, p))
row("_nbinom_cdf", None, ..., ..., like=lambda k, n, p: sp.betainc(n, k + 1, p))
row("_nbinom_sf", None, ..., ..., like=lambda k, n, p: sp.betaincc(n, k + 1, p))
for _name in ("_binom_ppf", "_binom_isf", "_nbinom_ppf", "_nbinom_isf"):
    row(_name, None, None, None)
row("_gen_harmonic", None, ..., like=lambda n, a: _power_sum(a.number(1), n, a))
row(
    "_normalized_gen_harmonic",
    *(None, None, None, ...),
    like=lambda first, last, n, a: _power_sum(first, last, a) / _power_sum(a.number(1), n, a),
)
