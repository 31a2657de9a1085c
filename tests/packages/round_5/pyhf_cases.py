"""pyhf (binned likelihoods in particle physics)."""

import numpy as np
import pyhf
from pyhf.simplemodels import correlated_background, uncorrelated_background

SIGNAL, BACKGROUND, ERRORS, OBSERVED = [6.0, 9.0], [40.0, 31.0], [4.0, 5.0], [47.0, 38.0]
COUNTING = uncorrelated_background(SIGNAL, BACKGROUND, ERRORS)


def systematics():
    signal = [{"name": "mu", "type": "normfactor", "data": None}]
    background = [
        {"name": "rate", "type": "normsys", "data": {"hi": 1.15, "lo": 0.9}},
        {"name": "shape", "type": "histosys", "data": {"hi_data": [44.0, 30.0], "lo_data": [37.0, 33.0]}},
        {"name": "sampling", "type": "staterror", "data": [1.5, 1.2]},
    ]
    samples = [
        {"name": "signal", "data": SIGNAL, "modifiers": signal},
        {"name": "background", "data": BACKGROUND, "modifiers": background},
    ]
    return pyhf.Model({"channels": [{"name": "region", "samples": samples}]}, poi_name="mu")


def log_likelihood(x):
    return COUNTING.logpdf(x, OBSERVED + COUNTING.config.auxdata)[0]


def nuisance_pulls(x):
    model = systematics()
    return pyhf.infer.mle.twice_nll(x, OBSERVED + model.config.auxdata, model)[0]


def template_yields(x):
    model = correlated_background(x[:2].tolist(), x[2:].tolist(), (1.1 * x[2:]).tolist(), (0.85 * x[2:]).tolist())
    return np.sum((model.expected_actualdata([0.4, 1.2]) - OBSERVED) ** 2)


def best_fit(observed):
    data = np.concatenate([observed, COUNTING.config.auxdata])
    return pyhf.infer.mle.fixed_poi_fit(2.0, data, COUNTING, return_fitted_val=True, tolerance=1e-14)[1]


def expected_exclusion(x):
    calculator = pyhf.infer.calculators.AsymptoticTestStatDistribution
    with_signal, without = calculator(-x[0]), calculator(0.0)
    statistic = without.expected_value(x[1])
    return with_signal.pvalue(statistic) / without.pvalue(statistic)


CASES = [
    (log_likelihood, (np.array([0.8, 1.05, 0.95]),), None),
    (nuisance_pulls, (np.array([0.3, 0.9, -0.4, 1.02, 0.97]),), None),
    (template_yields, (np.array(SIGNAL + BACKGROUND),), None),
    (best_fit, (np.array(OBSERVED),), None),
    (expected_exclusion, (np.array([1.7, 0.5]),), None),
]
