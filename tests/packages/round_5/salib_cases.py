"""SALib (global sensitivity analysis)."""

import numpy as np
from SALib import ProblemSpec
from SALib.analyze import delta, fast, morris, sobol
from SALib.sample import fast_sampler, latin
from SALib.sample import morris as morris_sampler
from SALib.sample import sobol as sobol_sampler

PROBLEM = {"num_vars": 3, "names": ["rain", "soil", "slope"], "bounds": [[0.5, 2.0], [0.1, 1.0], [0.0, 1.5]]}


def runoff(samples, x):
    rain, soil, slope = samples.T
    return rain ** x[0] * np.exp(-x[1] * soil) + np.sin(slope) * rain


def sobol_indices(x):
    samples = sobol_sampler.sample(dict(PROBLEM), 32, seed=1)
    indices = sobol.analyze(dict(PROBLEM), runoff(samples, x), num_resamples=10, seed=1)
    return indices["ST"][0] + indices["S2"][0, 1] + indices["S1_conf"][1]


def elementary_effects(x):
    samples = morris_sampler.sample(dict(PROBLEM), 6, seed=1)
    effects = morris.analyze(dict(PROBLEM), samples, runoff(samples, x), num_resamples=10, seed=1)
    return effects["mu_star"][0] + effects["sigma"][1]


def fourier_amplitudes(x):
    samples = fast_sampler.sample(dict(PROBLEM), 70, seed=1)
    return fast.analyze(dict(PROBLEM), runoff(samples, x), num_resamples=5, seed=1)["S1"][1]


def moment_independent(x):
    samples = latin.sample(dict(PROBLEM), 60, seed=1)
    return delta.calc_delta(runoff(samples, x), np.linspace(0, 5, 30), samples[:, 0], np.linspace(0, 60, 4))


def uncertain_inputs(x):
    bounds = [[x[0], x[1]], [0.1, x[2]], [0.7, x[3]]]
    study = ProblemSpec(PROBLEM | {"bounds": bounds, "dists": ["lognorm", "unif", "norm"], "outputs": ["runoff"]})
    study.sample_sobol(16, seed=1).evaluate(runoff, (1.4, 0.8)).analyze_sobol(num_resamples=5, seed=1)
    return study.analysis["ST"][0]


CASES = [
    (sobol_indices, (np.array([1.4, 0.8]),), None),
    (elementary_effects, (np.array([1.4, 0.8]),), None),
    (fourier_amplitudes, (np.array([1.4, 0.8]),), None),
    (moment_independent, (np.array([1.4, 0.8]),), None),
    (uncertain_inputs, (np.array([0.1, 0.3, 0.9, 0.25]),), None),
]
