"""The formulas of continuous distributions. Their parameters are named as in SciPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tinyad.frontend.values.containers import materialised
from tinyad.ir.ops.composite import polynomial
from tinyad.lib.numpy.ufuncs import choose
from tinyad.lib.scipy.stats.families import Continuous, Formula, log_of_rest, sc

_LOG_ROOT_TWO_PI, _LOG_TWO, _LOG_PI = math.log(2 * math.pi) / 2, math.log(2), math.log(math.pi)
_NORMAL_DF = 1e20  # Student's distribution is normal to rounding


def _symmetric(name: str, *args: Any, cdf: Formula, ppf: Formula, logcdf: Formula | None = None, **kwargs: Any) -> None:
    if logcdf:
        kwargs |= {"logcdf": logcdf, "logsf": lambda x, *shapes: logcdf(-x, *shapes)}
    kwargs |= {"sf": lambda x, *shapes: cdf(-x, *shapes), "isf": lambda q, *shapes: -ppf(q, *shapes)}
    Continuous(name, *args, cdf=cdf, ppf=ppf, **kwargs)


def _by_log_tail(name: str, *args: Any, tail: str, logarithm: Formula, inverse: Formula, **kwargs: Any) -> None:
    """One tail, "cdf" or "sf", has a simple logarithm, and that has a simple inverse."""
    other, own_quantile, other_quantile = ("sf", "ppf", "isf") if tail == "cdf" else ("cdf", "isf", "ppf")
    kwargs |= {
        tail: lambda *point: np.exp(logarithm(*point)),
        other: lambda *point: -np.expm1(logarithm(*point)),
        f"log{tail}": logarithm,
        f"log{other}": lambda *point: log_of_rest(materialised(logarithm(*point))),
        own_quantile: lambda q, *shapes: inverse(np.log(q), *shapes),
        other_quantile: lambda q, *shapes: inverse(np.log1p(-q), *shapes),
    }
    Continuous(name, *args, **kwargs)


def _of_gamma(name: str, shapes: str, shape: Formula, factor: float) -> None:
    """`factor` times a gamma variable."""
    Continuous(
        name,
        shapes,
        0,
        logpdf=lambda x, a: sc.xlogy(shape(a) - 1, x / factor) - x / factor - sc.gammaln(shape(a)) - math.log(factor),
        cdf=lambda x, a: sc.gammainc(shape(a), x / factor),
        sf=lambda x, a: sc.gammaincc(shape(a), x / factor),
        ppf=lambda q, a: factor * sc.gammaincinv(shape(a), q),
        isf=lambda q, a: factor * sc.gammainccinv(shape(a), q),
    )


# On the whole line


def _cauchy_logpdf(x: Any) -> Any:
    return -_LOG_PI - 2 * np.log(np.hypot(1.0, x))


def _cauchy_ppf(q: Any) -> Any:
    return sc.sindg(180 * (q - 0.5)) / np.sin(np.pi * choose(q < 0.5, q, 1 - q))


def _laplace_cdf(x: Any) -> Any:
    tail = np.exp(choose(x < 0, x, -x)) / 2
    return choose(x < 0, tail, 1 - tail)


def _student_logpdf(x: Any, df: Any) -> Any:
    df = materialised(choose(df == np.inf, _NORMAL_DF, df))
    return -sc.betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * np.log1p(x * x / df)


def _gennorm_cdf(x: Any, beta: Any) -> Any:
    tail = sc.gammaincc(1 / beta, choose(x < 0, -x, x) ** beta) / 2
    return choose(x < 0, tail, 1 - tail)


def _gennorm_ppf(q: Any, beta: Any) -> Any:
    size = sc.gammainccinv(1 / beta, 2 * choose(q < 0.5, q, 1 - q)) ** (1 / beta)
    at_median = (2 * q - 1) * sc.gamma(1 + 1 / beta)  # where the root would pass for a kink
    return choose(q == 0.5, at_median, choose(q < 0.5, -size, size))


def _von_mises_logpdf(x: Any, kappa: Any) -> Any:
    log_bessel = choose(kappa == 0, kappa * (kappa / 4 - 1), np.log(sc.i0e(kappa)))  # `i0e` has a kink at 0
    return -2 * kappa * np.sin(x / 2) ** 2 - 2 * _LOG_ROOT_TWO_PI - log_bessel


_symmetric("norm", logpdf=lambda x: -x * x / 2 - _LOG_ROOT_TWO_PI, cdf=sc.ndtr, logcdf=sc.log_ndtr, ppf=sc.ndtri)
_symmetric("cauchy", logpdf=_cauchy_logpdf, cdf=lambda x: np.arctan2(1.0, -x) / np.pi, ppf=_cauchy_ppf)
_symmetric(
    "logistic", logpdf=lambda x: sc.log_expit(x) + sc.log_expit(-x), cdf=sc.expit, logcdf=sc.log_expit, ppf=sc.logit
)
_symmetric(
    "laplace",
    logpdf=lambda x: -abs(x) - _LOG_TWO,
    cdf=_laplace_cdf,
    ppf=lambda q: choose(q < 0.5, np.log(2 * q), -np.log(2 * (1 - q))),
)
_symmetric("t", "df", logpdf=_student_logpdf, cdf=lambda x, df: sc.stdtr(df, x), ppf=lambda q, df: sc.stdtrit(df, q))
_symmetric(
    "gennorm",
    "beta",
    logpdf=lambda x, beta: np.log(beta / 2) - sc.gammaln(1 / beta) - abs(x) ** beta,
    cdf=_gennorm_cdf,
    ppf=_gennorm_ppf,
)
_by_log_tail(
    "gumbel_r",
    logpdf=lambda x: -x - np.exp(-x),
    tail="cdf",
    logarithm=lambda x: -np.exp(-x),
    inverse=lambda y: -np.log(-y),
)
_by_log_tail(
    "gumbel_l", logpdf=lambda x: x - np.exp(x), tail="sf", logarithm=lambda x: -np.exp(x), inverse=lambda y: np.log(-y)
)
Continuous(
    "skewnorm", "a", valid=np.isfinite, logpdf=lambda x, a: _LOG_TWO - x * x / 2 - _LOG_ROOT_TWO_PI + sc.log_ndtr(a * x)
)
Continuous(
    "vonmises",
    "kappa",
    valid=lambda kappa: kappa >= 0,
    logpdf=_von_mises_logpdf,
)


# On a half line

_of_gamma("gamma", "a", lambda a: a, 1)
_of_gamma("chi2", "df", lambda df: df / 2, 2)
_by_log_tail("expon", "", 0, logpdf=lambda x: -x, tail="sf", logarithm=lambda x: -x, inverse=lambda y: -y)
_by_log_tail(
    "weibull_min",
    "c",
    0,
    logpdf=lambda x, c: np.log(c) + sc.xlogy(c - 1, x) - x**c,
    tail="sf",
    logarithm=lambda x, c: -(x**c),
    inverse=lambda y, c: (-y) ** (1 / c),
)
_by_log_tail(
    "rayleigh",
    "",
    0,
    is_open=True,
    logpdf=lambda x: np.log(x) - x * x / 2,
    tail="sf",
    logarithm=lambda x: -x * x / 2,
    inverse=lambda y: np.sqrt(-2 * y),
)
_by_log_tail(
    "pareto",
    "b",
    1,
    logpdf=lambda x, b: np.log(b) - (b + 1) * np.log(x),
    tail="sf",
    logarithm=lambda x, b: -b * np.log(x),
    inverse=lambda y, b: np.exp(-y / b),
)
Continuous(
    "lognorm",
    "s",
    0,
    is_open=True,
    logpdf=lambda x, s: -((np.log(x) / s) ** 2) / 2 - np.log(x) - np.log(s) - _LOG_ROOT_TWO_PI,
    cdf=lambda x, s: sc.ndtr(np.log(x) / s),
    sf=lambda x, s: sc.ndtr(-np.log(x) / s),
    logcdf=lambda x, s: sc.log_ndtr(np.log(x) / s),
    logsf=lambda x, s: sc.log_ndtr(-np.log(x) / s),
    ppf=lambda q, s: np.exp(s * sc.ndtri(q)),
    isf=lambda q, s: np.exp(-s * sc.ndtri(q)),
)
Continuous(
    "invgamma",
    "a",
    0,
    is_open=True,
    logpdf=lambda x, a: -(a + 1) * np.log(x) - sc.gammaln(a) - 1 / x,
    cdf=lambda x, a: sc.gammaincc(a, 1 / x),
    sf=lambda x, a: sc.gammainc(a, 1 / x),
    ppf=lambda q, a: 1 / sc.gammainccinv(a, q),
    isf=lambda q, a: 1 / sc.gammaincinv(a, q),
)
Continuous(
    "halfnorm",
    "",
    0,
    logpdf=lambda x: _LOG_TWO - x * x / 2 - _LOG_ROOT_TWO_PI,
    cdf=lambda x: sc.erf(x / math.sqrt(2)),
    sf=lambda x: sc.erfc(x / math.sqrt(2)),
    ppf=lambda q: math.sqrt(2) * sc.erfinv(q),
    isf=lambda q: math.sqrt(2) * sc.erfcinv(q),
)
Continuous(
    "halfcauchy",
    "",
    0,
    logpdf=lambda x: _LOG_TWO + _cauchy_logpdf(x),
    cdf=lambda x: 2 / np.pi * np.arctan(x),
    sf=lambda x: 2 / np.pi * np.arctan2(1.0, x),
    ppf=lambda q: np.tan(np.pi / 2 * q),
    isf=lambda q: 1 / np.tan(np.pi / 2 * q),
)
Continuous(
    "f",
    "dfn dfd",
    0,
    logpdf=lambda x, m, n: (
        m / 2 * np.log(m / n) + sc.xlogy(m / 2 - 1, x) - (m + n) / 2 * np.log1p(m / n * x) - sc.betaln(m / 2, n / 2)
    ),
    cdf=lambda x, m, n: sc.fdtr(m, n, x),
    sf=lambda x, m, n: sc.fdtrc(m, n, x),
    ppf=lambda q, m, n: sc.fdtri(m, n, q),
    isf=lambda q, m, n: 1 / sc.fdtri(n, m, q),
)


# With a shape that moves the ends of the support. Box and Cox's transform keeps each smooth through a shape of 0.


def _log_power(x: Any, k: Any) -> Any:
    """`log((1 - k * x) ** (1 / k))`"""
    product = materialised(-k * x)
    is_near = materialised(abs(product) < 0.05)
    series = polynomial(choose(is_near, -product, 0.0), [1 / n for n in range(1, 18)])
    return materialised(choose(is_near, -x * series, np.log1p(choose(is_near, 0.0, product)) / choose(is_near, 1.0, k)))


def _box_cox(logarithm: Any, k: Any) -> Any:
    product = materialised(k * logarithm)
    is_near = materialised(abs(product) < 0.5)
    series = polynomial(choose(is_near, product, 0.0), [1 / math.factorial(n) for n in range(1, 18)])
    return choose(is_near, logarithm * series, np.expm1(product) / choose(is_near, 1.0, k))


def _end(k: Any, sign: int) -> Any:
    """`1 / k` if k has that sign, or else the infinity of that sign."""
    return choose(sign * k > 0, 1 / choose(sign * k > 0, k, 1.0), sign * np.inf)


def _kappa_logcdf(x: Any, h: Any, k: Any) -> Any:
    return _log_power(np.exp(_log_power(x, k)), h)


def _times(factor: Any, logarithm: Any) -> Any:
    return factor * choose((factor == 0) & np.isinf(logarithm), 0.0, logarithm)


_by_log_tail(
    "genextreme",
    "c",
    lambda c: _end(c, -1),
    lambda c: _end(c, 1),
    np.isfinite,
    logpdf=lambda x, c: choose(
        _log_power(x, c) == np.inf, -np.inf, _times(1 - c, _log_power(x, c)) - np.exp(_log_power(x, c))
    ),
    tail="cdf",
    logarithm=lambda x, c: -np.exp(_log_power(x, c)),
    inverse=lambda y, c: -_box_cox(materialised(np.log(-y)), c),
)
_by_log_tail(
    "genpareto",
    "c",
    0,
    lambda c: _end(-c, 1),
    np.isfinite,
    logpdf=lambda x, c: _times(1 + c, _log_power(x, -c)),
    tail="sf",
    logarithm=lambda x, c: _log_power(x, -c),
    inverse=lambda y, c: _box_cox(materialised(-y), c),
)
_by_log_tail(
    "kappa4",
    "h k",
    lambda h, k: choose(h > 0, -_box_cox(materialised(-np.log(choose(h > 0, h, 1.0))), k), _end(k, -1)),
    lambda h, k: _end(k, 1),
    lambda h, k: (h == h) & (k == k),
    logpdf=lambda x, h, k: _times(1 - k, _log_power(x, k)) + _times(1 - h, _kappa_logcdf(x, h, k)),
    tail="cdf",
    logarithm=_kappa_logcdf,
    inverse=lambda y, h, k: -_box_cox(materialised(np.log(-_box_cox(materialised(y), h))), k),
)


# On an interval


def _log_ndtr(x: Any) -> Any:
    """An infinite bound is a constant."""
    return choose(np.isinf(x), choose(x < 0, -np.inf, 0.0), sc.log_ndtr(choose(np.isinf(x), 0.0, x)))


def _log_normal_mass(a: Any, b: Any) -> Any:
    """Between two points. It is found on the left, where the distribution function is small."""
    low, high = (materialised(_log_ndtr(materialised(choose(a > 0, -right, left)))) for left, right in ((a, b), (b, a)))
    return materialised(high + log_of_rest(low - high))


def _truncated_ppf(q: Any, a: Any, b: Any) -> Any:
    is_left = a < 0
    share = choose(is_left, np.log(q), np.log1p(-q)) + _log_normal_mass(a, b)
    point = sc.ndtri_exp(np.logaddexp(_log_ndtr(materialised(choose(is_left, a, -b))), share))
    return choose(is_left, point, -point)


def _truncated_logcdf(x: Any, a: Any, b: Any) -> Any:
    below, above = (materialised(_log_normal_mass(*ends) - _log_normal_mass(a, b)) for ends in ((a, x), (x, b)))
    return choose(below < above, below, log_of_rest(choose(below < above, -1.0, above)))


def _wrapped_cauchy_cdf(x: Any, c: Any) -> Any:
    return np.arctan2((1 + c) * np.sin(x / 2), (1 - c) * np.cos(x / 2)) / np.pi


Continuous(
    "uniform", "", 0, 1, logpdf=lambda x: 0.0, cdf=lambda x: x, sf=lambda x: 1 - x, ppf=lambda q: q, isf=lambda q: 1 - q
)
Continuous(
    "beta",
    "a b",
    0,
    1,
    logpdf=lambda x, a, b: sc.xlogy(a - 1, x) + sc.xlog1py(b - 1, -x) - sc.betaln(a, b),
    cdf=lambda x, a, b: sc.betainc(a, b, x),
    sf=lambda x, a, b: sc.betaincc(a, b, x),
    ppf=lambda q, a, b: sc.betaincinv(a, b, q),
    isf=lambda q, a, b: sc.betainccinv(a, b, q),
)
Continuous(
    "truncnorm",
    "a b",
    lambda a, b: a,
    lambda a, b: b,
    lambda a, b: a < b,
    logpdf=lambda x, a, b: -x * x / 2 - _LOG_ROOT_TWO_PI - _log_normal_mass(a, b),
    cdf=lambda x, a, b: np.exp(_truncated_logcdf(x, a, b)),
    sf=lambda x, a, b: np.exp(_truncated_logcdf(-x, -b, -a)),
    logcdf=_truncated_logcdf,
    logsf=lambda x, a, b: _truncated_logcdf(-x, -b, -a),
    ppf=_truncated_ppf,
    isf=lambda q, a, b: -_truncated_ppf(q, -b, -a),
)
Continuous(
    "wrapcauchy",
    "c",
    0,
    2 * np.pi,
    lambda c: (c > 0) & (c < 1),
    logpdf=lambda x, c: np.log((1 - c) * (1 + c) / ((1 - c) ** 2 + 4 * c * np.sin(x / 2) ** 2)) - 2 * _LOG_ROOT_TWO_PI,
    cdf=_wrapped_cauchy_cdf,
    sf=lambda x, c: _wrapped_cauchy_cdf(2 * np.pi - x, c),
    ppf=lambda q, c: 2 * np.arctan2((1 - c) * np.sin(np.pi * q), (1 + c) * np.cos(np.pi * q)),
    isf=lambda q, c: 2 * np.arctan2((1 - c) * np.sin(np.pi * q), -(1 + c) * np.cos(np.pi * q)),
)
