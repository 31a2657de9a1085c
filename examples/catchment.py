"""Calibrates a rainfall-runoff model against a river's daily flow, from several starting points.

    python examples/catchment.py

The weather and the flow are synthetic, so the true parameters are known. The model is a plain loop with thresholds.
"""

import argparse
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize
from tqdm import tqdm

import tinyad


class Parameters(NamedTuple):
    capacity: float  # of the soil, in mm
    shape: float  # how sharply recharge grows with wetness
    fast: float  # the share of the upper store that drains in a day
    slow: float  # and of the lower
    seepage: float  # from the upper to the lower, in mm a day


TRUE = Parameters(capacity=180, shape=2.4, fast=0.25, slow=0.02, seepage=1.2)
LOW = np.array(Parameters(capacity=30, shape=1, fast=0.08, slow=0.003, seepage=0.1))
HIGH = np.array(Parameters(capacity=600, shape=6, fast=0.9, slow=0.08, seepage=5))
WARM_UP = 180  # days for the stores to forget how they started


def river_flow(parameters, rain, evaporation):
    soil, upper, lower = 0.5 * parameters.capacity, 0.0, 0.0
    flow = np.empty(len(rain))
    for day in range(len(rain)):
        wetness = soil / parameters.capacity
        recharge = rain[day] * wetness**parameters.shape
        soil += rain[day] - recharge - evaporation[day] * wetness
        if soil > parameters.capacity:
            recharge += soil - parameters.capacity
            soil = parameters.capacity
        upper += recharge
        seepage = min(parameters.seepage, upper)
        upper, lower = upper - seepage, lower + seepage
        flow[day] = parameters.fast * upper + parameters.slow * lower
        upper, lower = upper * (1 - parameters.fast), lower * (1 - parameters.slow)
    return flow


def from_unit_cube(point):
    return Parameters(*(LOW * (HIGH / LOW) ** point))


def misfit(point, rain, evaporation, observed):
    """One minus the Nash-Sutcliffe efficiency of the square roots, which weigh floods and droughts alike."""
    simulated = np.sqrt(river_flow(from_unit_cube(point), rain, evaporation)[WARM_UP:])
    measured = np.sqrt(observed[WARM_UP:])
    return np.mean((simulated - measured) ** 2) / np.var(measured)


def weather(days, rng):
    summer = -np.cos(2 * np.pi * np.arange(days) / 365)
    return rng.exponential(7, days) * (rng.random(days) < 0.4 - 0.1 * summer), 1.8 + 1.5 * summer


def plot(observed, first_guess, calibrated, file):
    figure, axes = plt.subplots(figsize=(9, 3.4), layout="constrained")
    axes.plot(observed[-365:], "k.", markersize=3, label="observed")
    axes.plot(first_guess[-365:], color="0.7", linewidth=1, label="first guess")
    axes.plot(calibrated[-365:], linewidth=1.2, label="calibrated")
    axes.set(xlabel="day of the last year", ylabel="flow, in mm a day", ylim=(0, 1.3 * observed[-365:].max()))
    figure.legend(frameon=False, ncols=3, loc="outside upper center")
    figure.savefig(file)
    plt.close(figure)


def main(years=30, starts=40, output="catchment.png"):
    rng = np.random.default_rng(0)
    forcing = weather(365 * years, rng)
    observed = river_flow(TRUE, *forcing) * rng.lognormal(0, 0.1, 365 * years)

    objective, guesses = tinyad.value_and_grad(misfit), rng.random((starts, len(TRUE)))
    fits = [
        minimize(objective, guess, args=(*forcing, observed), jac=True, bounds=[(0, 1)] * len(TRUE))
        for guess in tqdm(guesses, desc="calibrating")
    ]
    best = min(fits, key=lambda fit: fit.fun)
    found = from_unit_cube(best.x)

    print(f"{'':10}{'true':>10}{'found':>10}")
    for name, true, value in zip(Parameters._fields, TRUE, found, strict=True):
        print(f"{name:10}{true:10.4g}{value:10.4g}")
    agreeing = sum(fit.fun < 1.01 * best.fun for fit in fits)
    print(f"Efficiency {1 - best.fun:.3f}, reached from {agreeing} of {starts} starts. The plot is in {output}.")
    plot(observed, river_flow(from_unit_cube(guesses[0]), *forcing), river_flow(found, *forcing), output)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, argument_default=argparse.SUPPRESS
    )
    parser.add_argument("--years", type=int)
    parser.add_argument("--starts", type=int)
    parser.add_argument("--output", help="the file for the plot")
    main(**vars(parser.parse_args()))
