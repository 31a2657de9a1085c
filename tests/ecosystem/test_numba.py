"""A solver whose kernels already carry Numba's decorators, recorded."""

import numpy as np
import pytest

import tinyad
from tests.cases import oracle
from tinyad import options

numba = pytest.importorskip("numba")


@numba.njit(inline="always")
def minmod(a, b):
    if a * b <= 0:
        return 0.0
    return a if abs(a) < abs(b) else b


@numba.njit("void(float64[:], float64[:], float64)", fastmath=False)
def burgers_step(u, out, ratio):
    n = u.shape[0]
    flux = np.empty(n, dtype=numba.float64)
    for i in numba.prange(n):
        flux[i] = 0.5 * (u[i] + 0.5 * minmod(u[i] - u[i - 1], u[(i + 1) % n] - u[i])) ** 2
    for i in numba.prange(n):
        out[i] = u[i] - ratio * (flux[i] - flux[i - 1])


@numba.vectorize
def huber(r):
    return 0.5 * r * r if abs(r) < 0.2 else 0.2 * (abs(r) - 0.1)


def numba_burgers_assimilation(start):
    """Misfit of a limited Burgers solver whose kernels already carry numba's decorators."""
    u, spare, t = start.copy(), np.empty_like(start), 0.0
    while t < 0.3:
        dt = min(0.3 / len(u) / u.max(), 0.3 - t)
        burgers_step(u, spare, dt * len(u))
        u, spare, t = spare, u, t + dt
    return huber(u - 1).sum()


def test_a_solver():
    start = 1 + 0.4 * np.sin(np.arange(24) * np.pi / 12 + 0.1) + 0.01 * np.random.default_rng(21).standard_normal(24)
    with options.using(record=True):
        oracle.check(numba_burgers_assimilation, (start,), None)


def test_a_kernel_that_captures_the_argument(any_python):
    def scaled(x):
        return numba.njit(lambda t: t * x)(2.0) + numba.njit("f8(f8)")(lambda t: t * x)(1.0)

    assert tinyad.grad(scaled)(3.0) == 3


def test_numbas_own_objects_are_native_code(any_python):
    def through_a_typed_list(x):
        return numba.typed.List([x])[0]

    def through_a_c_function(x):
        return numba.cfunc("f8(f8)")(lambda t: t * t).ctypes(x)

    for function in (through_a_typed_list, through_a_c_function):
        with pytest.raises(tinyad.UnsupportedError, match="native code"):
            tinyad.grad(function)(3.0)
