"""Fits a damped pendulum to noisy angles, with error bars from the Hessian, and tests them on repeated experiments.

    python examples/error_bars.py

The covariance of a maximum-likelihood estimate is about the inverse Hessian of the negative log-likelihood. The
Jacobian of the model then carries that covariance to a band around the fitted curve.
"""

import argparse
import functools
import math

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize
from tqdm import tqdm

import tinyad

NAMES = ("first angle, in rad", "length, in m", "friction, per s")
TRUE, GUESS = np.array([1.2, 0.8, 0.3]), np.array([1.0, 0.75, 0.2])
GRAVITY, NOISE = 9.81, 0.15
READINGS, INTERVAL, STEPS_PER_READING = 40, 0.15, 30


def swing(parameters, steps):
    angle, length, friction = parameters
    angles, velocity, dt = np.empty(steps), 0.0, INTERVAL / STEPS_PER_READING
    for step in range(steps):
        angles[step] = angle
        velocity -= dt * (GRAVITY / length * math.sin(angle) + friction * velocity)
        angle += dt * velocity
    return angles


def readings(parameters):
    return swing(parameters, READINGS * STEPS_PER_READING)[::STEPS_PER_READING]


def negative_log_likelihood(parameters, measured):
    return 0.5 * np.sum(((readings(parameters) - measured) / NOISE) ** 2)


def fit(measured):
    """The estimate and its covariance."""
    objective, hessian = tinyad.value_and_grad(negative_log_likelihood), tinyad.hessian(negative_log_likelihood)
    options = {"initial_trust_radius": 0.05}
    best = minimize(objective, GUESS, args=(measured,), method="trust-exact", jac=True, hess=hessian, options=options).x
    return best, np.linalg.inv(hessian(best, measured))


def plot(measured, estimate, covariance, repeats, file):
    steps = 2 * READINGS * STEPS_PER_READING
    times = np.arange(steps) * INTERVAL / STEPS_PER_READING
    curve, slopes = swing(estimate, steps), tinyad.jacobian(swing)(estimate, steps)
    band = 2 * np.sqrt(np.sum(slopes @ covariance * slopes, axis=1))

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), width_ratios=(2, 1), layout="constrained")
    left.errorbar(INTERVAL * np.arange(READINGS), measured, NOISE, fmt="k.", linewidth=0.7, label="measured")
    left.plot(times, curve, linewidth=1, label="fit and forecast")
    left.fill_between(times, curve - band, curve + band, alpha=0.3, label="2 standard errors")
    left.set(xlabel="time, in s", ylabel="angle, in rad")
    left.legend(frameon=False)

    turn = np.linspace(0, 2 * np.pi, 100)
    ellipse = estimate[1:, None] + 2 * np.linalg.cholesky(covariance[1:, 1:]) @ [np.cos(turn), np.sin(turn)]
    right.plot(*repeats[:, 1:].T, ".", color="0.6", markersize=3, label="repeated experiments")
    right.plot(*ellipse, label="2 standard errors of the first")
    right.plot(*TRUE[1:], "k*", label="true")
    right.set(xlabel=NAMES[1], ylabel=NAMES[2])
    right.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize="small")
    figure.savefig(file)
    plt.close(figure)


def main(experiments=1000, output="error_bars.png"):
    experiment = functools.partial(np.random.default_rng(0).normal, readings(TRUE), NOISE)
    measured = experiment()
    estimate, covariance = fit(measured)
    repeats = np.array([fit(experiment())[0] for _ in tqdm(range(experiments), desc="repeating")])
    errors, scatter = np.sqrt(np.diag(covariance)), repeats.std(axis=0, ddof=1)

    print(f"{'':20}{'true':>8}{'fitted':>9}{'error bar':>11}{'scatter of repeats':>20}")
    for name, *row in zip(NAMES, TRUE, estimate, errors, scatter, strict=True):
        print("{:20}{:8.3f}{:9.3f}{:11.3f}{:20.3f}".format(name, *row))
    plot(measured, estimate, covariance, repeats, output)
    print(f"The plot is in {output}.")
    return estimate, errors, scatter


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, argument_default=argparse.SUPPRESS
    )
    parser.add_argument("--experiments", type=int)
    parser.add_argument("--output", help="the file for the plot")
    main(**vars(parser.parse_args()))
