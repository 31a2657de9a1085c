"""A rule calls a solver's callback more often than SciPy does, and none of those calls may show."""
# ruff: noqa: NPY002

import io
import itertools
import logging
import random
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import integrate, optimize
from scipy.sparse import linalg

import tinyad

SOLVES = {
    "brentq": lambda a, noise: optimize.brentq(lambda x: x - a + noise(), 0, 1),
    "quad": lambda a, noise: integrate.quad(lambda x: a + noise(), 0, 1)[0],
    "solve_ivp": lambda a, noise: integrate.solve_ivp(lambda t, y: [a + noise()], (0, 1), [0.0]).y[0, -1],
    "odeint": lambda a, noise: integrate.odeint(lambda y, t: a + noise(), 0.0, [0, 1])[-1, 0],
}


def numpys_own():
    np.random.seed(0)
    return lambda: np.random.rand()


def pythons_own():
    random.seed(0)
    return lambda: random.random()


STREAMS = [lambda: np.random.default_rng(0).random, lambda: random.Random(0).random, numpys_own, pythons_own]


@pytest.mark.parametrize(("solve", "stream"), list(zip(SOLVES.values(), STREAMS, strict=True)), ids=SOLVES)
def test_a_callback_that_draws(solve, stream):
    def solution_and_next_draw(a):
        draw = stream()
        return solve(a, lambda: 1e-14 * draw()), a * draw()

    value, slope = tinyad.value_and_grad(lambda a: solution_and_next_draw(a)[1])(0.3)
    assert value == solution_and_next_draw(0.3)[1] == 0.3 * slope
    with pytest.raises(tinyad.UnsupportedError, match="draws random numbers"):
        tinyad.grad(lambda a: solution_and_next_draw(a)[0])(0.3)


def test_a_callback_that_seeds_its_draws_poses_one_problem():
    def root(a):
        def residual(x):
            np.random.seed(3)
            return x - a * np.random.rand()

        return optimize.brentq(residual, 0, 1)

    assert tinyad.grad(root)(0.3) == pytest.approx(np.random.RandomState(3).rand())


@pytest.mark.parametrize("solve", SOLVES.values(), ids=SOLVES)
def test_a_callback_prints_as_in_a_plain_call(solve, capsys):
    def solution(a):
        return solve(a, lambda: print("called") or 0.0)

    solution(0.3)
    plain = capsys.readouterr().out
    assert tinyad.grad(solution)(0.3) == pytest.approx(1)
    assert capsys.readouterr().out == plain != ""


def test_a_callback_fills_sets_streams_and_logs_as_in_a_plain_call(tmp_path, caplog):
    def integral_and_counts(a):
        seen, text, logger = set(), io.StringIO(), logging.getLogger(__name__)
        caplog.clear()
        with (tmp_path / "calls").open("w") as file:

            def integrand(t):
                seen.add(len(seen)), text.write("."), file.write("."), logger.warning("called")
                return a * t

            integral = integrate.quad(integrand, 0, 2)[0]
            return integral, [len(seen), text.tell(), file.tell(), len(caplog.records)]

    slope, counts = tinyad.grad(integral_and_counts, has_aux=True)(0.3)
    assert slope == pytest.approx(2)
    assert counts == integral_and_counts(0.3)[1]


TOTAL = 0


class Counted:
    calls, log, tickets, tally = 0, [], itertools.count(), np.zeros(1, int)

    def note(self):
        global TOTAL
        TOTAL += 1
        Counted.calls += 1
        self.tally[0] += 1
        self.log.append(next(self.tickets))
        return 0.0


def by_dense_output(a, noise):
    return integrate.solve_ivp(lambda t, y: [a + noise()], (0, 1), [0.0], dense_output=True).sol(1.0)[0]


def by_operator(a, noise):
    return linalg.cg(linalg.LinearOperator((1, 1), lambda x: x + noise(), dtype=float), np.array([a]))[0][0]


@pytest.mark.parametrize("solve", [*SOLVES.values(), by_dense_output, by_operator])
def test_a_callback_counts_in_classes_modules_and_iterators_as_in_a_plain_call(solve):
    def solution_and_counts(a):
        global TOTAL
        TOTAL, Counted.calls, Counted.log = 0, 0, []
        Counted.tickets, Counted.tally = itertools.count(), np.zeros(1, int)
        steps = itertools.count(5, 2)
        step = steps.__next__
        solution = solve(a, lambda: Counted().note() + 0 * step())
        return solution, [TOTAL, Counted.calls, Counted.log, next(Counted.tickets), Counted.tally[0], next(steps)]

    slope, counts = tinyad.grad(solution_and_counts, has_aux=True)(0.3)
    assert slope == pytest.approx(1)
    assert counts == solution_and_counts(0.3)[1]


def test_what_other_threads_add_during_the_extra_calls_stays():
    class Results:
        done = []  # noqa: RUF012

    def total(a, note):
        def solve(_):
            root = optimize.brentq(lambda x: x - a + (time.sleep(1e-4) or 0 * len(Results.done)), 0, 1)
            Results.done.append(note(root))
            return root

        Results.done = []
        with ThreadPoolExecutor(3) as pool:
            return sum(pool.map(solve, range(6)))

    assert tinyad.grad(total)(0.3, bool) == pytest.approx(6)
    assert len(Results.done) == 6
    with pytest.raises(tinyad.UnsupportedError, match="other threads are using"):
        tinyad.grad(total)(0.3, float)
    assert len(Results.done) == 6


def test_a_callback_that_takes_items_from_a_generator_leaves_the_rest():
    def root_and_next_item(a):
        items = (1e-20 * k for k in range(1000))
        return optimize.brentq(lambda x: x - a + next(items), 0, 1), a * next(items)

    assert tinyad.value_and_grad(lambda a: root_and_next_item(a)[1])(0.3)[0] == root_and_next_item(0.3)[1]
    with pytest.raises(tinyad.UnsupportedError, match="takes items from an iterator"):
        tinyad.grad(lambda a: root_and_next_item(a)[0])(0.3)


settings = types.ModuleType("settings")


def test_a_callback_that_computes_the_name_of_a_modules_variable():
    def look_up(module, name):
        return getattr(module, f"{name}s")["decay"]

    def integral(a):
        settings.rates = {"decay": a}
        return integrate.quad(lambda t: t * look_up(settings, "rate") ** 2, 0, 2)[0]

    assert tinyad.grad(integral)(0.3) == pytest.approx(1.2)
