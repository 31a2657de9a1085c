"""Effects, errors, nesting and the hand-over to compiled code."""

import dataclasses
import io
import json
import math
import multiprocessing
import os
import threading
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import scipy.spatial

import tinyad
from tinyad import options
from tinyad.frontend.source import is_rewritten, original_code
from tinyad.recorder import accounts
from tinyad.recorder.islands import sites
from tinyad.runtime.interpreter import interpret

X = np.array([0.7, 1.3, 2.1])


def refuse_compiling():
    return os.getpid()


def smooth(x):
    matrix = np.outer(x, x) + np.eye(3)
    return math.exp(x[0] * x[1]) + np.sum(np.sin(x) * x[::-1]) + np.linalg.solve(matrix, x)[0] + np.max(x) ** 3


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: tinyad.hessian(f)(X),
        lambda f: tinyad.hvp(f, X, X[::-1]),
        lambda f: tinyad.jacobian(lambda x: x * f(x))(X),
        lambda f: tinyad.vjp(f, X)[1](2.0),
        lambda f: tinyad.grad(lambda x: tinyad.vjp(f, x)[1](x[0])[0] @ x)(X),
        lambda f: tinyad.grad(lambda a: a * tinyad.grad(lambda b: f(a * b * X))(a))(0.8),
    ],
)
def test_transforms_agree_with_compiled_code(transform):
    with options.using(backend=interpret, record=False):
        expected = transform(smooth)
    with options.using(backend=interpret, record=True):
        np.testing.assert_allclose(transform(smooth), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: np.where(x > 0, np.sqrt(x), 0), 0),
        (lambda x: x * math.sqrt(x), 0),
        (lambda x: np.linalg.norm(np.array([x, 2 * x])) ** 2, 0),
        (lambda x: 1 / (1 + np.exp(1000 - x)), 0),
        (lambda x: math.cos(math.sqrt(x)), np.nan),
        (lambda x: np.cbrt(x**3), np.nan),
        (lambda x: np.sqrt(np.full(2, x)) @ np.sqrt(np.full(2, x)), np.nan),
    ],
)
def test_singular_points(recorded, function, slope):
    with np.errstate(all="ignore"):
        for found in (tinyad.grad(function)(0.0), tinyad.jvp(function, (0.0,), (1.0,))[1]):
            assert found == 0 if slope == 0 else not np.isfinite(found)


def second_derivatives_at_zero(function):
    return [tinyad.hessian(function)(0.0), tinyad.grad(tinyad.grad(function))(0.0), tinyad.hvp(function, 0.0, 1.0)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.abs(x) ** 2.0,
        lambda x: np.clip(x, 0, 1) ** 2 + np.clip(x, -1, 0) ** 2,
        lambda x: np.sum(np.abs(x * np.ones(1)) ** 2),
        lambda x: np.sum(np.maximum(np.array([0.0, 0.0], np.float32), x) ** 2),
        lambda x: np.maximum(x, x) ** 2,
        lambda x: abs(abs(x)) ** 2,
        lambda x: 8 * (np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))),
    ],
)
def test_a_second_derivative_at_a_tie_is_the_mean_of_its_sides(recorded, function):
    assert second_derivatives_at_zero(function) == [2, 2, 2]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: -2 * np.cos(abs(x + 0j)),
        lambda x: -2 * np.cos(np.hypot(0.0, x)),
    ],
)
def test_a_second_derivative_at_another_kink_is_true_or_nan(recorded, function):
    assert all(np.isnan(found) or found == 2 for found in second_derivatives_at_zero(function))


def test_a_tie_of_a_reduction_has_one_second_derivative_either_way():
    def f(x):
        return np.max(np.array([x, 3 * x])) ** 2

    with options.using(record=True):
        assert second_derivatives_at_zero(f) == [8, 8, 8]
    assert second_derivatives_at_zero(tinyad.jit(f)) == [8, 8, 8]


def test_a_tie_leaves_the_inner_derivative_its_convention(recorded):
    slope = tinyad.grad(lambda x: np.maximum(np.maximum(x, 0), 0) + abs(x) ** 2 * x)
    assert tinyad.value_and_grad(slope)(0.0) == (0.25, 0.0)
    assert tinyad.grad(tinyad.grad(slope))(0.0) == 6


@dataclasses.dataclass
class Line:
    slope: float
    points: int


def test_a_gradient_has_its_arguments_structure(recorded):
    assert tinyad.grad(lambda line: line.slope**line.points)(Line(2.0, 3)) == Line(12.0, None)


def test_arguments_and_captured_arrays_are_put_back_but_other_effects_stay():
    scratch, calls, given, stream = np.zeros(3), [], {"buffer": np.ones(3), "steps": []}, iter(range(5))

    def f(x, given, stream):
        calls.append(next(stream))
        scratch[:] = x
        given["buffer"] *= scratch
        given["steps"].append(x)
        x += 1
        return given["buffer"] @ x

    x = X.copy()
    np.testing.assert_allclose(tinyad.grad(f)(x, given, stream), 2 * X + 1)
    np.testing.assert_equal((x, scratch, given), (X, np.zeros(3), {"buffer": np.ones(3), "steps": []}))
    assert (calls, next(stream)) == ([0], 1)


def test_a_pullback_does_not_see_later_writes(recorded):
    kept = []
    _, pullback = tinyad.vjp(lambda x: kept.append(np.exp(x)) or kept[0] ** 2, X)
    kept[0][:] = 0
    np.testing.assert_allclose(pullback(np.ones(3))[0], 2 * np.exp(2 * X))


def test_functions_get_their_own_code_back_and_errors_show_the_users_frames(recorded):
    def inner(x):
        return x[5]

    code = inner.__code__
    with pytest.raises(IndexError) as caught:
        tinyad.grad(lambda x: inner(x))(X)
    assert inner.__code__ is code
    assert [frame.name for frame in traceback.extract_tb(caught.tb)][-2:] == ["<lambda>", "inner"]


def test_an_int_past_64_bits_is_recorded_but_jit_still_raises():
    def f(x, n):
        product = 1
        for k in range(1, n):
            product *= k
        return x * product

    with options.using(backend=interpret):
        assert tinyad.grad(f)(1.0, 30) == float(math.factorial(29))
        with pytest.raises(OverflowError):
            tinyad.grad(tinyad.jit(f))(1.0, 30)


def test_check_grad_takes_a_function_that_does_not_compile():
    def f(x, seen):
        seen.append(x)
        return np.sum(x**2) * json.loads("2") * len(seen)

    assert tinyad.check_grad(f, X, []).oracle == "finite differences"


def test_python_floats_that_numpy_converts_for_itself(recorded):
    assert tinyad.grad(lambda x: np.linspace(0.1, x, 3).sum() + np.cumsum(x)[0] + np.cumsum([x, x])[1])(2.0) == 4.5


def test_jit_demands_compiled_code():
    with pytest.raises(tinyad.UnsupportedError, match="getpid"):
        tinyad.grad(tinyad.jit(lambda x: x * refuse_compiling()))(1.0)


def test_jit_inside_a_recording_sees_what_it_captures_and_keeps_custom_rules():
    doubled = tinyad.custom_derivative(lambda x: x)
    doubled.defjvp(lambda primals, tangents: (primals[0], 2 * tangents[0]))

    def f(x):
        scale = x[0] * bool(refuse_compiling())
        return tinyad.jit(lambda y: scale * doubled(y))(x[1])

    with options.using(backend=interpret):
        np.testing.assert_allclose(tinyad.grad(f)(X), [X[1], 2 * X[0], 0])


def test_only_what_the_result_depends_on_is_refused():
    def nearest(x, uses_distance):
        distance, index = scipy.spatial.KDTree(x[:, None]).query([1.0])
        return distance if uses_distance else x[index] ** 2

    np.testing.assert_allclose(tinyad.grad(nearest)(X + 0.1, False), [1.6, 0, 0])
    with pytest.raises(tinyad.UnsupportedError, match=r"(?s)scipy.spatial.*test_contract.py.*custom_derivative"):
        tinyad.grad(lambda x: scipy.spatial.Voronoi(np.array([[0, 0], [x, 0], [0, 1]])).vertices[0, 0])(1.0)


def test_forward_mode_leaves_out_a_call_that_the_result_does_not_depend_on(recorded):
    @tinyad.custom_derivative
    def check(x):
        return x

    @check.defjvp
    def _(primals, tangents):
        raise tinyad.UnsupportedError("no derivative here")

    assert tinyad.jvp(lambda x: x * x if check(x) > 0 else x, (3.0,), (1.0,)) == (9, 6)
    with pytest.raises(tinyad.UnsupportedError, match="no derivative here"):
        tinyad.jvp(lambda x: x * check(x), (3.0,), (1.0,))


def test_what_following_needs_is_not_itself_followed(recorded):
    """The guards of compiled code call it, and may be followed."""

    def f(x):
        assert original_code(f).co_name == "f"
        assert not is_rewritten(original_code.__code__)
        return (lambda y: y * y)(x)

    assert tinyad.grad(f)(3.0) == 6


class Labelled:
    def __init__(self, number, label):
        self.number, self.label = number, label

    def __repr__(self):
        return self.label or f"{self.number}"


@pytest.mark.parametrize("spell", [str, repr, format])
def test_an_objects_text_is_active_only_if_it_shows_an_active_number(recorded, spell):
    assert tinyad.grad(lambda x: x * float(spell(Labelled(x, "2.5"))))(3.0) == 2.5
    with pytest.raises(tinyad.UnsupportedError):
        tinyad.grad(lambda x: x * float(spell(Labelled(x, None)) + "0"))(3.0)


def test_a_rule_may_keep_any_object_or_be_linear():
    matrix = np.array([[2.0, 1, 0], [0, 3, 1], [0, 0, 4]])
    product = tinyad.custom_derivative(lambda x, holder: holder.getvalue() and matrix @ x)
    product.deflinear(lambda g, holder: matrix.T @ g)
    hessian = tinyad.hessian(lambda x: np.sum(product(x, io.StringIO("a")) ** 2))(X)
    np.testing.assert_allclose(hessian, 2 * matrix.T @ matrix)


def test_a_transpose_may_have_defaults_of_its_own(recorded):
    double = tinyad.custom_derivative(lambda x: 2 * x)
    double.deflinear(lambda g, factor=2: factor * g)
    assert tinyad.grad(tinyad.grad(tinyad.grad(lambda x: double(x) ** 3)))(1.5) == pytest.approx(48)


class LastSquare:
    x = None

    def __call__(self, x):
        if x != self.x:
            self.x, self.square = x, x * x
        return self.square


def through_a_file(x, path):
    path.write_text(json.dumps({"square": x * x}))
    return json.loads(path.read_text())["square"]


def through_a_process(x):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(math.pow, x, 2).result()


@pytest.mark.parametrize("door", ["memo", "file", "process", "ratio", "text"])
def test_a_derivative_that_leaves_is_missed(door, tmp_path):
    square = {
        "memo": LastSquare(),
        "file": lambda x: through_a_file(x, tmp_path / "state"),
        "process": through_a_process,
        "ratio": lambda x: (lambda top, bottom: top / bottom)(*(x * x).as_integer_ratio()),
        "text": lambda x: float(f"{x * x:.9f}"),
    }[door]
    if door == "memo":
        square(1.5)
    with pytest.raises(tinyad.UnsupportedError, match=r"test_contract\.py"):
        tinyad.grad(lambda x: x + square(x))(1.5)


def test_threads_may_record_at_once(recorded):
    meeting, found = threading.Barrier(3), {}

    def f(x):
        square = x * x
        meeting.wait(10)
        return np.sum(square * x)

    def work(k):
        found[k] = tinyad.grad(f)(k * X)

    threads = [threading.Thread(target=work, args=(k,)) for k in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_allclose([found[k] for k in (1, 2, 3)], [3 * (k * X) ** 2 for k in (1, 2, 3)])


def waves(speed, steps):
    before, now, energy = np.zeros(3), speed.copy(), 0.0
    for t in steps:
        before[:] = 2 * now - before - 0.01 * speed * np.sin(now) + 1e-4 * t
        before, now = now, before
        energy += now @ now
    left = 100
    while left:
        energy, left = math.sqrt(energy + now[0] ** 2), left - 1
    return energy * bool(refuse_compiling()) + before[1]


@pytest.mark.parametrize("steps", [lambda: range(150), lambda: (t for t in range(150))])
def test_hot_loops_are_compiled(monkeypatch, steps, unforced):
    with options.using(record=True):
        expected = tinyad.grad(waves)(X, steps())
    for name, value in {"HOT": 1e-3, "_WORTH_A_CALL": 0, "_plans": {}}.items():
        monkeypatch.setattr(sites, name, value)
    with options.using(backend=interpret):
        np.testing.assert_allclose(tinyad.grad(waves)(X, steps()), expected, rtol=1e-9)
        assert "compiled  the loop at" in repr(tinyad.explain(waves, X, steps()))


def test_a_hot_loop_is_not_compiled_again_for_each_stretch_of_its_range(monkeypatch, unforced):
    def total(x, first):
        for t in range(first + json.loads("0"), first + 500):
            x = x + 1e-4 * np.sin(x + t)
        return x.sum() * bool(refuse_compiling())

    for name, value in {"HOT": 1e-3, "_WORTH_A_CALL": 0, "_plans": {}}.items():
        monkeypatch.setattr(sites, name, value)
    with options.using(backend=interpret):
        for first in (0, 100, 200, 300):
            assert tinyad.value_and_grad(total)(X, first)[0] == pytest.approx(total(X, first), rel=1e-12)
    (site,) = (site for plan in sites._plans.values() for site in plan._loops.values())
    assert 1 <= site._variants <= 2


def test_what_follows_the_refused_line_is_compiled_at_once(unforced):
    def f(x, steps):
        scale = 1 + json.loads("0.5")
        for _ in range(steps):
            x = x + 1e-4 * np.sin(scale * x)
        return x.sum()

    report = repr(tinyad.explain(f, X, 1500))
    assert "json.loads" in report and "compiled  f, from" in report
    with options.using(record=True):
        expected = tinyad.grad(f)(X, 1500)
    np.testing.assert_allclose(tinyad.grad(f)(X, 1500), expected)


def test_a_slow_recording_warns_once(monkeypatch, unforced):
    monkeypatch.setattr(accounts, "SLOW", 0.0)
    gradient = tinyad.grad(lambda x: x * refuse_compiling())
    with warnings.catch_warnings(record=True, action="always") as caught:
        gradient(1.0), gradient(2.0)
    assert [warning.filename for warning in caught] == [__file__]
    assert "os.getpid()" in str(caught[0].message)
