"""A solver's callback may find the argument by any way that Python has. Each function here makes one that does."""

import collections
import contextvars
import functools
import sys
import types
import weakref

import numpy as np
import pytest
from scipy.integrate import odeint, quad, solve_ivp
from scipy.optimize import brentq

import tinyad

pytestmark = pytest.mark.usefixtures("recorded")
PACKAGE, SETTINGS = types.ModuleType("some_model"), types.ModuleType("some_model.settings")
PACKAGE.settings, RATE = SETTINGS, 0.0
WAYS = []


def way(function):
    WAYS.append(function)
    return function


class Model:
    def __init__(self, rate):
        self.rate = rate


ALIVE = Model(0.0)


@way
def object_with_its_own_new(x):
    class Quantity:
        def __new__(cls, magnitude):
            made = super().__new__(cls)
            made.magnitude = magnitude
            return made

    rate = Quantity(x)
    return lambda t: rate.magnitude * t


@way
def containers_of_the_library(x):
    layers, recent = collections.ChainMap({"rate": x / 2}), collections.deque([x / 2])
    return lambda t: (layers["rate"] + recent[0]) * t


@way
def objects_as_keys(x):
    species = Model(x)
    shares, present = {(species, "gas"): 1.0}, {species}
    share_of = shares.get
    return lambda t: species.rate * share_of((species, "gas"), 0.0) * t * (species in present)


@way
def vectorized_function(x):
    return np.vectorize(lambda t: x * t, otypes=[float])


@way
def ufunc_of_python(x):
    ufunc = np.frompyfunc(lambda t: x * t, 1, 1)
    return lambda t: float(ufunc(t))


@way
def attribute_of_a_function(x):
    def callback(t):
        return callback.rate * t

    callback.rate = x
    return callback


@way
def attribute_of_a_metaclass(x):
    kind = type("Kind", (type,), {"rate": x})("Class", (), {})
    return lambda t: kind.rate * t


@way
def submodule(x):
    SETTINGS.table = {"rate": x}
    return lambda t: PACKAGE.settings.table["rate"] * t


@way
def module_in_an_object(x):
    model, SETTINGS.table = Model(SETTINGS), {"rate": x}
    return lambda t: model.rate.table["rate"] * t


@way
def module_by_its_name(x):
    SETTINGS.table = {"rate": x}
    return lambda t: sys.modules["some_model.settings"].table["rate"] * t


@way
def import_inside(x):
    def callback(t):
        from some_model.settings import table

        return table["rate"] * t

    SETTINGS.table = {"rate": x}
    return callback


@way
def computed_name(x):
    SETTINGS.rate, name = x, "rate"
    return lambda t: getattr(SETTINGS, name) * t


@way
def evaluated_text(x):
    global RATE
    RATE = x
    return lambda t: eval("RATE * t")


@way
def weak_references(x):
    ALIVE.rate = x / 3
    reference, proxy, table = weakref.ref(ALIVE), weakref.proxy(ALIVE), weakref.WeakValueDictionary(model=ALIVE)
    return lambda t: (reference().rate + proxy.rate + table["model"].rate) * t


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    for module in (PACKAGE, SETTINGS):
        monkeypatch.setitem(sys.modules, module.__name__, module)


@pytest.mark.parametrize("make", WAYS)
def test_an_integral_and_a_root_depend_on_it(make):
    def root(x):
        line = make(x)
        return brentq(lambda t: line(t) - 1, 0, 2)

    assert tinyad.grad(lambda x: quad(make(x), 0, 2)[0])(1.5) == pytest.approx(2)
    assert tinyad.grad(root)(2.0) == pytest.approx(-1 / 4)


@pytest.mark.thorough
@pytest.mark.parametrize("make", WAYS)
def test_a_trajectory_depends_on_it(make):
    def end(x):
        line = make(x)
        return solve_ivp(lambda t, y: [line(t)], (0, 2), [0.0]).y[0, -1]

    assert tinyad.grad(end)(1.5) == pytest.approx(2)


def test_a_context_variable_is_refused():
    rate = contextvars.ContextVar("rate")

    def integral(x):
        rate.set(x)
        return quad(lambda t: rate.get() * t, 0, 2)[0]

    with pytest.raises(tinyad.UnsupportedError, match="cannot be copied"):
        tinyad.grad(integral)(1.5)


@pytest.mark.parametrize(
    ("solved", "slope"),
    [
        (lambda model: quad(lambda t: model.rate * t, 0, 1)[0], 0.5),
        (lambda model: brentq(lambda x: x - model.rate, 0, 9), 1.0),
        (lambda model: odeint(lambda y, t: model.rate, [0.0], [0, 2])[-1, 0], 2.0),
    ],
)
def test_a_property_that_the_solvers_own_calls_have_cached(solved, slope, recorded):
    class Model:
        def __init__(self, p):
            self.p = p

        @functools.cached_property
        def rate(self):
            return self.p**2

    assert tinyad.grad(lambda p: solved(Model(p)))(1.5) == pytest.approx(3 * slope)
    assert tinyad.hessian(lambda p: solved(Model(p)))(1.5) == pytest.approx(2 * slope)
