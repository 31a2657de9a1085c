"""A cache of the last result, filled at the very point where the derivative is taken, never makes that zero."""

import dataclasses
import math
import operator
import typing

import numpy as np
import pytest
from scipy.optimize._optimize import MemoizeJac
from scipy.spatial import distance

import tinyad
from tinyad import options


class State:
    def move(self, x):
        self.x = x.copy()


def differs(state, x):
    return state is None or not np.allclose(state.x, x, rtol=0, atol=1e-15)


class Calculator:
    def __init__(self):
        self.scale, self.state, self.results = 2.0, None, {}

    def calculate(self, x):
        self.state = State()
        self.state.move(x)
        self.results["energy"] = self.scale * (x @ x)

    def __call__(self, x):
        if differs(self.state, x):
            self.calculate(x)
        return self.results["energy"]


class Setter:
    _x = _energy = None

    def move(self, x):
        if not self.is_at(x):
            self._x, self._energy = x, None

    def is_at(self, x):
        return x == self._x

    def energy(self, x):
        if self._energy is None:
            self._energy = 2.0 * (x @ x)
        return self._energy

    def __call__(self, x):
        self.move(tuple(x.tolist()))
        return self.energy(x)


LAST = {"x": None}


def refresh(x):
    LAST["x"], LAST["energy"] = x.copy(), 2.0 * (x @ x)


def in_a_module(x):
    if not np.array_equal(x, LAST["x"]):
        refresh(x)
    return LAST["energy"]


def in_a_closure():
    key = energy = None

    def fill(x):
        nonlocal key, energy
        key, energy = x.copy(), 2.0 * (x @ x)

    def read(x):
        if key is None or (x != key).any():
            fill(x)
        return energy

    return read


class ByNorm:
    x = 0.0

    def is_far(self, x):
        distance = np.linalg.norm(x - self.x)
        return distance > 1e-12

    def __call__(self, x):
        if self.is_far(x):
            self.x, self.energy = x.copy(), 2.0 * (x @ x)
        return self.energy


class ByDifference(ByNorm):
    def is_far(self, x):
        return (x - self.x).any()


class ByFirstEntry:
    first = 0.0

    def is_far(self, first):
        return abs(self.first - first) > 1e-12

    def __call__(self, x):
        if self.is_far(float(x[0])):
            self.first, self.energy = float(x[0]), 2.0 * (x @ x)
        return self.energy


class ByIsClose(ByFirstEntry):
    def is_far(self, first):
        return not math.isclose(first, self.first)


def in_arrays(size):
    key, energy = np.full(size, np.nan), np.zeros(1)

    def read(x):
        if not np.array_equal(x, key):
            key[:], energy[0] = x, 2.0 * (x @ x)
        return energy[0]

    return read


class InALoop(ByFirstEntry):
    def __call__(self, x):
        total = 0.0
        for _ in range(50):
            if x[0] != self.first:
                self.first, self.energy = x[0], 2.0 * (x @ x)
            total += self.energy / 50
        return total


class ByBytes:
    key, key_of = None, staticmethod(np.ndarray.tobytes)

    def __call__(self, x):
        if (key := self.key_of(x)) != self.key:
            self.key, self.energy = key, 2.0 * (x @ x)
        return self.energy


class ByDict(ByBytes):
    key_of = staticmethod(lambda x: {"first": x[0], "last": x[-1]})


@dataclasses.dataclass
class Ends:
    first: float
    last: float


class ByDataclass(ByBytes):
    key_of = staticmethod(lambda x: Ends(x[0], x[-1]))


class InPairs:
    def __init__(self):
        self.pairs = []

    def __call__(self, x):
        for key, energy in self.pairs:
            if (key == x).all():
                return energy
        self.pairs.append((x.copy(), 2.0 * (x @ x)))
        return self.pairs[-1][1]


class InLists:
    def __init__(self):
        self.keys, self.energies = [], []

    def __call__(self, x):
        if (key := list(x)) not in self.keys:
            self.keys.append(key)
            self.energies.append(2.0 * (x @ x))
        return self.energies[self.keys.index(key)]


class InSlots:
    __slots__ = ("energy", "x")

    def __call__(self, x):
        if not np.array_equal(x, getattr(self, "x", None)):
            self.x, self.energy = x.copy(), 2.0 * (x @ x)
        return self.energy


class AsAFunction:
    x = None

    def __call__(self, x):
        if not np.array_equal(x, self.x):
            square = x @ x
            self.x, self.energy = x.copy(), lambda scale: scale * square
        return self.energy(2.0)


class Shared:
    x = None


def in_a_class(x):
    if not np.array_equal(x, Shared.x):
        Shared.x, Shared.energy = x.copy(), 2.0 * (x @ x)
    return Shared.energy


def in_a_default(x, last={}):  # noqa: B006
    if not np.array_equal(x, last.get("x")):
        last["x"], last["energy"] = x.copy(), 2.0 * (x @ x)
    return last["energy"]


CACHES = [Calculator, Setter, ByNorm, ByFirstEntry, ByIsClose, InALoop, ByBytes, ByDict, ByDataclass, InPairs, InLists]
CACHES += [InSlots, AsAFunction, ByDifference]
CACHES = {make.__name__: lambda size, make=make: make() for make in CACHES}
CACHES |= {"module": lambda size: in_a_module, "closure": lambda size: in_a_closure(), "arrays": in_arrays}
CACHES |= {"class": lambda size: in_a_class, "default": lambda size: in_a_default}


@pytest.mark.parametrize("size", [2, 200])
@pytest.mark.parametrize("record", [None, True], ids=["by default", "recorded"])
@pytest.mark.parametrize("name", CACHES)
def test_a_result_that_is_kept_is_refused_only_where_it_is_used(name, record, size):
    function, x = CACHES[name](size), np.linspace(1, 2, size)
    function(x)
    with options.using(record=record):
        with pytest.raises(tinyad.UnsupportedError, match="kept from an earlier call"):
            tinyad.grad(function)(x)
        np.testing.assert_allclose(tinyad.grad(function)(2 * x), 8 * x, rtol=1e-14)


def passes_assertion(x, key):
    try:
        np.testing.assert_allclose(x, key, rtol=1e-12)
    except AssertionError:
        return False
    return True


TESTS_OF_NUMBERS = {
    "two-sided": lambda x, key: -1e-12 < x - key < 1e-12,
    "ratio": lambda x, key: abs(x / key - 1) < 1e-12,
    "square": lambda x, key: (x - key) ** 2 < 1e-24,
    "window": lambda x, key: key * (1 - 1e-9) < x < key * (1 + 1e-9),
    "order": lambda x, key: not (x < key or x > key),
    "extremes": lambda x, key: max(x, key) - min(x, key) < 1e-12,
    "logarithm": lambda x, key: abs(math.log(x) - math.log(key)) < 1e-12,
    "truth": lambda x, key: not x - key,
    "operator": operator.eq,
    "rounding": lambda x, key: round(x, 4) == round(key, 4),
    "integer": lambda x, key: int(x * 1e9) == int(key * 1e9),
    "text": lambda x, key: f"{x:.9g}" == f"{key:.9g}",
    "set": lambda x, key: len({x, key}) == 1,
    "count": lambda x, key: [key].count(x),
    "index": lambda x, key: {key: 1}.get(x),
    "range": lambda x, key: np.ptp([x, key]) < 1e-12,
}
TESTS_OF_ARRAYS = {
    "ufunc": lambda x, key: np.equal(x, key).all(),
    "product": lambda x, key: (x - key) @ (x - key) < 1e-24,
    "distance": lambda x, key: distance.cdist([x], [key])[0, 0] < 1e-12,
    "rows": lambda x, key: np.abs(np.array([3 * key, key]) - x).sum(1).min() < 1e-12,
    "assertion": passes_assertion,
    "lists": lambda x, key: x.tolist() == key.tolist(),
    "bytes": lambda x, key: x.tobytes() == key.tobytes(),
    "sum": lambda x, key: x.sum() == key.sum(),
}


class WithATest:
    def __init__(self, test, is_of_arrays):
        self.test, self.is_of_arrays = test, is_of_arrays
        self.key, self.energy = np.full(2, 9.0) if is_of_arrays else 9.0, 0.0

    def __call__(self, point):
        x = 2 * point if self.is_of_arrays else float(2 * point[0] + point[1])
        is_hit, self.key = self.test(x, self.key), x
        if not is_hit:
            self.energy = point @ point
        return self.energy


@pytest.mark.parametrize("record", [None, True], ids=["by default", "recorded"])
@pytest.mark.parametrize("name", TESTS_OF_NUMBERS | TESTS_OF_ARRAYS)
def test_the_form_of_the_test_does_not_matter(name, record):
    function, x = WithATest((TESTS_OF_NUMBERS | TESTS_OF_ARRAYS)[name], name in TESTS_OF_ARRAYS), np.array([3.1, 1.7])
    function(x)
    with options.using(record=record):
        with pytest.raises(tinyad.UnsupportedError, match="kept from an earlier call"):
            tinyad.grad(function)(x)
        np.testing.assert_allclose(tinyad.grad(function)(2 * x), 4 * x, rtol=1e-14)


@pytest.mark.parametrize("size", [(), 3])
def test_a_difference_that_goes_into_the_result_is_no_test(recorded, size):
    class Controller:
        last = integral = 0.0

        def __call__(self, error):
            rate, self.last = (error - self.last) / 0.5, error
            self.integral = self.integral + error
            return np.sum(rate + self.integral * error)

    controller, x = Controller(), np.full(size, 1.5)[()]
    controller(x)
    np.testing.assert_allclose(tinyad.grad(controller)(x), 2 + 3 * x)
    np.testing.assert_allclose(tinyad.jvp(controller, (x,), (x,))[1], np.sum(x * (2 + 4 * x)))


def test_a_difference_that_is_only_noted_is_no_test(recorded):
    class Logged:
        def __init__(self):
            self.last, self.steps, self.scale = np.zeros(2), [], 2.0

        def rescale(self, scale):
            self.scale = scale

        def __call__(self, x):
            self.steps.append(np.linalg.norm(x - self.last))
            self.growth, self.last = x[0] / self.scale, x.copy()
            return self.scale * (x @ x)

    (function := Logged())(x := np.array([3.0, 1.0]))
    np.testing.assert_allclose(tinyad.grad(function)(x), 4 * x)


def test_a_clock_that_comes_near_a_threshold_is_no_key(recorded):
    class Heater:
        def __init__(self):
            self.step = 0.3

        def refine(self):
            self.step /= 2

        def __call__(self, onset):
            return sum(self.step * onset for k in range(6) if 0.1 * k >= onset)

    assert tinyad.grad(Heater())(0.3) == pytest.approx(0.9)


def test_early_stopping_still_compiles(only_compiled):
    class Patient:
        def __init__(self):
            self.best, self.waited = 9.0, 0

        def __call__(self, x):
            self.waited = 0 if x * x < self.best - 1e-4 else self.waited + 1
            self.best = x * x if x * x < self.best else self.best
            return x * x

    assert tinyad.grad(Patient())(1.5) == 3


def test_a_key_that_is_also_used_in_a_difference(recorded):
    class Damped:
        last = energy = 0.0

        def __call__(self, x):
            rate = x - self.last
            if x != self.last:
                self.last, self.energy = x, x * x
            return self.energy + rate

    (function := Damped())(1.5)
    with pytest.raises(tinyad.UnsupportedError, match="kept from an earlier call"):
        tinyad.grad(function)(1.5)


def test_an_object_that_the_call_makes_holds_no_earlier_result(recorded):
    class Orbit:
        def start(self, rate):
            self.phase, self.radius, self.rate = 0.3, 2.0, rate
            return self.swept(0.0)

        def swept(self, t):
            return self.radius * (self.phase + self.rate * t - self.phase)

    def function(rate):
        (orbit := Orbit()).start(rate)
        return orbit.swept(3.0)

    assert tinyad.grad(function)(1.5) == 6


def test_a_cache_in_an_object_of_scipy(recorded):
    class Holder:
        def __init__(self, inner):
            self.inner = inner

        def __call__(self, x):
            return self.inner(x)

    function, x = Holder(MemoizeJac(lambda x: (x @ x, 2 * x))), np.array([3.1, 1.7])
    function(x)
    with pytest.raises(tinyad.UnsupportedError, match="kept from an earlier call"):
        tinyad.grad(function)(x)
    np.testing.assert_allclose(tinyad.grad(function)(2 * x), 4 * x)


@pytest.mark.parametrize("form", [lambda x: typing.Annotated[float, x], lambda x: typing.Literal[x]])
def test_the_caches_of_typing(recorded, form):
    def function(x):
        return typing.get_args(form(x * x))[-1]

    function(1.5)
    assert tinyad.grad(function)(1.5) == 3


def is_near(x, key):
    return np.allclose(x, key)


def test_a_test_in_a_compiled_helper_is_seen(unforced):
    kept = {"x": np.zeros(50)}

    def energy(x):
        if not tinyad.jit(is_near)(x, kept["x"]):
            kept["x"], kept["energy"] = x.copy(), x @ x
        return kept["energy"]

    x, gradient = np.linspace(1, 2, 50), tinyad.grad(energy)
    for scale in (2, 3, 4):
        np.testing.assert_allclose(gradient(scale * x), 2 * scale * x)
    energy(x)
    with pytest.raises(tinyad.UnsupportedError, match="kept from an earlier call"):
        gradient(x)


def test_state_that_is_no_cache_still_compiles(only_compiled):
    class Tank:
        def __init__(self):
            self.level, self.last, self.wall, self.u = 1.0, 0.5, 3.0, np.zeros(9)

        def __call__(self, x):
            output = x[0] + (x[1] - self.last) / 2
            self.last = x[1]
            if abs(x[0] - self.wall) < 0.1 or self.level == 0 or output > 9:
                return 0.0
            for _ in range(100):
                new = (self.u + x) / 2
                if np.max(abs(new - self.u)) < 1e-13:
                    break
                self.u = new
            self.level = self.u[2]
            return output + self.level

    np.testing.assert_allclose(tinyad.grad(Tank())(np.ones(9))[:3], [1, 0.5, 1])


def test_a_workspace_that_is_no_cache_still_compiles(only_compiled):
    def spread(x, work):
        work[0] += 1
        early = work[1] - x[0] > 0.5
        work[:] = x
        work[0] *= 2
        return x[0] if early or abs(work[0] - x[1]) < 0.1 else work[0]

    assert tinyad.grad(spread)(np.ones(9), np.zeros(9))[0] == 2


def test_a_constant_that_is_only_compared_is_no_key(recorded):
    class Clock:
        def __init__(self):
            self.start, self.rate = 1.0, 0.0

        def set_rate(self, rate):
            self.rate = rate

        def __call__(self, t):
            return self.rate * t if t == self.start else 0.0

    clock = Clock()
    clock.set_rate(3.0)
    assert tinyad.grad(clock)(1.0) == 3
