"""Fits an epidemic model to noisy case counts with SciPy, once with tinyad's gradient and once with finite differences.

Run it with `make demo`. The model is plain Python: nothing in it knows about tinyad.
"""

import argparse
import time

import numpy as np
from scipy.optimize import minimize

import tinyad

POPULATION = 1e6
INCUBATION_DAYS, INFECTIOUS_DAYS = 3.0, 5.0
STEPS_PER_DAY = 8


def daily_cases(reproduction):
    """An SEIR model, whose reproduction number changes once a week."""
    susceptible, exposed, infectious = POPULATION - 400, 200.0, 200.0
    cases = np.zeros(7 * len(reproduction))
    dt = 1 / STEPS_PER_DAY
    for day in range(len(cases)):
        contact_rate = reproduction[day // 7] / INFECTIOUS_DAYS
        for _ in range(STEPS_PER_DAY):
            infections = min(dt * contact_rate * infectious / POPULATION, 1.0) * susceptible
            onsets = dt * exposed / INCUBATION_DAYS
            susceptible -= infections
            exposed += infections - onsets
            infectious += onsets - dt * infectious / INFECTIOUS_DAYS
            cases[day] += onsets
    return cases


def misfit(log_reproduction, reported):
    cases = daily_cases(np.exp(log_reproduction))
    return np.mean((np.log(cases) - np.log(reported)) ** 2)


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def main(weeks=16):
    truth = 1.2 + 0.5 * np.cos(np.arange(weeks) / 2)
    reported = np.random.default_rng(0).poisson(daily_cases(truth))
    start = np.zeros(weeks)

    objective = tinyad.value_and_grad(misfit)
    _, compiling = timed(objective, start, reported)
    exact, exact_time = timed(minimize, objective, start, args=(reported,), jac=True, method="BFGS")
    rough, rough_time = timed(minimize, misfit, start, args=(reported,), method="BFGS")

    print(f"Weekly reproduction numbers, fitted to {len(reported)} days of case counts\n")
    print("week    true  tinyad  finite differences")
    for week, row in enumerate(zip(truth, np.exp(exact.x), np.exp(rough.x), strict=True), 1):
        print(f"{week:4}", *(f"{number:7.3f}" for number in row))
    print(f"\n{'':20}{'misfit':>10}{'model runs':>12}{'seconds':>10}")
    print(f"{'tinyad':20}{exact.fun:10.6f}{exact.nfev:12}{exact_time:10.3f}  after {compiling:.2f} s to compile")
    print(f"{'finite differences':20}{rough.fun:10.6f}{rough.nfev:12}{rough_time:10.3f}")
    return truth, np.exp(exact.x), np.exp(rough.x)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weeks", type=int, default=16)
    main(**vars(parser.parse_args()))
