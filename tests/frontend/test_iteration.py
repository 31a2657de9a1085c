"""Generators, iterators, itertools and the builtins that consume them."""

import functools
import itertools
import math
import operator

import numpy as np

from tests.frontend.checking import agrees, raises, refused, same_result


def diffusing(u, steps):
    """Yields one array again and again."""
    u = u.copy()
    for _ in range(steps):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2]) ** 2
        yield u


def halving(value):
    while True:
        yield value
        value = value / 2


@agrees
def test_generators_run_in_step_with_their_consumer(x):
    total = 0.0
    for k, u in enumerate(diffusing(x, 3), start=1):
        total += k * u[2]
    for weight, u in zip(x, diffusing(x, 20), strict=False):
        total += weight * u[1]
    return total + sum(map(np.sum, diffusing(x, 2)))


@agrees
def test_leaving_an_endless_generator(x):
    total = 0.0
    for value in halving(x[2]):
        if value < 0.1:
            break
        if value > 2:
            continue
        total += value**2
    else:
        total = -1.0
    return total


@agrees
def test_returning_from_a_loop_over_a_generator(x):
    for value in (v * v for v in halving(x[2])):
        if value < 0.5:
            return value * x[0]
    return 0.0


@agrees
def test_slices_of_endless_iterators(x):
    taken = sum(itertools.islice(halving(x[0]), 1, 4)) * sum(itertools.takewhile(lambda v: v > 0.3, halving(x[2])))
    for k in itertools.count(1):
        if x[2] ** k > 50:
            break
    signed = sum(sign * value**2 for sign, value in zip(itertools.cycle([1, -1]), x, strict=False))
    return taken * k + signed + sum(itertools.repeat(x[1], 3))


@agrees
def test_next(x):
    rest = iter(x)
    total = next(rest) * next(rest)
    for value in rest:
        total += value**2
    return total + next(v for v in x if v > 1) * next((v for v in x if v > 9), x[0])


@raises(StopIteration, "no more items")
def test_next_of_nothing(x):
    return next(v for v in x if v > 9)


@refused("only once")
def test_iterator_used_twice(x):
    pairs = zip(x, x, strict=True)
    return sum(a * b for a, b in pairs) + sum(a for a, _ in pairs)


@agrees
def test_items_are_read_when_their_turn_comes(x):
    y, items, total = x[:3].copy(), [x[0], x[1], x[2]], 0.0
    for weight, value in zip((1, 2, 3), y, strict=True):
        y[2] += weight * value
    for k, item in enumerate(items):
        items[2] = items[2] * item + k
    for item in items:
        items[-1] = total = total + item
    return y[2] + total


@agrees
def test_itertools_over_run_time_lengths(x):
    total = sum(a * b for a, b in itertools.pairwise(x))
    for i, j in itertools.combinations(range(len(x)), 2):
        total += x[i] / (3 + x[j])
    for i, j in itertools.product(range(len(x)), range(2)):
        if i + j > 4:
            break
        total += x[i] * x[j]
    total += sum(itertools.chain(x**2, [x[0]])) + sum(itertools.chain.from_iterable([x, x]))
    return total + max(itertools.accumulate(x, operator.mul)) + sum(itertools.starmap(pow, [(x[0], 2)]))


@agrees
def test_itertools_over_few_items(x):
    orders = sum(a - 2 * b * b for a, b in itertools.permutations(x[:3], 2))
    return orders + sum(a * b for a, b in itertools.zip_longest(x[:2], [1.0], fillvalue=2.0))


@agrees
def test_functools_and_operator(x):
    scale = functools.partial(operator.mul, x[0])
    pairs = [(value, scale(value)) for value in x]
    largest = max(pairs, key=operator.itemgetter(1))[0]
    return functools.reduce(lambda a, b: a * 0.5 + b, x) * largest + operator.attrgetter("size")(x) + math.prod(x)


@agrees
def test_comprehensions(x):
    doubled = [y for value in x if (y := 2 * value) > 0]
    triangle = sum(x[i] * x[j] for i in range(len(x)) for j in range(i) if i != j + 1)
    (a, b), *_, last = zip(*[(value, value**2) for value in x[:2]], strict=True)
    return sum(doubled) * y + triangle + a * b + last[0] + sum(filter(lambda v: v > 0, reversed(x)))


@agrees
def test_any_and_all_stop_early(x):
    found = any(x[i] > 2 for i in range(100))
    return x[0] * found + x[1] * all(value > 0.1 for value in halving(x[2]))


@same_result
def test_builtins_on_numbers(x):
    a, n = float(x[1]), len(x)
    rounded = [round(0.15 + 0 * a, 1), round(a * 2.675 / a, 2), round(a), round(x[0], 1), round(25 * n, -2)]
    return (
        rounded,
        divmod(a, 0.5),
        divmod(-n, 4),
        abs(a),
        pow(n, 2),
        int(a),
        min(n, 3),
        sum([a, n], 1),
        math.gcd(n, 4, 8),
    )


@same_result
def test_isinstance(x):
    values = x, x[0], float(x[0]), len(x), range(len(x)), [v for v in x], x[0] > 0  # noqa: C416
    return [[isinstance(value, cls) for cls in (float, int, list | range, np.ndarray)] for value in values]


@refused("next")
def test_stepping_a_generator_by_hand(x):
    values = halving(x[0])
    return next(values) + next(values)
