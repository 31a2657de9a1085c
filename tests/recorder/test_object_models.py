"""What large packages make of Python's object model: metaclasses, proxies, registries and arrays with units."""

import functools
import math

import numpy as np
import pytest
from scipy.integrate import quad

import tinyad
from tinyad.recorder import reach

pytestmark = pytest.mark.usefixtures("recorded")


class Square:
    __call__ = staticmethod(lambda x, factor=1.0: factor * x**2)


def test_a_static_call_method_is_not_given_its_object():
    assert tinyad.value_and_grad(lambda x: Square()(x))(3.0) == (9, 6)


class Checked(type):
    def __call__(cls, *args, **kwargs):
        return super().__call__(*args, **kwargs)


class Disc(metaclass=Checked):
    def __init__(self, radius):
        self.area = math.pi * radius**2


def test_a_metaclass_makes_objects_of_active_values():
    assert tinyad.grad(lambda r: Disc(radius=r).area)(2.0) == 4 * math.pi


class Missing:
    """In the place of an optional import."""

    def __getattribute__(self, name):
        raise ImportError(name)


def test_an_object_that_the_function_does_not_use_is_not_asked_for_attributes(unforced):
    namespace = {"plotting": Missing(), "GRID": np.ones(2), "np": np}
    exec("def f(x): spare = plotting; return x @ x if np.allclose(x, GRID) else 0.0", namespace)
    np.testing.assert_array_equal(tinyad.grad(lambda x: namespace["f"](x))(np.ones(2)), [2, 2])


class Measure(np.ndarray):
    def __array_function__(self, function, types, args, kwargs):
        if function is np.concatenate:
            raise TypeError("the units differ")
        return super().__array_function__(function, types, args, kwargs)


def test_a_callback_holds_arrays_that_refuse_to_be_joined():
    def f(x):
        length = x.view(Measure)
        return quad(lambda t: length[0] * t + length[1] ** 2, 0, 2)[0]

    np.testing.assert_allclose(tinyad.grad(f)(np.array([1.0, 3.0])), [2, 12])


class Registry:
    def __init__(self):
        self.definitions = [[k] for k in range(1000)]


class Unit:
    registry = Registry()

    def __eq__(self, other):
        return type(other) is Unit

    def __hash__(self):
        return 1


REGISTRY, ORDER = Unit.registry, functools.cmp_to_key(lambda a, b: 0)


def test_what_a_class_holds_keeps_its_identity_in_a_callback():
    def f(x):
        return quad(lambda t: x * t if Unit.registry is REGISTRY else 0.0, 0, 2)[0]

    assert tinyad.grad(f)(1.5) == pytest.approx(2)


class Proxy:
    __slots__ = ("_target",)

    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        return getattr(self._target, name)


def test_copying_a_proxy_leaves_its_target_alone():
    proxy, definitions = Proxy(REGISTRY), REGISTRY.definitions
    slope = tinyad.grad(lambda x: quad(lambda t: x * t * len(proxy.definitions) * hash(Unit()), 0, 2)[0])(1.5)
    assert slope == pytest.approx(2000)
    assert REGISTRY.definitions is definitions


@functools.cache
def factor_of(unit):
    return 2.0


@pytest.mark.parametrize(
    "use",
    [
        lambda unit: {unit: 2.0}[unit],
        lambda unit: factor_of(unit),
        lambda unit: 2.0 * ((unit, 1) == (unit, 1)),
        lambda unit: len(type(unit).mro()),
        lambda unit: len(sorted([unit, unit], key=ORDER)),
    ],
)
def test_everyday_uses_of_an_object_do_not_search_all_that_its_class_holds(use, monkeypatch):
    def f(x, count):
        return sum(use(Unit()) * x for _ in range(count))

    def searches(count):
        seen.clear()
        assert tinyad.grad(f)(1.5, count) == 2 * count
        return sum(item is REGISTRY for item in seen)

    seen, parts = [], reach._parts
    monkeypatch.setattr(reach, "_parts", lambda item, enters: seen.append(item) or parts(item, enters))
    assert searches(1) == searches(3)
