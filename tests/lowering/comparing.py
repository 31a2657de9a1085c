"""Runs a gradient as native code with and without one pass, and keeps the IR that the pass led to."""

import numpy as np

import tinyad
from tests.cases.oracle import fresh
from tinyad import options
from tinyad.runtime import cpu


def numbers(*shape):
    return np.random.default_rng(0).uniform(0.5, 1.5, shape)


def lowered_with(name, function, *args):
    """The lowered IR of the gradient, once it is seen to agree with what comes out without the pass."""
    seen = []

    def backend(lowered):
        seen.append(lowered)
        return cpu.compile_function(lowered).run

    with options.using(backend=backend, verify=True):
        value, gradient = tinyad.value_and_grad(function)(*args)
    with options.using(disabled=frozenset({name})):
        expected = tinyad.grad(function)(*args)
    np.testing.assert_allclose(value, function(*map(fresh, args)), rtol=1e-12)
    np.testing.assert_allclose(gradient, expected, rtol=0, atol=1e-12 * abs(expected).max())
    return seen[0]
