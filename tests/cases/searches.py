"""Hand-written searches in their many spellings. Each finds `sought(p)`, which has a closed form."""

import math

import numpy as np

SEARCHES = []
GOLDEN = (math.sqrt(5) - 1) / 2


def search(function):
    SEARCHES.append(function)
    return function


def sought(p):
    return (p[0] / p[1]) ** (1 / 3)


def excess(x, p):
    return p[1] * x**3 - p[0]


def cost(x, p):
    return p[1] * x**4 / 4 - p[0] * x


@search
def against_a_target(p):
    low, high = 0, 8
    while high - low > 1e-13:
        middle = (low + high) / 2
        if p[1] * middle**3 < p[0]:
            low = middle
        else:
            high = middle
    return (low + high) / 2


@search
def by_conditional_expression(p):
    low, high = 0.0, 8.0
    for _ in range(100):
        middle = low + 0.5 * (high - low)
        low, high = (middle, high) if excess(middle, p) < 0 else (low, middle)
    return high


@search
def by_product_of_signs(p):
    a, b = 0.0, 1 + p[0] / p[1]
    while b - a > 1e-13:
        c = (a + b) / 2
        if excess(a, p) * excess(c, p) <= 0:
            b = c
        else:
            a = c
    return c


@search
def with_early_return(p):
    a, b = 0.1, 7.0
    fa = excess(a, p)
    for _ in range(200):
        c = 0.5 * (a + b)
        fc = excess(c, p)
        if fc == 0 or abs(b - a) < 1e-13:
            return c
        if np.sign(fc) == np.sign(fa):
            a, fa = c, fc
        else:
            b = c
    raise ValueError("no root")


@search
def with_named_product(p):
    lower, upper, root = 0.1, 7.0, math.nan
    f_lower = excess(lower, p)
    while True:
        guess = (lower + upper) / 2
        f_guess = excess(guess, p)
        test = f_lower * f_guess
        if abs(f_guess) < 1e-12:
            root = guess
            break
        elif test < 0:
            upper = guess
        else:
            lower, f_lower = guess, f_guess
    return root


@search
def with_probe_at_the_end(p):
    a, b = 0.1, 7.0
    x = (a + b) / 2
    y = excess(x, p)
    while abs(y) > 1e-12:
        if (y > 0) == (excess(a, p) > 0):
            a = x
        else:
            b = x
        x = (a + b) / 2
        y = excess(x, p)
    return x


@search
def with_continue(p):
    low, high = 0.0, 7.0
    for _ in range(50):
        middle = np.mean([low, high])
        if -1e9 < excess(middle, p) < 0:
            low = middle
            continue
        high = middle
    return high


@search
def by_halving_a_step(p):
    root, step = 0.0, 8.0
    while step > 1e-14:
        step *= 0.5
        trial = root + step
        if excess(trial, p) <= 0:
            root = trial
    return root


@search
def by_signed_steps(p):
    x, step = 4.0, 2.0
    for _ in range(50):
        direction = math.copysign(1.0, -excess(x, p))
        x += step * direction
        step /= 2
    return x


@search
def on_a_log_scale(p):
    small, large = 1e-9, 1e9
    while large / small > 1 + 1e-13:
        mean = math.sqrt(small * large)
        is_below = excess(mean, p) < 0
        small = mean if is_below else small
        large = large if is_below else mean
    return small


@search
def through_what_the_loop_computed(p):
    low, high = 0.0, 9.0
    while high - low > 1e-13:
        multiplier = (low + high) / 2
        design = np.full(3, multiplier) ** 3
        if design.mean() * p[1] - p[0] > 0:
            high = multiplier
        else:
            low = multiplier
    return np.cbrt(design[0])


@search
def within_another(p):
    low, high = 0.1, 7.0
    for _ in range(45):
        outer, a, b = (low + high) / 2, 0.0, 400.0
        for _ in range(58):
            inner = (a + b) / 2
            a, b = (inner, b) if np.cbrt(inner) < outer else (a, inner)
        low, high = (outer, high) if p[1] * a < p[0] else (low, outer)
    return low


class Model:
    def set(self, x, p):
        self.excess = excess(x, p)


@search
def in_attributes(p):
    model = Model()
    model.low, model.high, model.excess = 0.0, 7.0, 0.0
    while model.high - model.low > 1e-13:
        x = (model.low + model.high) / 2
        model.set(x, p)
        if model.excess > 0:
            model.high = x
        else:
            model.low = x
    return model.low


@search
def many_by_where(p):
    low, high, scales = 0.0, 8.0, np.array([0.5, 1.0, 1.3])
    for _ in range(55):
        middle = (low + high) / 2
        is_below = excess(middle * scales, p) < 0
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return np.mean(high * scales)


@search
def many_by_masks(p):
    scales = np.array([0.5, 1.0, 1.3])
    bracket = np.array([[0.0] * 3, [8.0] * 3])
    low, high = bracket
    while np.any(high - low > 1e-13):
        middle = (low + high) / 2
        above = excess(middle * scales, p) >= 0
        high[above] = middle[above]
        np.copyto(low, middle, where=~above)
    return np.mean(bracket * scales)


@search
def golden_section(p):
    a, b = 0.0, 7.0
    while abs(b - a) > 1e-9:
        c, d = b - GOLDEN * (b - a), a + GOLDEN * (b - a)
        if cost(c, p) < cost(d, p):
            b = d
        else:
            a = c
    return (a + b) / 2


@search
def golden_section_with_kept_values(p):
    x0, x3 = 0.0, 7.0
    x1, x2 = x3 - GOLDEN * x3, GOLDEN * x3
    f1, f2 = cost(x1, p), cost(x2, p)
    while x3 - x0 > 1e-9:
        if f2 < f1:
            x0, x1, f1 = x1, x2, f2
            x2 = GOLDEN * x1 + (1 - GOLDEN) * x3
            f2 = cost(x2, p)
        else:
            x3, x2, f2 = x2, x1, f1
            x1 = GOLDEN * x2 + (1 - GOLDEN) * x0
            f1 = cost(x1, p)
    return x1 if f1 < f2 else x2


@search
def ternary(p):
    left, right = 0.0, 7.0
    for _ in range(100):
        third = (right - left) / 3
        first, second = left + third, right - third
        if -cost(first, p) < -cost(second, p):
            left = first
        else:
            right = second
    return left
