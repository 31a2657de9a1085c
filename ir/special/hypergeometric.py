"""Hypergeometric functions, orthogonal polynomials, exponential integrals, and solutions of the wave equation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tinyad.ir.ops.arith import select
from tinyad.ir.ops.composite import Formula, composite, recurrence, series
from tinyad.ir.ops.math import absf, cos, cosh, exp, floor, one_minus_square, powf, sin, sinh, sqrt, trunc
from tinyad.ir.special.elementary import DEGREE
from tinyad.ir.special.rows import near_zero, no_rule, row, sp


def _times(factor: Any, function: Any) -> Any:
    """The product, but 0 if the factor is. Past a polynomial's degree it is 0, and SciPy's function may be
    NaN there.
    """
    return factor * select((factor == 0) & (function - function != 0), 0.0, function)


def _power_series(above: Sequence[Any], below: Any, x: Any, count: Any) -> Any:
    """NaN where it cancels so much that half of its digits are lost."""

    def step(k: Any, term: Any, total: Any, size: Any) -> list[Any]:
        term = math.prod((a + k for a in above), start=term * x / ((below + k) * (k + 1)))
        return [term, total + term, size + term * term]

    _, total, size = recurrence(count + 2 * absf(below) + 40, step, *[x.number(1)] * 3)
    return total * select((size > 1e16 * total * total) & (size > 1e8), math.nan, x.number(1))


def _confluent(a: Any, b: Any, x: Any) -> Any:
    """Kummer's transformation makes the argument positive."""
    top, most = select(x < 0, b - a, a), 1000 + 2 * absf(b)
    size = select(absf(x) < most, absf(x), most)  # further out, the sum has overflowed by then
    found = _power_series([top], b, select(x < 0, -x, x), size + 12 * sqrt(size) + 4 * sqrt(size * absf(top)))
    return found * exp(select(x < 0, x, 0.0))


def _gauss(a: Any, b: Any, c: Any, x: Any) -> Any:
    """Pfaff's transformation makes the argument positive."""
    z, second = select(x < 0, x / (x - 1), x), select(x < 0, c - b, b)
    count = (50 + 6 * (absf(a) + absf(second))) / select(z < 1, 1 - z, 0.0)
    return _power_series([a, second], c, z, count) * powf(select(x < 0, 1 - x, 1.0), -a)


row(
    "hyp0f1",
    ...,
    lambda out, b, x: sp.hyp0f1(b + 1, x) / b,
    like=lambda b, x: _power_series([], b, x, 4 * sqrt(absf(x))),
)
row("hyp1f1", ..., ..., lambda out, a, b, x: _times(a / b, sp.hyp1f1(a + 1, b + 1, x)), like=_confluent)
row("hyp2f1", ..., ..., ..., lambda out, a, b, c, x: _times(a * b / c, sp.hyp2f1(a + 1, b + 1, c + 1, x)), like=_gauss)
row("hyperu", no_rule, no_rule, lambda out, a, b, x: _times(-a, sp.hyperu(a + 1, b + 1, x)))
row("wright_bessel", no_rule, no_rule, lambda out, a, b, x: sp.wright_bessel(a, a + b, x))
row("log_wright_bessel", no_rule, no_rule, lambda out, a, b, x: exp(sp.log_wright_bessel(a, a + b, x) - out))


# Orthogonal polynomials


def _polynomial(name: str, slope: Formula) -> None:
    """`slope(n, *parameters, x)` is the derivative in x, at any degree but 0."""
    others = [no_rule] * (slope.__code__.co_argcount - 1)
    row(f"eval_{name}", *others, lambda out, n, *rest: select(n == 0, 0.0, slope(n, *rest)))


def _second_kind_slope(n: Any, x: Any) -> Any:
    is_low = n < -1
    return select(is_low, -2.0, n.number(2)) * sp.eval_gegenbauer(select(is_low, -n - 3, n - 1), 2.0, x)


def _legendre_slope(n: Any, x: Any) -> Any:
    return sp.eval_gegenbauer(select(n < -0.5, -n - 2, n - 1), 1.5, x)


def _associated_legendre_slope(out: Any, m: Any, v: Any, x: Any) -> Any:
    above = sp.lpmv(m + 1, v, x)
    general = -(above * sqrt(one_minus_square(x)) + m * x * out) / one_minus_square(x)
    return select(m == 0, _legendre_slope(v, x), general)


_polynomial("chebyt", lambda n, x: n * sp.eval_chebyu(n - 1, x))
_polynomial("chebyu", _second_kind_slope)
_polynomial("chebyc", lambda n, x: n * sp.eval_chebyu(n - 1, x / 2))
_polynomial("chebys", lambda n, x: _second_kind_slope(n, x / 2) / 2)
_polynomial("sh_chebyt", lambda n, x: 2 * n * sp.eval_chebyu(n - 1, 2 * x - 1))
_polynomial("sh_chebyu", lambda n, x: 2 * _second_kind_slope(n, 2 * x - 1))
_polynomial("legendre", _legendre_slope)
_polynomial("sh_legendre", lambda n, x: 2 * _legendre_slope(n, 2 * x - 1))
_polynomial("gegenbauer", lambda n, a, x: 2 * a * sp.eval_gegenbauer(n - 1, a + 1, x))
_polynomial("jacobi", lambda n, a, b, x: (n + a + b + 1) / 2 * sp.eval_jacobi(n - 1, a + 1, b + 1, x))
_polynomial("sh_jacobi", lambda n, p, q, x: n * sp.eval_sh_jacobi(n - 1, p + 2, q + 1, x))
_polynomial("laguerre", lambda n, x: -sp.eval_genlaguerre(n - 1, 1.0, x))
_polynomial("genlaguerre", lambda n, a, x: -sp.eval_genlaguerre(n - 1, a + 1, x))
_polynomial("hermite", lambda n, x: 2 * n * sp.eval_hermite(n - 1, x))
_polynomial("hermitenorm", lambda n, x: n * sp.eval_hermitenorm(n - 1, x))
row("lpmv", no_rule, no_rule, _associated_legendre_slope)


# Exponential and trigonometric integrals


def _over_x(function: Any, x: Any, sign: int) -> Any:
    """`sin(x) / x` or `sinh(x) / x`."""
    terms = [(1 - k % 2) * sign ** (k // 2) / math.factorial(k + 1) for k in range(21)]
    return near_zero(x, 1, terms, lambda x: function(x) / x)


def _expn_slope(out: Any, n: Any, x: Any) -> Any:
    is_lowest = n < 1
    return -select(
        is_lowest, out * (1 + 1 / select(is_lowest, x, 1.0)), sp.expn(select(is_lowest, 0.0, trunc(n) - 1), x)
    )


row("exp1", lambda out, x: -exp(-x) / x)
row("expi", lambda out, x: exp(x) / x)
row("expn", None, _expn_slope)
row("sici", lambda out, x: _over_x(sin, x, -1), results=2)
row("sici", lambda out, x: cos(x) / x, results=2)
row("shichi", lambda out, x: _over_x(sinh, x, 1), results=2)
row("shichi", lambda out, x: cosh(x) / x, results=2)
row("fresnel", lambda out, x: sin(math.pi / 2 * x * x), results=2)
row("fresnel", lambda out, x: cos(math.pi / 2 * x * x), results=2)


# Functions that come with their derivatives, and solve an equation that gives the next


def _solution(name: str, parameters: int, second_derivative: Formula, unit: float = 1.0) -> None:
    """`second_derivative(y, slope, *operands)`. The derivative that SciPy gives is in a variable `unit` times x."""
    others = [no_rule] * parameters

    def curvature(out: Any, *operands: Any) -> Any:
        return unit * second_derivative(getattr(sp, name)[0](*operands), out, *operands)

    row(name, *others, lambda out, *operands: unit * getattr(sp, name)[1](*operands), results=2)
    row(name, *others, curvature, results=2)


def _mathieu(letter: str, parity: str) -> None:
    def characteristic(m: Any, q: Any) -> Any:
        return getattr(sp, f"mathieu_{letter}")(m, q)

    def mean_potential(m: Any, q: Any) -> Any:
        """The trapezoidal rule is exact for a trigonometric series, given enough points."""
        count = floor(m + 2 * sqrt(absf(q))) + 24

        def term(k: Any) -> Any:
            y = getattr(sp, f"mathieu_{parity}em")[0](m, q, 90 * (k + 0.5) / count)
            return cos(math.pi * (k + 0.5) / count) * y * y

        return 4 * series(count, term) / count

    def angular(y: Any, slope: Any, m: Any, q: Any, x: Any) -> Any:
        return (2 * q * cos(2 * DEGREE * x) - characteristic(m, q)) * y

    def radial(y: Any, slope: Any, m: Any, q: Any, x: Any) -> Any:
        return (characteristic(m, q) - 2 * q * cosh(2 * x)) * y

    slope = composite(f"mathieu_{letter}_by_q", mean_potential, cost=100_000)
    row(f"mathieu_{letter}", no_rule, lambda out, m, q: slope(m, q))
    _solution(f"mathieu_{parity}em", 2, angular, DEGREE)
    for kind in "12":
        _solution(f"mathieu_mod{parity}em{kind}", 2, radial)


def _spheroidal(shape: str, sign: int) -> None:
    """`sign` is 1 for prolate coordinates and -1 for oblate ones."""

    def angular(y: Any, slope: Any, m: Any, n: Any, c: Any, value: Any, x: Any) -> Any:
        rest = one_minus_square(x)
        return (2 * x * slope - (value - sign * c * c * x * x - m * m / rest) * y) / rest

    def radial(y: Any, slope: Any, m: Any, n: Any, c: Any, value: Any, x: Any) -> Any:
        rest = x * x - sign
        return ((value - c * c * x * x + sign * m * m / rest) * y - 2 * x * slope) / rest

    def at_its_own_value(equation: Formula) -> Formula:
        return lambda y, slope, m, n, c, x: equation(y, slope, m, n, c, getattr(sp, f"{shape}_cv")(m, n, c), x)

    row(f"{shape}_cv", *[no_rule] * 3)
    for _ in range(2):  # SciPy's radial functions of the second kind often fail to solve the equation
        row(f"{shape}_rad2", *[no_rule] * 4, results=2)
        row(f"{shape}_rad2_cv", *[no_rule] * 5, results=2)
    for name, equation in (("ang1", angular), ("rad1", radial)):
        _solution(f"{shape}_{name}", 3, at_its_own_value(equation))
        _solution(f"{shape}_{name}_cv", 4, equation)


for _name in ("pbdv", "pbvv"):
    _solution(_name, 1, lambda y, slope, v, x: (x * x / 4 - v - 0.5) * y)
_solution("pbwa", 1, lambda y, slope, a, x: (a - x * x / 4) * y)
_mathieu("a", "c")
_mathieu("b", "s")
_spheroidal("pro", 1)
_spheroidal("obl", -1)
