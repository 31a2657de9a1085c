"""Decorators that turn a function of one array into a test."""

import numpy as np
import pytest

import tinyad
from tests.cases import oracle
from tinyad import options
from tinyad.runtime.interpreter import interpret

X = np.array([0.7, -1.3, 2.1, 0.4, -0.6, 1.7])


def interpreted():
    return options.using(backend=interpret, verify=True)


def agrees(program):
    """The value is plain Python's, and both modes match finite differences."""

    def test():
        with interpreted():
            oracle.check(program, (X,), None)

    return test


def same_result(program):
    """Compiled, it returns what plain Python returns, in the same types."""

    def test():
        with interpreted():
            assert_same(tinyad.jit(program)(X.copy()), program(X.copy()))

    return test


def raises(error, match):
    """The gradient raises the error, which names a line of the program."""

    def decorate(program):
        def test():
            with interpreted(), pytest.raises(error, match=match) as caught:
                tinyad.grad(program)(X)
            assert program.__code__.co_filename in str(caught.value)

        return test

    return decorate


def refused(match):
    return raises(tinyad.UnsupportedError, match)


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for first, second in zip(actual, expected, strict=True):
            assert_same(first, second)
    elif isinstance(expected, float | np.ndarray | np.generic):
        np.testing.assert_allclose(actual, expected, rtol=1e-12, strict=True)
    elif hasattr(expected, "__dict__") and actual is not expected:
        assert_same(vars(actual), vars(expected))
    else:
        assert actual == expected
