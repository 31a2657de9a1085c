"""`functools.cache` and `cached_property` give what Python's caches hold, but never hide a derivative."""

import functools

import numpy as np
import pytest

import tinyad
from tests.frontend.checking import X, as_python, assert_follows, interpreted, refused_by_jit


def test_a_cached_result_that_is_changed_or_dropped():
    start = [1.0]

    @functools.cache
    def config():
        return {"k": start[0]}

    def again():
        start[0] = 7.0
        assert config()["k"] == 4
        config.cache_clear()

    assert_follows(lambda x: x * config()["k"], lambda: config().update(k=4.0), again)


def test_a_cached_workspace_is_one_array():
    @functools.lru_cache(maxsize=4)
    def workspace(size, *, fill):
        return np.full(size, fill)

    def f(x):
        workspace(len(x), fill=0.0)[0] = x[0]
        return workspace(len(x), fill=0.0) @ x

    with interpreted():
        value, gradient = tinyad.value_and_grad(f)(X)
    assert (value, *gradient[:2]) == (X[0] ** 2, 2 * X[0], 0)


def test_a_hit_does_not_hide_a_derivative():
    square = functools.cache(lambda x: x * x)
    square(3.0)
    with interpreted():
        assert tinyad.grad(lambda x: square(x))(3.0) == 6


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@as_python
def test_recursion_through_caches(x):
    calls = [0]

    @functools.cache
    def paths(n):
        calls[0] += 1
        return x[0] if n < 2 else paths(n - 1) + paths(n - 2)

    return paths(20) * fibonacci(40), calls


@as_python
def test_an_array_is_no_key(x):
    return fibonacci(x)


@functools.cache
def filled(value):
    return np.full(2, value)


@refused_by_jit("returns an array or container")
def test_an_array_for_a_key_of_run_time(x):
    filled(x[0])[0] = 1
    return filled(x[0])


def test_a_cached_function_with_effects_is_not_run(capsys):
    table = np.zeros(2)
    loud = functools.cache(lambda: print("miss"))
    writing = functools.cache(lambda: table.fill(1))
    reading = functools.cache(lambda: table.sum())

    def write_then_read(x):
        table[0] = x
        return reading()

    for f in (lambda x: loud(), lambda x: writing(), write_then_read):
        with pytest.raises(tinyad.UnsupportedError, match="the cached <lambda>"):
            tinyad.jit(f)(2.0)
    assert not (capsys.readouterr().out or table.any() or reading.cache_info().misses)


class Model:
    def __init__(self, size):
        self.size = size

    @functools.cached_property
    def area(self):
        return self.size**2

    @functools.cached_property
    def scratch(self):
        return np.zeros(3)

    @functools.cache  # noqa: B019
    def volume(self):
        return self.size**3


def test_cached_members_of_a_captured_object():
    model = Model(3.0)

    def drop():
        model.size = 5.0
        assert model.area == 9
        del model.area

    assert_follows(lambda x: x * model.area + model.volume(), drop)


def test_a_cached_property_is_one_array():
    def f(x, model):
        model.scratch[0] = x
        return model.scratch.sum()

    captured, passed = Model(1.0), Model(1.0)
    with interpreted():
        assert tinyad.value_and_grad(lambda x: f(x, captured))(2.0) == tinyad.value_and_grad(f)(2.0, passed) == (2, 1)


def test_filled_caches_do_not_hide_the_derivative_of_an_object():
    def f(model):
        return model.area + model.volume()

    f(model := Model(2.0))
    with interpreted():
        assert tinyad.grad(f)(model).size == 4 + 12


@refused_by_jit("a cached function has read or been given")
def test_changing_the_key_of_a_cache(x):
    model = Model(x[0])
    first = model.volume()
    model.size = x[1]
    return first + model.volume()


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("maxsize", [None, 8])
def test_an_entry_that_is_out_of_date_is_pythons_value_or_an_error(maxsize, typed):
    table = np.array([1.0, 2.0, 3.0])

    @functools.lru_cache(maxsize, typed)
    def weight(k, *, power):
        return table[k] ** power

    def by_index(x):
        return sum(x[k] * weight(k, power=2) for k in range(len(x) - 3))

    def by_argument(x):
        return weight(1, power=x)

    compiled, x = tinyad.jit(by_index), np.ones(6)
    with interpreted():
        assert by_argument(2.0) == 4
        assert by_index(x) == compiled(x) == 14
        table[1] = 5
        with pytest.raises(tinyad.UnsupportedError, match="cache_clear"):
            compiled(x)
        with tinyad.options.using(record=None):
            assert list(tinyad.grad(by_index)(x)[:3]) == [1, 4, 9]
            with pytest.raises(tinyad.UnsupportedError, match="cache_clear"):
                tinyad.grad(by_argument)(2.0)
        weight.cache_clear()
        assert compiled(x) == 35
        assert tinyad.grad(by_argument)(2.0) == pytest.approx(25 * np.log(5))


@refused_by_jit("a cached function has read")
def test_changing_a_variable_that_a_cached_function_has_read(x):
    scaled, scale = functools.cache(lambda a: a * scale), 1.0
    first = scaled(x[0])
    scale = 2.0
    return first + scaled(x[0])


@refused_by_jit("reads an array that is written later")
def test_writing_an_array_that_a_cached_function_has_read(x):
    scaled, scales = functools.cache(lambda a: a * scales[0]), np.ones(9)
    first = scaled(x[0])
    scales[0] = 2.0
    return first + scaled(x[0])
