"""Elementary and special functions, with C's results at the edges: NaN or inf, never an error."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinyad.ir.definition import OpDef, Rule
from tinyad.ir.ops.ad import mulf
from tinyad.ir.ops.arith import select
from tinyad.ir.ops.scalar import float_op

_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
_DIGAMMA_SHIFT = 10
_DIGAMMA_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)  # B(2k) / 2k


def _function(name: str, evaluate: Callable[..., Any], *rules: Rule, cost: float = 40) -> OpDef:
    return float_op(f"math.{name}", evaluate, *rules, cost=cost)


def _special(name: str) -> Callable[[Any], Any]:
    def evaluate(x: Any) -> Any:
        import scipy.special

        return type(x)(getattr(scipy.special, name)(float(x)))

    return evaluate


def _power(x: Any, y: Any) -> Any:
    """`np.power` takes a square root for an exponent of 0.5, which differs from C at -0 and -inf."""
    return type(x)(np.float_power(x, y))


def _log_gamma(x: Any) -> Any:
    """SciPy differs from C at -inf, and overflows on denormals."""
    return -np.log(abs(x)) if abs(x) < 2.0**-100 else _special("gammaln")(abs(x) if np.isinf(x) else x)


def _sign(x: Any) -> Any:
    return select(x > 0, x.number(1), select(x < 0, x.number(-1), x.number(0)))


def _digamma(x: Any) -> Any:
    """Written in other ops, so that it has derivatives of every order: reflect, shift, then the asymptotic series."""
    reflected = x <= 0
    z = select(reflected, 1 - x, x)
    shifted = z + _DIGAMMA_SHIFT
    series: Any = 0.0
    for coefficient in reversed(_DIGAMMA_SERIES):
        series = (coefficient + series) / (shifted * shifted)
    result = log(shifted) - 0.5 / shifted - series - sum(1 / (z + k) for k in range(_DIGAMMA_SHIFT))
    return result - select(reflected, math.pi / tan(math.pi * select(reflected, x - roundeven(x), 0.25)), 0.0)


def _by_base(t: Any, out: Any, x: Any, y: Any) -> Any:
    return t * select((y == 0) & (x == 0), 0.0, y * powf(x, y - 1))


def _by_exponent(t: Any, out: Any, x: Any, y: Any) -> Any:
    """At `x == 0` this is 0, but for `y <= 1` it falls away steeply, which a second derivative must show."""
    slope_at_zero = select((x == 0) & (y <= 1), x.number(-math.inf), x.number(0))
    return t * select(x == 0, mulf(x, slope_at_zero), out * log(select(x == 0, 1.0, x)))


floor = float_op("math.floor", np.floor, None)
ceil = float_op("math.ceil", np.ceil, None)
trunc = float_op("math.trunc", np.trunc, None)
roundeven = float_op("math.roundeven", np.rint, None)
absf = float_op("math.absf", np.abs, lambda t, out, x: t * _sign(x))
copysign = float_op("math.copysign", np.copysign, lambda t, out, x, y: t * (_sign(x) * _sign(out)), None)

sqrt = _function("sqrt", np.sqrt, lambda t, out, x: t / (2 * out), cost=10)
cbrt = _function("cbrt", np.cbrt, lambda t, out, x: t / (3 * out * out))
hypot = _function(
    "hypot",
    np.hypot,
    lambda t, out, x, y: t * x.scaled_down(out),
    lambda t, out, x, y: t * y.scaled_down(out),
)
powf: OpDef = _function("powf", _power, _by_base, _by_exponent, cost=80)

exp: OpDef = _function("exp", np.exp, lambda t, out, x: t * out, cost=20)
exp2 = _function("exp2", np.exp2, lambda t, out, x: t * (out * math.log(2)))
expm1 = _function("expm1", np.expm1, lambda t, out, x: t * exp(x))
log: OpDef = _function("log", np.log, lambda t, out, x: t / x, cost=25)
log2 = _function("log2", np.log2, lambda t, out, x: t / (x * math.log(2)))
log10 = _function("log10", np.log10, lambda t, out, x: t / (x * math.log(10)))
log1p = _function("log1p", np.log1p, lambda t, out, x: t / (1 + x))

sin: OpDef = _function("sin", np.sin, lambda t, out, x: t * cos(x))
cos: OpDef = _function("cos", np.cos, lambda t, out, x: -t * sin(x))
tan: OpDef = _function("tan", np.tan, lambda t, out, x: t * (1 + out * out))
asin = _function("asin", np.arcsin, lambda t, out, x: t / sqrt((1 - x) * (1 + x)))
acos = _function("acos", np.arccos, lambda t, out, x: -t / sqrt((1 - x) * (1 + x)))
atan = _function("atan", np.arctan, lambda t, out, x: t / (1 + x * x))
atan2 = _function(
    "atan2",
    np.arctan2,
    lambda t, out, y, x: t * (x / hypot(x, y) / hypot(x, y)),
    lambda t, out, y, x: -t * (y / hypot(x, y) / hypot(x, y)),
)

sinh: OpDef = _function("sinh", np.sinh, lambda t, out, x: t * cosh(x))
cosh: OpDef = _function("cosh", np.cosh, lambda t, out, x: t * sinh(x))
tanh = _function("tanh", np.tanh, lambda t, out, x: t * (1 - out * out), cost=30)
asinh = _function("asinh", np.arcsinh, lambda t, out, x: t / hypot(x, 1.0))
acosh = _function("acosh", np.arccosh, lambda t, out, x: t / (sqrt(x - 1) * sqrt(x + 1)))
atanh = _function("atanh", np.arctanh, lambda t, out, x: t / ((1 - x) * (1 + x)))

erf = _function("erf", _special("erf"), lambda t, out, x: t * (_TWO_OVER_ROOT_PI * exp(-(x * x))))
erfc = _function("erfc", _special("erfc"), lambda t, out, x: -t * (_TWO_OVER_ROOT_PI * exp(-(x * x))))
lgamma = _function("lgamma", _log_gamma, lambda t, out, x: t * _digamma(x))
tgamma = _function("tgamma", _special("gamma"), lambda t, out, x: t * (out * _digamma(x)), cost=80)
