"""A hand-written search has the derivative of what it finds, and other loops keep that of the code as it ran."""

import math
from decimal import Decimal

import numpy as np
import pytest

import tinyad
from tests.cases.searches import SEARCHES, against_a_target, golden_section, sought
from tests.sampling import sampled
from tinyad import options

POINTS = [np.array([3.1, 1.7]), np.array([8.0, 1.0])]  # some probes hit the second one's root, 2, exactly
BY_NAME = {search.__name__: search for search in SEARCHES}
MINIMA = {"golden_section": 1e-5, "golden_section_with_kept_values": 1e-4, "ternary": 1e-5}  # with their accuracies


@pytest.fixture(params=[False, True], ids=["compiled", "recorded"])
def either_way(request):
    with options.using(record=request.param):
        yield


def gradient_of_sought(p):
    return sought(p) / 3 * np.array([1 / p[0], -1 / p[1]])


def hessian_of_sought(p):
    return sought(p) / 9 * np.array([[-2, -1], [-1, 4]]) / np.outer(p, p)


@pytest.mark.parametrize("name", BY_NAME)
def test_gradient(name, either_way):
    search = BY_NAME[name]
    for p in POINTS:
        value, gradient = tinyad.value_and_grad(search)(p)
        assert value == pytest.approx(search(p), rel=1e-7 if name in MINIMA else 1e-13)
        np.testing.assert_allclose(gradient, gradient_of_sought(p), rtol=MINIMA.get(name, 1e-10))


@pytest.mark.parametrize("name", sampled(BY_NAME, "against_a_target", "with_early_return", "golden_section"))
def test_hessian(name, either_way):
    hessian = tinyad.hessian(BY_NAME[name])(POINTS[0])
    expected = np.full((2, 2), np.nan) if name.endswith("kept_values") else hessian_of_sought(POINTS[0])
    np.testing.assert_allclose(hessian, expected, rtol=1e-4 if name in MINIMA else 1e-9)


def test_a_kept_value_does_not_magnify_rounding(only_compiled):
    gradient = tinyad.grad(BY_NAME["golden_section_with_kept_values"])
    for p in np.random.default_rng(0).uniform(0.5, 9, (2000, 2)):
        np.testing.assert_allclose(gradient(p), gradient_of_sought(p), rtol=1e-3)


def clamped(a, high=1.0, tolerance=1e-13):
    low = 0.0
    while high - low > tolerance:
        middle = (low + high) / 2
        low, high = (middle, high) if middle**2 < a else (low, middle)
    return low


def test_a_root_outside_the_bracket_gives_the_motion_of_its_end(either_way):
    assert tinyad.grad(clamped, argnums=(0, 1))(4.0, 1.5) == pytest.approx((0, 1))
    assert tinyad.grad(clamped, argnums=(0, 1))(2.0, 1.5) == pytest.approx((0.5 / math.sqrt(2), 0))


def test_a_coarse_search_has_the_derivative_of_its_step(either_way):
    assert tinyad.grad(clamped, argnums=(0, 1))(2.0, 3.0, 1e-3) == pytest.approx((0, clamped(2.0, 3.0, 1e-3) / 3))
    assert tinyad.grad(clamped)(2.0, 3.0, 1e-6) == pytest.approx(0.5 / math.sqrt(2), rel=1e-6)


def test_a_second_derivative_is_never_half_corrected(either_way):
    curvatures = [tinyad.grad(tinyad.grad(clamped))(2.0, 3.0, 2.0**-k) for k in range(12, 22)]
    assert curvatures[0] == 0
    assert curvatures[-1] == pytest.approx(-0.25 / 2**1.5, rel=1e-4)
    assert all(x == 0 or math.isnan(x) or x == pytest.approx(curvatures[-1], rel=1e-4) for x in curvatures)


def test_a_search_that_hits_its_root_at_once_has_no_slope_to_go_by(either_way):
    def cube_root(a):
        low, high = 0.0, 4.0
        while True:
            middle = (low + high) / 2
            if middle**3 == a:
                return middle
            low, high = (middle, high) if middle**3 < a else (low, middle)

    assert math.isnan(tinyad.grad(cube_root)(8.0))


def test_a_search_that_closes_in_on_a_jump_has_none_either(either_way):
    def edge(a):
        low, high = 0.0, 4.1
        for _ in range(50):
            middle = (low + high) / 2
            low, high = (middle, high) if middle * a + np.floor(middle * a) < 5.5 else (low, middle)
        return low

    assert math.isnan(tinyad.grad(edge)(1.3))


def bouncing(p):
    height, speed = p[0], 0.0
    for _ in range(300):
        trial = height + 0.01 * speed
        if trial < 0:
            speed = -p[1] * speed / 2
        else:
            height, speed = trial, speed - 0.0981
    return height


def with_backtracking(p):
    x, step = p[0], 1.0
    for _ in range(6):
        step *= 0.5
        trial = x - step
        if (trial - p[1]) ** 2 < (x - p[1]) ** 2:
            x = trial
    return x * p[1]


def arithmetic_geometric_mean(p):
    a, b = p[0], p[1]
    while abs(a - b) > 1e-15:
        mean = (a + b) / 2
        a, b = mean, math.sqrt(a * b)
    return a


def smoothed_peak(p):
    level = p[1]
    for k in range(20):
        trial = (level + p[0] * math.sin(k)) / 2
        if trial > 0.3:
            level = trial
    return level


def spring_that_is_stiffer_on_one_side(p):
    x, v = p[0], -p[1]
    for _ in range(200):
        x += 0.1 * v
        v -= 0.1 * x + 0.15 * v if x > 0 else 0.3 * x + 0.15 * v
    return x * 1e6


def coasting_into_another_medium(p):
    x, speed = 0.0, p[1]
    for _ in range(30):
        speed *= 0.8
        x += speed if x < p[0] else 0.5 * speed
    return x


def alternating_series(p):
    total, term = 0.0, p[0]
    for _ in range(30):
        term *= -0.6
        total += term if total < 0 else p[1] * term
    return total


LOOKALIKES = [bouncing, with_backtracking, arithmetic_geometric_mean, smoothed_peak]
LOOKALIKES += [spring_that_is_stiffer_on_one_side, coasting_into_another_medium, alternating_series]


@pytest.mark.parametrize("function", LOOKALIKES)
def test_a_loop_that_only_looks_like_a_search(function, either_way):
    p = POINTS[0]
    expected = [(function(p + h) - function(p - h)) / 2e-7 for h in 1e-7 * np.eye(2)]
    np.testing.assert_allclose(tinyad.grad(function)(p), expected, rtol=1e-6, atol=1e-8)


def test_the_function_is_called_no_more_often(any_python):
    calls = []

    def root(a):
        low, high = 0.0, 3.0
        for _ in range(40):
            middle = (low + high) / 2
            low, high = (middle, high) if (calls.append(middle) or middle**2) < a else (low, middle)
        return low

    root(2.0)
    plain = calls.copy()
    assert tinyad.grad(root)(2.0) == pytest.approx(0.5 / math.sqrt(2))
    assert calls == plain + plain


def test_searches_among_other_numbers_are_left_alone(any_python):
    def halving(low, high, target, half):
        for _ in range(30):
            middle = (low + high) / half
            low, high = (middle, high) if middle * middle < target else (low, middle)
        return low

    def scaled(x):
        found = halving(Decimal(0), Decimal(2), Decimal(2), 2), halving(np.float32(0), np.float32(2), 2, 2)
        assert [type(root) for root in found] == [Decimal, np.float32]
        return x * float(found[0])

    assert tinyad.grad(scaled)(1.0) == scaled(1.0)


def test_in_single_precision(either_way):
    value, slope = tinyad.value_and_grad(clamped)(np.float32(2), np.float32(3), 1e-6)
    assert value == clamped(np.float32(2), np.float32(3), 1e-6)
    assert slope == pytest.approx(0.5 / math.sqrt(2), rel=1e-2)


def test_ends_that_begin_as_integers(only_compiled):
    def root(a):
        low, high = 0, 4
        for _ in range(100):
            middle = (low + high) / 2
            if abs(residual := middle * middle - a) < 1e-10:
                break
            low, high = (middle, high) if residual < 0 else (low, middle)
        return middle

    assert tinyad.grad(root)(3.1) == pytest.approx(0.5 / math.sqrt(3.1))


def test_a_probe_that_is_named_in_a_test(either_way):
    def root(a):
        low, high = 0.0, 4.0
        while low < (middle := (low + high) / 2) < high:
            low, high = (middle, high) if middle * middle < a else (low, middle)
        return low

    assert tinyad.grad(root)(3.1) == pytest.approx(0.5 / math.sqrt(3.1))


@pytest.mark.parametrize("cost", [lambda x, a: max(a - x, 1.7 * x), lambda x, a: (x - a) ** 4], ids=["kink", "flat"])
def test_slopes_that_agree_by_chance_give_no_derivative(cost, either_way):
    def minimum(a):
        low, high = 0.0, 7.0
        for _ in range(100):
            left, right = low + (high - low) / 3, high - (high - low) / 3
            low, high = (low, right) if cost(left, a) < cost(right, a) else (left, high)
        return low

    assert math.isnan(tinyad.grad(minimum)(3.1))


ROUNDINGS = {
    "float": lambda p, digits: round(float(p[0]), digits),
    "scalar": lambda p, digits: round(p[0], ndigits=digits),
    "single": lambda p, digits: np.round(np.float32(p[0]), digits),
    "array": lambda p, digits: p.round(digits)[0],
    "complex": lambda p, digits: np.around(p * (1 + 1j), digits)[0].imag,
    "out": lambda p, digits: np.round(p, digits, out=np.empty(2))[0],
}


@pytest.mark.parametrize("name", ROUNDINGS)
@pytest.mark.parametrize(("digits", "slope"), [(5, 0), (6, 1)])
def test_only_fine_rounding_keeps_the_derivative(name, digits, slope, either_way):
    p, rounding = np.array([math.pi, 1.0]), ROUNDINGS[name]
    value, gradient = tinyad.value_and_grad(lambda p: rounding(p, digits) + 0 * p[1])(p)
    assert value == rounding(p, digits)
    assert gradient.tolist() == [slope, 0]


def test_under_other_transforms(only_compiled):
    assert tinyad.jit(against_a_target)(POINTS[0]) == against_a_target(POINTS[0])
    gradients = tinyad.vmap(tinyad.grad(against_a_target))(np.array(POINTS))
    np.testing.assert_allclose(gradients, [gradient_of_sought(p) for p in POINTS], rtol=1e-10)
    assert tinyad.check_grad(against_a_target, POINTS[0]).oracle == "SymPy"


@pytest.mark.filterwarnings("ignore:.*recorded for over a second")
def test_in_a_hot_loop_of_a_recorded_function(any_python):
    def total(p):
        found = []
        for k in range(100):
            found.append(golden_section(p) + against_a_target(p) + float(Decimal(k)))
        return np.mean(found)

    np.testing.assert_allclose(tinyad.grad(total)(POINTS[0]), 2 * gradient_of_sought(POINTS[0]), rtol=1e-5)
