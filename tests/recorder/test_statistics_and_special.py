"""The recorder's rules for distributions, random draws, special functions and a few routines of scipy.linalg."""

import numpy as np
import pytest
from scipy import linalg, special, stats

import tinyad
from tests.recorder.differences import assert_derivatives, noise
from tests.sampling import sampled

P = np.array([1.3, 0.7, 0.4])
POINTS = noise(0, 2, 6)


def covariance(p):
    return np.array([[p[0], p[2]], [p[2], p[1]]])


def densities(p):
    kde = stats.gaussian_kde(POINTS * p[:2, None], p[2], weights=p[0] ** np.arange(6))
    return kde(POINTS + p[1]), kde.logpdf([30 * p[0], 0]) / 1000


def draws(p):
    rng = np.random.default_rng(0)
    return rng.triangular(0, p[1], p[0], 4), rng.weibull(p[0], 2), rng.pareto(p[1]), rng.vonmises(p[2], 2.0)


CASES = {
    "gaussian_kde": densities,
    "normal cdf": lambda p: stats.multivariate_normal(p[:2], covariance(p)).cdf([[1, 0.5], [np.inf, p[2]]]),
    "normal box": lambda p: stats.multivariate_normal.cdf([1, 2], p[:2], covariance(p), lower_limit=[0, p[2]]),
    "von Mises cdf": lambda p: stats.vonmises.cdf(*p),
    "inverse Wishart": lambda p: stats.invwishart(3 + p[0], covariance(p)).logpdf(np.eye(2) * p[1]),
    "given masses": lambda p: stats.rv_discrete(values=([0, 1, 2], p / p.sum())).stats(),
    "draws": draws,
    "permuted": lambda p: np.random.default_rng(0).permuted(np.outer(p, p + 1), axis=1),
    "hypergeometric": lambda p: (special.hyp2f1(1, 2, 3, p[2] + 0.2j), special.hyp1f1(1, 2.5, p[0] + 1j * p[1])),
    "harmonics": lambda p: (special.sph_harm_y(3, -2, *p[:2]), special.legendre_p_all(3, p / 2)),
    "banded spectrum": lambda p: linalg.eig_banded([[0, p[1], p[2]], [3, 3 * p[0], 2]]),
    "matrix power": lambda p: linalg.fractional_matrix_power(covariance(p), p[1]),
}


@pytest.mark.parametrize("name", sampled(CASES, "given masses", "draws"))
def test_case(name):
    assert_derivatives(CASES[name], P)


def test_a_draw_after_one_that_has_no_rule_is_refused(recorded):
    def second_draw(p):
        rng = np.random.default_rng(0)
        rng.standard_t(p)
        return rng.normal(p)

    with pytest.raises(tinyad.UnsupportedError, match="standard_t"):
        tinyad.grad(second_draw)(3.0)


def test_a_series_that_overflows_ends_there(recorded):
    slope = tinyad.grad(special.hyp1f1)(0.6, 1.6, -1e12)
    assert np.isnan(slope) or slope == pytest.approx(-1.5e-6, rel=0.1)
