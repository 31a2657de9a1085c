"""Recovers a hidden map of wave speeds from the waves that cross it: full waveform inversion.

    python examples/inversion.py [--gpu]

Sources and receivers stand in a ring. The data is synthetic, made by the same simulator and without noise.
"""

import argparse
import functools
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from tqdm import tqdm

import tinyad

BACKGROUND = 0.5  # cells per step
LIMITS = (0.35, 0.68)  # the scheme is stable below 0.707
PERIODS = (44, 22)  # of the pulse, in steps. Long waves go first, since they have fewer false minima.
RING = 0.36  # its radius, as a fraction of the side


@dataclass
class Survey:
    pulse: np.ndarray
    damping: np.ndarray
    receiver_rows: np.ndarray
    receiver_columns: np.ndarray


def record(speed, source, survey):
    """What each receiver hears at each step."""
    before, now, after = np.zeros_like(speed), np.zeros_like(speed), np.zeros_like(speed)
    traces = np.zeros((len(survey.pulse), len(survey.receiver_rows)))
    stiffness, damping = speed[1:-1, 1:-1] ** 2, survey.damping[1:-1, 1:-1]
    for t in range(len(traces)):
        centre = now[1:-1, 1:-1]
        laplacian = now[:-2, 1:-1] + now[2:, 1:-1] + now[1:-1, :-2] + now[1:-1, 2:] - 4 * centre
        after[1:-1, 1:-1] = centre + (1 - damping) * (centre - before[1:-1, 1:-1]) + stiffness * laplacian
        after[source] += survey.pulse[t]
        traces[t] = after[survey.receiver_rows, survey.receiver_columns]
        before, now, after = now, after, before
    return traces


def misfit(speed, source, survey, observed):
    return np.sum((record(speed, source, survey) - observed) ** 2)


def coordinates(size):
    return np.indices((size, size)) / (size - 1) - 0.5


def hidden_speeds(size):
    y, x = coordinates(size)
    speed = np.full((size, size), BACKGROUND)
    speed[np.hypot(x + 0.11, y + 0.1) < 0.08] *= 1.15
    speed[np.maximum(abs(x - 0.11), abs(y + 0.1)) < 0.065] *= 0.87
    speed[(abs(np.hypot(x, y) - 0.19) < 0.035) & (y > 0.07)] *= 1.12
    return speed


def ring(size, count):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.rint((size - 1) * (0.5 + RING * np.array([np.sin(angles), np.cos(angles)]))).astype(int)


def source_cells(size, count):
    return [tuple(cell) for cell in ring(size, count).T.tolist()]


def make_survey(size, period, xp=np):
    steps = int(2 * RING * size / BACKGROUND + 3 * period)
    phase = np.pi * (np.arange(steps) / period - 1)
    pulse = (1 - 2 * phase**2) * np.exp(-(phase**2))
    into_border = np.maximum(abs(coordinates(size)).max(axis=0) - 0.39, 0) / 0.11
    return Survey(*map(xp.asarray, (pulse, 0.25 * into_border**2, *ring(size, 96))))


def descend(objective, speed, iterations, progress):
    """Runs L-BFGS on the cells inside the ring. `objective(speed)` gives the misfit and its gradient."""
    is_free = np.hypot(*coordinates(len(speed))) < RING - 0.04
    speed, history = speed.copy(), []

    def of_free_cells(values):
        speed[is_free] = values
        value, gradient = objective(speed)
        return value, gradient[is_free]

    def note(intermediate_result):
        history.append(intermediate_result.fun)
        progress.update()

    bounds, options = [LIMITS] * is_free.sum(), {"maxiter": iterations}
    speed[is_free] = minimize(of_free_cells, speed[is_free], jac=True, bounds=bounds, options=options, callback=note).x
    return speed, history


def summed_over_sources(truth, sources, survey, xp=np):
    """Records the data, and returns the objective."""
    observed = [tinyad.jit(record)(xp.asarray(truth), source, survey) for source in sources]
    one_source = tinyad.value_and_grad(misfit)

    def objective(speed):
        speed = xp.asarray(speed)
        shots = [one_source(speed, source, survey, data) for source, data in zip(sources, observed, strict=True)]
        value, gradient = map(sum, zip(*shots, strict=True))
        return float(value), gradient if xp is np else gradient.get()

    return objective


def plot(truth, recovered, sources, histories, file):
    import matplotlib.pyplot as plt  # here, so that a cluster's workers do without it

    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(10, 3.1), layout="constrained")
    for axes, speed, title in ((left, truth, "Hidden model, and the sources"), (middle, recovered, "Recovered")):
        image = axes.imshow(speed, cmap="RdBu_r", vmin=0.8 * BACKGROUND, vmax=1.2 * BACKGROUND)
        axes.set(title=title, xticks=[], yticks=[])
    left.plot(*np.transpose(sources)[::-1], "k*")
    figure.colorbar(image, ax=middle, label="speed, in cells per step")
    for period, history in zip(PERIODS, histories, strict=True):
        right.semilogy(range(1, len(history) + 1), history, label=f"period of {period} steps")
    right.set(title="Misfit", xlabel="L-BFGS iteration")
    right.legend(frameon=False)
    figure.savefig(file, dpi=90)
    plt.close(figure)


def invert(make_objective, size, sources, iterations, output, xp=np):
    """Returns the error that is left, as a fraction of that of the uniform start."""
    truth, cells = hidden_speeds(size), source_cells(size, sources)
    speed, histories = np.full_like(truth, BACKGROUND), []
    with tqdm(total=iterations * len(PERIODS), desc="inverting") as progress:
        for period in PERIODS:
            objective = make_objective(truth, cells, make_survey(size, period, xp))
            speed, history = descend(objective, speed, iterations, progress)
            histories.append(history)
    plot(truth, speed, cells, histories, output)
    error = np.linalg.norm(speed - truth) / np.linalg.norm(BACKGROUND - truth)
    print(f"The model's error fell to {error:.0%} of its start. The plot is in {output}.")
    return error


def main(size=128, sources=12, iterations=30, gpu=False, output="inversion.png"):
    if gpu:
        import cupy as xp
    else:
        xp = np
    return invert(functools.partial(summed_over_sources, xp=xp), size, sources, iterations, output, xp)


def make_parser(description):
    parser = argparse.ArgumentParser(
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--size", type=int, help="cells along each side")
    parser.add_argument("--sources", type=int)
    parser.add_argument("--iterations", type=int, help="for each period of the pulse")
    parser.add_argument("--output", help="the file for the plot")
    return parser


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--gpu", action="store_true", help="use CuPy arrays")
    main(**vars(parser.parse_args()))
