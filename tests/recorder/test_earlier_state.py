"""What was there before the call, or lies outside the process, must not turn a derivative into zero."""

import ast
import asyncio
import collections
import csv
import ctypes
import ctypes.util
import functools
import importlib
import io
import operator
import os
import runpy
import shutil
import statistics
import struct
import subprocess
import sys
import weakref
from fractions import Fraction

import numpy as np
import pytest
from scipy.linalg import blas

import tinyad

pytestmark = pytest.mark.usefixtures("recorded")
X = np.array([0.7, 1.3, 2.1])


def assert_refused(function, match):
    with pytest.raises(tinyad.UnsupportedError, match=match):
        tinyad.grad(function)(1.5)


def smoother():
    level = 0.0
    while True:
        level = 0.5 * (level + (yield level))


def started():
    next(generator := smoother())
    return generator


def delegating(generator):
    yield from generator


def test_a_value_sent_to_an_earlier_generator():
    generator = started()
    assert_refused(lambda x: x + generator.send(x), "(?s)generator smoother.*Make it inside")
    assert_refused(lambda x: [generator.send(x), generator.send(0.0)][1], "generator smoother")
    assert tinyad.grad(lambda x: [generator.send(x), x * x][1])(1.5) == 3.0
    assert tinyad.grad(lambda x: started().send(x))(1.5) == 0.5


def test_a_value_sent_through_yield_from():
    inner = smoother()
    assert_refused(lambda x: [next(outer := delegating(inner)), outer.send(x)][1], "generator smoother")


@pytest.mark.parametrize(
    "make",
    [
        lambda box: (box[0] * t for t in range(3)),
        lambda box: map(lambda t: box[0] * t, range(3)),  # noqa: C417
        lambda box: filter(None, (box[0] * t for t in range(3))),
    ],
)
@pytest.mark.parametrize("draw", [sum, next, lambda items: max([*items]), lambda items: np.fromiter(items, float)[0]])
def test_a_container_that_an_earlier_iterator_holds(make, draw):
    items = make(box := [1.0])
    assert_refused(lambda x: box.__setitem__(0, x) or x + draw(items), "made before the call")


def test_an_earlier_generator_of_constants_advances():
    data = (2.0 * row for row in list(range(3000)))
    assert [tinyad.grad(lambda x: x * next(data))(1.0) for _ in range(2)] == [0, 2]
    assert tinyad.grad(lambda x: sum(x * row for row in data))(1.0) == 2 * sum(range(2, 3000))


def test_a_large_container_that_becomes_active_late():
    rows = [1.0] * 20_000
    doubled = (2 * row for row in rows)

    def f(x):
        total = sum(next(doubled) for _ in range(100))
        rows[100] = x
        return total + next(doubled)

    assert_refused(f, "made before the call")


def test_an_earlier_coroutine():
    async def square(box):
        return box[0] ** 2

    async def outer(inner):
        return await inner

    earlier = square(box := [1.0])
    assert_refused(lambda x: box.__setitem__(0, x) or asyncio.run(outer(earlier)), "coroutine square")
    earlier.close()
    assert tinyad.grad(lambda x: asyncio.run(outer(square([x]))))(1.5) == 3.0


@pytest.mark.parametrize(
    "key",
    [
        lambda x: hash((x, 1)),
        lambda x: round(x, 10),
        lambda x: int(1e6 * x),
        lambda x: np.round(np.array([x]), 8).tobytes(),
    ],
)
def test_a_cache_whose_key_is_made_from_the_argument(key):
    cache = {}

    def f(x):
        if key(x) not in cache:
            cache[key(x)] = x * x
        return cache[key(x)]

    assert tinyad.grad(f)(1.5) == 3.0
    assert_refused(f, "an item of a dict")


@pytest.mark.parametrize(
    "equals",
    [lambda a, b: a.x == b.x, lambda a, b: type(b) is type(a) and a.x == b.x],
    ids=["raises for another class", "denies another class"],
)
def test_a_cache_whose_key_has_an_equality_of_its_own(equals):
    class Key:
        __eq__ = equals

        def __init__(self, x):
            self.x = x

        def __hash__(self):
            return 1

    cache = {Key(0.5): 0.25}

    def f(x):
        if (key := Key(x)) not in cache:
            cache[key] = x * x
        return cache[key] + cache[Key(x)]

    assert tinyad.grad(f)(1.5) == 6.0
    assert_refused(f, "an item of a dict")


def test_a_cache_whose_key_has_few_decimals():
    cache = {}

    def f(x):
        if round(x, 2) not in cache:
            cache[round(x, 2)] = x * x
        return cache[round(x, 2)]

    assert tinyad.grad(f)(1.5) == 3.0
    assert_refused(f, "an item of a dict")


def test_a_table_by_a_rounded_key_is_constant():
    assert tinyad.grad(lambda x: x * {1.5: 4.0}[round(x, 1)])(1.51) == 4.0


def test_a_module_that_derives_constants_as_it_loads(tmp_path, monkeypatch):
    (tmp_path / "settings_.py").write_text("k = 1.0")
    (tmp_path / "derived_.py").write_text(
        "import settings_\nw = settings_.k ** 2\n"
        "def __getattr__(name):\n    return settings_.k ** 3 if name == 'lazy' else object.__getattribute__(0, name)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    settings = importlib.import_module("settings_")
    try:
        assert_refused(lambda x: setattr(settings, "k", x) or __import__("derived_").w, "module derived_")
        derived = sys.modules["derived_"]
        assert_refused(lambda x: setattr(settings, "k", x) or importlib.reload(derived).w, "module derived_")
        assert tinyad.grad(lambda x: setattr(settings, "k", x) or derived.lazy)(2.0) == 12
        assert tinyad.grad(lambda x: setattr(settings, "k", x) or runpy.run_path(derived.__file__)["w"])(2.0) == 4
    finally:
        del sys.modules["settings_"], sys.modules["derived_"]


def test_text_that_comes_back(tmp_path):
    def by_csv(x):
        csv.writer(text := io.StringIO()).writerow([x])
        return float(text.getvalue())

    def by_copy(x):
        np.savetxt(tmp_path / "a", [x])
        return np.loadtxt(shutil.copy(tmp_path / "a", tmp_path / "b"))

    def by_pipe(x):
        return float(subprocess.check_output([sys.executable, "-SIc", f"print({x})"]))

    for function in (by_csv, by_copy, by_pipe, lambda x: ast.literal_eval(repr(x))):
        assert_refused(function, "no derivative")
    assert_refused(lambda x: eval(compile(f"{x} ** 2", "", "eval")), "no derivative")


def test_a_file_that_native_code_writes_or_reads(tmp_path):
    path, old = tmp_path / "state", tmp_path / "old"
    np.array([2.0]).tofile(old)
    os.utime(old, (0, 0))
    write = ctypes.CFUNCTYPE(None, ctypes.c_double)(lambda x: path.write_bytes(struct.pack("d", x)) and None)

    def by_native_reader(x):
        np.array([x]).tofile(path)
        with io.open_code(str(path)) as file:
            return np.frombuffer(file.read())[0]

    assert_refused(lambda x: write(x) or np.fromfile(path)[0], "no derivative")
    assert_refused(by_native_reader, "no derivative")
    assert tinyad.grad(lambda x: write(x) or x * np.fromfile(old)[0])(1.5) == 2.0


@pytest.mark.parametrize("read", [np.fromfile, lambda path: np.memmap(path, float, "r")])
def test_a_memory_map(tmp_path, read):
    def through(x, reads_back):
        np.memmap(tmp_path / "map", float, "w+", shape=1)[:] = x
        return read(tmp_path / "map")[0] if reads_back else x

    assert_refused(lambda x: through(x, True), "numpy.memmap")
    assert tinyad.grad(through)(1.5, False) == 1


def test_a_native_library_that_kept_an_address_from_before_the_call():
    given, out = np.zeros(1), np.ones(1)
    copy = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(
        ctypes.cast(ctypes.memmove, ctypes.c_void_p).value
    )
    compute = functools.partial(copy, out.ctypes.data, given.ctypes.data, 8)

    def f(x, through):
        given[0] = x
        compute()
        return x * through[0]

    with pytest.raises(tinyad.UnsupportedError, match="kept the address"):
        tinyad.grad(f)(1.5, out)
    assert tinyad.grad(f)(1.5, given) == 3


def test_a_native_library_that_keeps_its_argument():
    library = ctypes.CDLL(ctypes.util.find_library("m"))
    library.cbrt.argtypes, library.cbrt.restype = [ctypes.c_double], ctypes.c_double
    library.sin.argtypes, library.sin.restype = [ctypes.c_double], None  # to all appearances, a setter
    assert_refused(lambda x: library.sin(x) or x * library.cbrt(8.0), "no derivative")
    assert tinyad.grad(lambda x: [library.cbrt(x), x * library.cbrt(8.0)][1])(1.5) == 2.0


@pytest.mark.parametrize("point", [0.0, 1.5])
def test_an_array_that_native_code_fills(point):
    copy = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(
        ctypes.cast(ctypes.memmove, ctypes.c_void_p).value
    )

    def by_address(x):
        given, out = np.array([x]), np.zeros(1)
        copy(out.ctypes.data, given.ctypes.data, 8)
        return out[0]

    def by_blas(x):
        blas.daxpy(np.array([x]), out := np.ones(1))
        return out[0]

    for function in (by_address, by_blas):
        with pytest.raises(tinyad.UnsupportedError, match="no derivative"):
            tinyad.grad(function)(point)


def test_a_large_constant_that_a_method_overwrites():
    def f(x):
        weights = np.ones(70_000)
        total = np.sum(np.full(70_000, x) * weights)
        weights[1:2].clip(5, 6, weights[1:2])
        return total

    assert tinyad.grad(f)(1.0) == 70_000


@pytest.mark.parametrize(
    "function", [lambda x: float(Fraction(x) ** 2), lambda x: np.timedelta64(10**9, "ns") * x / np.timedelta64(1, "s")]
)
def test_numbers_that_are_held_as_integers(function):
    assert_refused(function, "no derivative")


class Disc:
    def __init__(self, radius):
        self.radius = radius

    @property
    @functools.cache  # noqa: B019
    def area(self):
        return self.radius**2

    volume = property(functools.partial(lambda power, self: self.radius**power, 3))
    __neg__ = functools.partialmethod(lambda self, sign: sign * self.radius, -1)
    __call__ = functools.cache(lambda self, t: t * self.radius)


class Vector(np.ndarray):
    first = property(operator.itemgetter(0))


def by_update(x):
    (table := {}).update(np.c_[[1, 2, 3], x])
    return table[1] * collections.defaultdict(float, np.c_[[1, 2, 3], x])[2]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: Disc(x[0]).area + Disc(x[1]).volume + -Disc(x[2]),
        lambda x: Disc(x[0])(x[1]) + x.view(Vector).first ** 2,
        lambda x: weakref.proxy(disc := Disc(x[0])).volume * disc.radius,
        lambda x: weakref.proxy(y := x * x)[0] * y[1],
        by_update,
        lambda x: sum(collections.Counter(x)) ** 2,
        lambda x: sum(dict.fromkeys(x)) * sum(set().union(x)) + collections.deque(iterable=x)[2],
        lambda x: np.rec.fromarrays([x, x * x], names="a,b")[1].b,
        lambda x: statistics.mean(x) * statistics.stdev(x) + statistics.pvariance(x) + statistics.harmonic_mean(x),
        lambda x: statistics.NormalDist(x[0], x[1]).inv_cdf(x[0] / x.sum()),
    ],
)
def test_ways_round_the_hooks(function):
    expected = [(function(X + step) - function(X - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(tinyad.grad(function)(X), expected, rtol=1e-7, atol=1e-9)
