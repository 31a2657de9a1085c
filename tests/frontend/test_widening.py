"""A variable whose type depends on the path is held in the wider type, but behaves as the one that it has."""

import numpy as np
import pytest

import tinyad
from tests.frontend.checking import X, assert_as_python, interpreted, refused_by_jit


def caught(total):
    try:
        return 1 / total
    except ZeroDivisionError:
        return -1.0


def matched(total):
    match total:
        case int():
            return "int"
        case _:
            return "other"


USES = {
    "except": caught,
    "division": lambda total: 1.0 / (2 * total),
    "power": lambda total: abs(total) ** -1.0,
    "max": lambda total: 1 / max(total, 0.0),
    "isinstance": lambda total: (isinstance(total, int), isinstance(total + 1, np.floating), type(total) is int),
    "hasattr": lambda total: (hasattr(total, "dtype"), getattr(total, "ndim", -1)),
    "booleans": lambda total: (int(~(total > 1)), int((total < 1) + (total < 2)), (total > 1) is False),
    "match": matched,
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_sum_that_may_still_be_its_start(use):
    def f(x, count, least):
        plain = selective = 0
        for k in range(count):
            plain += x[k]
            if x[k] > least:
                selective += x[k]
        return use(plain), use(selective)

    for count, least in [(0, 0.0), (2, 0.0), (2, 9.0)]:
        assert_as_python(f, X, count, least)
    assert_as_python(f, 0 * X, 2, -1.0)


def test_the_derivative_follows():
    def f(x, count):
        return x[0] * caught(sum(x[k] for k in range(count)))

    gradient = tinyad.grad(f)
    assert gradient(X, 0)[0] == -1 and gradient(X, 2)[0] == pytest.approx(X[1] / (X[0] + X[1]) ** 2)


@refused_by_jit("its list holds several")
def test_a_list_of_run_time_length_forgets_the_types(x):
    items = [0]
    for value in x:
        items.append(value)
    return isinstance(items[0], int)


def test_an_int_stays_an_index_and_a_large_one_stays_exact():
    assert_as_python(lambda x: (x[1 if x[0] > 0 else 0.5], (2**53 + 1 if x[0] > 0 else 0.5) % 2), X)


def test_an_array_that_may_hold_ints_is_refused_only_if_it_does_and_is_written():
    def f(x, write):
        made = np.full(2, 0 if x[0] > 0 else x[1])
        if write:
            made[0] = 2.5
        return made

    assert_as_python(f, X, False)
    assert_as_python(f, -X, True)
    with pytest.raises(tinyad.UnsupportedError, match="Give it a dtype"):
        tinyad.jit(f)(X, True)


def test_a_python_float_is_not_rounded_by_a_float32_on_another_path():
    def chosen(x, tiny):
        y = tiny if x[0] > 0 else x[1]
        return y * 1e30 * 1e30, y == 0.1, np.sqrt(y)

    def summed(x, tiny):
        total = 1e-60
        for k in range(int(x[0]), 0):
            total += x[k]
        return 1 / total

    with interpreted(), np.errstate(all="ignore"):
        for f in (chosen, summed):
            for x in np.float32([[1, 0.1], [-1, 0.1], [-1, 0]]):
                np.testing.assert_equal(tinyad.jit(f)(x, 1e-60), f(x, 1e-60))
