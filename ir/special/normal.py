"""The error function and its kin."""

from __future__ import annotations

import math
from typing import Any

from tinyad.ir.ops.arith import select
from tinyad.ir.ops.composite import composite, polynomial, series
from tinyad.ir.ops.math import absf, cos, decaying, erf, erfc, exp, gaussian, log, log1p, lorentzian
from tinyad.ir.ops.scalar import BOUNDED
from tinyad.ir.special.rows import row, sp

_ROOT_PI, _ROOT_TWO, _ROOT_HALF = math.sqrt(math.pi), math.sqrt(2), math.sqrt(0.5)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
DAWSON_TAIL = [-math.prod(range(1, 2 * k + 2, 2)) / 2 ** (k + 1) for k in range(24)]
_VOIGT_STEP = 0.5


def normal_density(x: Any) -> Any:
    return gaussian(x * _ROOT_HALF) / _ROOT_TWO_PI


def _log_ndtr(x: Any) -> Any:
    scaled = sp.erfcx(absf(x) * _ROOT_HALF) / 2
    return select(x < 0, log(scaled) - x / 2 * x, log1p(-scaled * exp(-x / 2 * x)))


def _mean_shortfall(x: Any) -> Any:
    """On the far left its two terms cancel, and Laplace's continued fraction takes over."""
    fraction = x.number(0)
    for k in range(36, 0, -1):
        fraction = k / (fraction - x)
    return select(x < -4, fraction, x + _reverse_hazard(x))


# The slope of `log_ndtr`, and that plus x: how far below x a normal number that is below x lies, on average.
_reverse_hazard: Any = composite(
    "reverse_hazard",
    lambda x: (
        select(x < 0, _ROOT_TWO / _ROOT_PI, normal_density(x))
        / select(x < 0, sp.erfcx(absf(x) * _ROOT_HALF), 1 - sp.erfcx(absf(x) * _ROOT_HALF) / 2 * exp(-x / 2 * x))
    ),
    lambda out, x: -decaying(out, _shortfall(x)),
)
_shortfall: Any = composite("shortfall", _mean_shortfall, cost=200)


def _dawson_slope(out: Any, x: Any) -> Any:
    is_far = absf(x) > 7
    small = 1 / select(is_far, x, 1.0)
    return select(is_far, small * small * polynomial(small * small, DAWSON_TAIL), 1 - 2 * x * out)


def _voigt(x: Any, sigma: Any, gamma: Any) -> Any:
    """The convolution by the trapezoidal rule, on nodes that avoid the Lorentzian's pole, and that pole's residue."""
    width, turn = _ROOT_TWO * sigma, 2 * math.pi / _VOIGT_STEP
    u, v = x / width, gamma / width
    offset = select(cos(turn * u) < 0, x.number(0), _VOIGT_STEP / 2)

    def term(k: Any) -> Any:
        node = (k - 13) * _VOIGT_STEP + offset
        return gaussian(node) * gamma / ((x - width * node) * (x - width * node) + gamma * gamma)

    angle, growth = turn * (u - offset), exp(turn * v)
    residue = 2 * exp(v * v - u * u) * (cos(2 * u * v) - growth * cos(angle - 2 * u * v)) / width
    residue = select((v < turn / 2) & (absf(u) < 30), residue / (1 + growth * (growth - 2 * cos(angle))), 0.0)
    return (_VOIGT_STEP / math.pi * series(x.number(27), term) + residue) / _ROOT_PI


row("erf", lambda out, x: 2 / _ROOT_PI * gaussian(x), formula=erf, regularity=BOUNDED)
row("erfc", lambda out, x: -2 / _ROOT_PI * gaussian(x), formula=erfc, regularity=BOUNDED)
row("erfcx", lambda out, x: -_ROOT_TWO * out * _shortfall(-_ROOT_TWO * x))
row("erfi", lambda out, x: 2 / _ROOT_PI * exp(x * x))
row("erfinv", lambda out, y: _ROOT_PI / 2 * exp(out * out))
row("erfcinv", lambda out, y: -_ROOT_PI / 2 * exp(out * out))
row("dawsn", _dawson_slope)
row("ndtr", lambda out, x: normal_density(x), formula=lambda x: erfc(x * -_ROOT_HALF) / 2, regularity=BOUNDED)
row("log_ndtr", lambda out, x: _reverse_hazard(x), formula=_log_ndtr, regularity=BOUNDED)
row("ndtri", lambda out, p: _ROOT_TWO_PI * exp(out * out / 2))
row("ndtri_exp", lambda out, y: 1 / _reverse_hazard(out))
row(
    "owens_t",
    lambda out, h, a: -normal_density(h) * erf(a * h * _ROOT_HALF) / 2,
    lambda out, h, a: normal_density(h) * normal_density(a * h) * lorentzian(a),
)
row("voigt_profile", like=_voigt)
