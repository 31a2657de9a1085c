"""Loops divided among threads give the serial result, the same on every call."""

import numpy as np
import pytest

import tinyad
from tests.lowering.comparing import lowered_with, numbers


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("TINYAD_NUM_THREADS", "3")


def is_divided(function):
    return any("threads" in op.attrs for op in function.body.walk())


def sum_of_terms(x):
    return np.sum(np.exp(np.sin(x)))


def stencil(u):
    return np.sum(np.tanh(u[2:, 1:-1] * u[:-2, 1:-1] - u[1:-1, 2:] * u[1:-1, :-2]))


def pairs(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            total += np.exp(-((x[i] - x[j]) ** 2))
    return total


def through_indices(x, at):
    return np.sum(np.sin(x[at] * x[at[::-1]]))


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (sum_of_terms, [numbers(20_001)]),
        (stencil, [numbers(151, 130)]),
        (pairs, [numbers(301)]),
        (through_indices, [numbers(50), np.arange(30_001) * 7 % 50]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_division_keeps_the_gradient_and_repeats_to_the_bit(function, args):
    assert is_divided(lowered_with("threads", function, *args))
    gradient = tinyad.grad(function)
    assert len({gradient(*args).tobytes() for _ in range(5)}) == 1


def test_code_compiled_for_a_large_array_serves_small_ones():
    gradient = tinyad.grad(sum_of_terms)
    for x in (numbers(20_001), numbers(5), numbers(7)):
        np.testing.assert_allclose(gradient(x), np.exp(np.sin(x)) * np.cos(x), rtol=1e-13)


def test_a_small_loop_inside_a_hot_one_stays_on_one_thread():
    def relax(x, steps):
        for _ in range(steps):
            x[:] = np.sin(x)
        return x.sum()

    assert not is_divided(lowered_with("threads", relax, numbers(40), 100))
