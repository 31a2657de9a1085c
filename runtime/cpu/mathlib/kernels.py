"""The formulas. Each is straight-line IEEE arithmetic with explicit FMA, for a scalar or a vector of any width.

Polynomials are summed as trees, which keeps a scalar loop's latency low. `pow` is left to libm: without tables, its
double-length logarithm would lengthen every scalar loop that waits on it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tinyad.runtime.cpu.llvm_text import Operand, Reg, lane_type
from tinyad.runtime.cpu.mathlib import coefficients as c


class _Format(NamedTuple):
    name: str
    bits: int
    fraction_bits: int
    bias: int
    ln2: tuple[float, float]
    exp: Sequence[float]
    log: Sequence[float]
    half_pi: Sequence[float]
    sin: Sequence[float]
    cos: Sequence[float]
    largest_angle: float  # that `half_pi` reduces accurately

    @property
    def rounder(self) -> float:
        """Adding this rounds to an integer, which is then found in the low bits of the sum."""
        return 1.5 * 2.0**self.fraction_bits

    def rounded(self, number: float) -> float:
        return float(np.dtype(f"float{self.bits}").type(number))

    def encoded(self, number: float) -> int:
        return int(np.array(number, f"float{self.bits}").view(f"int{self.bits}"))


_FORMATS = {
    "double": _Format("double", 64, 52, 1023, c.LN2_64, c.EXP_64, c.LOG_64, c.HALF_PI_64, c.SIN_64, c.COS_64, 2**30),
    "float": _Format("float", 32, 23, 127, c.LN2_32, c.EXP_32, c.LOG_32, c.HALF_PI_32, c.SIN_32, c.COS_32, 2**14),
}


def _format(x: Reg) -> _Format:
    return _FORMATS[lane_type(x.type)]


def _bits(x: Reg) -> Reg:
    return x.cast("bitcast", f"i{_format(x).bits}")


def _fma(a: Reg, b: Operand, c: Operand) -> Reg:
    return a.intrinsic("fma", b, c)


def _rarely(condition: Reg, special: Operand, usual: Reg) -> Reg:
    """A select that scalar code makes a branch, which takes it off the critical path."""
    text = f"select {condition}, {usual.like(special)}, {usual}{usual.code.seldom()}"
    return usual.code.value(usual.type, text)


def _polynomial(x: Reg, terms: Sequence[float]) -> Reg:
    """Estrin's scheme."""
    level = [x.like(term) for term in terms]
    while len(level) > 1:
        pairs = [_fma(x, high, low) for low, high in zip(level[::2], level[1::2], strict=False)]
        level, x = pairs + level[2 * len(pairs) :], x * x
    return level[0]


def _nearest_multiple(x: Reg, unit: float) -> tuple[Reg, Reg]:
    """`round(x / unit)`, as an integer and as a float."""
    format = _format(x)
    shifted = _fma(x, format.rounded(1 / unit), format.rounder)
    return _bits(shifted) - format.encoded(format.rounder), shifted - format.rounder


def _split_exponential(x: Reg) -> tuple[Reg, Reg]:
    """An integer k and a number q with exp(x) = 2^k (1 + q)."""
    format, (k, multiple) = _format(x), _nearest_multiple(x, math.log(2))
    r = _fma(multiple, -format.ln2[1], _fma(multiple, -format.ln2[0], x))
    return k, _fma(r * r, _polynomial(r, format.exp), r)


def _power_of_two(k: Reg, format: _Format) -> Reg:
    return ((k + format.bias) << format.fraction_bits).cast("bitcast", format.name)


def exp(x: Reg) -> Reg:
    """2^k (1 + slip) (1 + r + r^2 P(r)), arranged so that only one FMA waits for the polynomial."""
    format, (k, multiple) = _format(x), _nearest_multiple(x, math.log(2))
    r, slip = _fma(multiple, -format.ln2[0], x), multiple * -format.ln2[1]
    # Near the denormals and infinity, half of the scale is applied afterwards.
    size = x.intrinsic("fabs")
    is_extreme = size > math.floor((format.bias - format.fraction_bits) * math.log(2))
    scale = _power_of_two(k - is_extreme.select(k >> 1, 0), format)
    corrected = _fma(scale, slip, scale)
    result = _fma(corrected * (r * r), _polynomial(r, format.exp), scale + _fma(corrected, r, scale * slip))
    is_saturated = size > math.ceil((format.bias + format.fraction_bits) * math.log(2))
    extreme = is_saturated.select((x > 0).select(x.like(math.inf), 0), result * _power_of_two(k >> 1, format))
    return _rarely(is_extreme, extreme, result)


def _is_negligible(x: Reg) -> Reg:
    """Whether x^2 vanishes beside x."""
    return x.intrinsic("fabs") < 2.0 ** (-_format(x).fraction_bits - 2)


def expm1(x: Reg) -> Reg:
    format = _format(x)
    k, q = _split_exponential(x)
    half_scale = _power_of_two(k - 1, format)  # the whole scale could overflow where the result does not
    result = _fma(half_scale, q, half_scale - 0.5) * 2
    result = _rarely(x > math.ceil((format.bias + 1) * math.log(2)), math.inf, result)
    return _rarely(_is_negligible(x), x, _rarely(x < -format.fraction_bits, -1, result))


def tanh(x: Reg) -> Reg:
    size = x.intrinsic("fabs")
    k, q = _split_exponential(size + size)
    scale = _power_of_two(k, _format(x))
    ratio = _fma(scale, q, scale - 1) / _fma(scale, q, scale + 1)
    return _rarely(size > 20, 1, ratio).intrinsic("copysign", x)


def _logarithm(x: Reg, bits: Reg, correction: Reg | None = None) -> Reg:
    """log(x) + correction. `bits` encodes x as if exponents had no lower limit."""
    format = _format(x)
    exponent = (bits - format.encoded(math.sqrt(0.5))) >> format.fraction_bits
    f = (bits - (exponent << format.fraction_bits)).cast("bitcast", format.name) - 1
    k = exponent.cast("trunc", "i32").cast("sitofp", format.name)
    series = _polynomial(f, format.log)
    if correction is None:
        small = _fma(f * f, series, _fma(k, format.ln2[1], f))
    else:
        small = _fma(f * f, series, _fma(k, format.ln2[1], correction)) + f
    at_the_edge = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return _rarely(~((x > 0) & (x < math.inf)), at_the_edge, _fma(k, format.ln2[0], small))


def log(x: Reg) -> Reg:
    format = _format(x)
    normalized = _bits(x * 2.0**format.fraction_bits) - (format.fraction_bits << format.fraction_bits)
    return _logarithm(x, _rarely(x < 2.0 ** (1 - format.bias), normalized, _bits(x)))


def log1p(x: Reg) -> Reg:
    rounded = x + 1
    return _rarely(_is_negligible(x), x, _logarithm(rounded, _bits(rounded), (x - (rounded - 1)) / rounded))


def _sine(x: Reg, quarter_turns: int) -> Reg:
    """sin(x + quarter_turns * pi / 2). The sine and the cosine of one angle share all but the last steps."""
    format, (k, multiple) = _format(x), _nearest_multiple(x, math.pi / 2)
    r = x
    for part in format.half_pi:
        r = _fma(multiple, -part, r)
    square, quadrant = r * r, k + quarter_turns
    is_sine = (quadrant & 1).equals(0)
    leading = is_sine.select(r, 1) * (quadrant & 2).equals(0).select(r.like(1), -1)
    series = is_sine.select(_polynomial(square, format.sin), _polynomial(square, format.cos))
    return _fma(leading * square, series, leading)


def sin(x: Reg) -> Reg:
    return _rarely(x.equals(0), x, _sine(x, 0))


def cos(x: Reg) -> Reg:
    return _sine(x, 1)


def _is_huge_angle(x: Reg) -> Reg:
    return x.intrinsic("fabs") > _format(x).largest_angle


class Kernel(NamedTuple):
    formula: Callable[[Reg], Reg]
    needs_libm: Callable[[Reg], Reg] | None = None  # tells the arguments that the formula cannot take


KERNELS = {
    "exp": Kernel(exp),
    "expm1": Kernel(expm1),
    "tanh": Kernel(tanh),
    "log": Kernel(log),
    "log1p": Kernel(log1p),
    "sin": Kernel(sin, _is_huge_angle),
    "cos": Kernel(cos, _is_huge_angle),
}
