"""Polynomials, given by their coefficients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyad.frontend.calls import compiled
from tinyad.frontend.control.specialise import static
from tinyad.frontend.registry import implements
from tinyad.frontend.stage import builder, refuse
from tinyad.frontend.values import Array, convert, ir_value
from tinyad.frontend.values.containers import materialised
from tinyad.frontend.values.functions import Native
from tinyad.ir.core import Value
from tinyad.lib.core import arrays
from tinyad.lib.core.arrays import as_array, larger, section
from tinyad.lib.numpy import axes, calculus, creation, joining, padding, reductions, take_and_put, ufuncs

_WRITTEN_OUT = 16
"""A polynomial with at most this many coefficients becomes one expression."""


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    coefficients, points = materialised(as_array(p)), materialised(as_array(x))
    count, shape = coefficients.shape[0], arrays.broadcast_shapes(points.shape, coefficients.shape[1:])
    dtype = np.result_type(coefficients.dtype, points.dtype)
    point = arrays.broadcast_reader(as_array(points, dtype), shape)
    spread = axes.expand_dims(coefficients, range(1, 2 + len(shape) - coefficients.ndim))
    coefficient = arrays.broadcast_reader(materialised(as_array(spread, dtype)), [count, *shape])

    def horner(at: Any) -> Value:
        here, total = point(at), ir_value(0, dtype)

        def step(k: Value, so_far: Value) -> list[Value]:
            product = convert(ufuncs.KERNELS[np.multiply](so_far, here), dtype)
            return [convert(ufuncs.KERNELS[np.add](product, coefficient([k, *at])), dtype)]

        if not isinstance(count, int) or count > _WRITTEN_OUT:
            return builder().loop(0, ir_value(count), step, [total])[0]
        for k in range(count):
            (total,) = step(ir_value(k), total)
        return total

    return arrays.unwrapped(Array.lazy(shape, dtype, horner))


@implements(np.polynomial.polynomial.polyval)
def polyval_ascending(x: Any, c: Any) -> Any:
    coefficients, points = axes.at_least(1, c), as_array(x)
    coefficients = as_array(coefficients, arrays.inexact(coefficients.dtype))
    return polyval(axes.expand_dims(axes.flip(coefficients, 0), range(-points.ndim, 0)), points)


@implements(np.polyder)
def polyder(p: Any, m: Any = 1) -> Array:
    coefficients = as_array(p)
    for _ in range(_order(m)):
        count = larger(coefficients.shape[0] - 1, 0)
        coefficients = section(coefficients, 0, 0, count) * (count - creation.positions(count))
    return coefficients


@implements(np.polyint)
def polyint(p: Any, m: Any = 1, k: Any = 0) -> Array:
    coefficients, constants = as_array(p), arrays.broadcast_to(as_array(0 if k is None else k), [_order(m)])
    for constant in constants:
        count = coefficients.shape[0]
        coefficients = joining.concatenate([coefficients / (count - creation.positions(count)), [constant]])
    return coefficients


def _order(m: Any) -> int:
    if (order := int(static(m, "the order"))) < 0:
        raise ValueError("the order must not be negative")
    return order


def _aligned(a1: Any, a2: Any) -> list[Array]:
    both = [axes.at_least(1, a1), axes.at_least(1, a2)]
    length = larger(*(part.shape[0] for part in both))
    return [padding.pad(part, (length - part.shape[0], 0)) for part in both]


implements(np.polyadd)(lambda a1, a2: ufuncs.apply(np.add, *_aligned(a1, a2)))
implements(np.polysub)(lambda a1, a2: ufuncs.apply(np.subtract, *_aligned(a1, a2)))


def _without_leading_zeros(p: Any) -> Any:
    coefficients = materialised(axes.at_least(1, p))
    count = coefficients.shape[0]
    first = reductions.min_(creation.positions(count), initial=count - 1, where=coefficients != 0)
    return take_and_put.trimmed(coefficients, first, count)


implements(np.polymul)(lambda a1, a2: calculus.convolve(_without_leading_zeros(a1), _without_leading_zeros(a2)))


@implements(np.poly)
def poly(seq_of_zeros: Any) -> Any:
    roots = axes.at_least(1, seq_of_zeros)
    if roots.ndim != 1:
        refuse("np.poly is not supported on a matrix", "Pass its eigenvalues.")
    return _with_roots(as_array(roots, arrays.inexact(roots.dtype)))


@compiled
def _with_roots(roots: Any) -> Any:
    coefficients = np.zeros(len(roots) + 1, roots.dtype)
    coefficients[0] = 1
    for root in roots:
        coefficients[1:] -= root * coefficients[:-1]
    return coefficients


@compiled
def _clenshaw(x: Any, c: Any, recurrence: Any) -> Any:
    """The sum of `c[k] * P[k]`, where `P[k + 1] = a * x * P[k] - b * P[k - 1]` and `a, b = recurrence(k)`."""
    ahead, further = c[0] * x * 0, c[0] * x * 0
    for k in range(len(c) - 1, -1, -1):
        ahead, further = c[k] + recurrence(k)[0] * x * ahead - recurrence(k + 1)[1] * further, ahead
    return ahead


def _series(recurrence: Callable[[Any], tuple[Any, Any]]) -> Callable[[Any, Any], Any]:
    def evaluate(x: Any, c: Any) -> Any:
        coefficients, points = axes.at_least(1, c), ufuncs.as_operand(x)
        coefficients = as_array(coefficients, arrays.inexact(coefficients.dtype))
        spread = axes.expand_dims(coefficients, range(-as_array(points).ndim, 0))
        return _clenshaw(points, spread, Native(recurrence))

    return evaluate


implements(np.polynomial.chebyshev.chebval)(_series(lambda k: (1.0 + (k > 0), 1.0)))
implements(np.polynomial.legendre.legval)(_series(lambda k: ((2 * k + 1) / (k + 1), k / (k + 1))))
implements(np.polynomial.hermite.hermval)(_series(lambda k: (2.0, 2.0 * k)))
implements(np.polynomial.hermite_e.hermeval)(_series(lambda k: (1.0, 1.0 * k)))
