"""Functions that are linear in their data, and corrections that hand a linear solver's derivative to a solution."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyad.api.custom import custom_derivative
from tinyad.recorder.rules import derivative_order

Map = Callable[[Any], Any]


def linear(apply: Map, transpose: Map) -> Map:
    """`apply`, with its derivatives of all orders. Both maps are constant, and `transpose` also conjugates."""
    function = custom_derivative(lambda x: apply(x))  # or `transpose` would be given the defaults of `apply`
    function.deflinear(transpose)
    return function


def correction(solve: Map, transpose: Map, like: Any) -> Map:
    """A map to zeros of the shape of `like`, which has the derivative of the linear map `solve`."""
    inverse, backwards = linear(solve, transpose), linear(transpose, solve)
    shape, dtype = np.shape(like), like.dtype
    step = custom_derivative(lambda residual: np.zeros(shape, dtype))
    step.defjvp(lambda primals, tangents: (step(*primals), inverse(*tangents)))
    step.defvjp(lambda residual: (step(residual), None), lambda _, cotangent: (backwards(cotangent),))
    return step


def refined(x: Any, residual: Map, solve: Map, transpose: Map) -> Any:
    """The constant `x`, with the derivatives that keep `residual(x)` at zero.

    `solve` inverts the constant Jacobian of `-residual`. Each step of iterative refinement then leaves the value as it
    is, and makes one more order of derivative exact.
    """
    step = correction(solve, transpose, x)
    for _ in range(derivative_order()):
        x = x + step(residual(x))
    return x
