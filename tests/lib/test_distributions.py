"""The distributions that compile, against SciPy: values on and off their supports, and gradients by differences."""

import numpy as np
import pytest
from scipy import stats

import tinyad
from tests.accuracy import distributions
from tests.sampling import EVERYTHING
from tinyad import options
from tinyad.driver.pipeline import OPTIONAL
from tinyad.lib.scipy.stats import METHODS
from tinyad.runtime.interpreter import interpret

SHAPES = {
    "t": [2.7], "gennorm": [1.3], "skewnorm": [-2.0], "vonmises": [1.5], "gamma": [2.3], "chi2": [3.5],
    "weibull_min": [1.7], "pareto": [2.6], "lognorm": [0.9], "invgamma": [3.1], "f": [4.5, 7.2], "beta": [2.3, 0.7],
    "truncnorm": [-0.4, 1.9], "wrapcauchy": [0.3], "bernoulli": [0.3], "binom": [7, 0.4], "betabinom": [7, 2.3, 0.6],
    "nbinom": [2.5, 0.4], "geom": [0.3], "poisson": [2.6], "genextreme": [-0.2], "genpareto": [-0.4],
    "kappa4": [0.1, -0.1],
}  # fmt: skip
UNIVARIATE = [name for name in METHODS if isinstance(getattr(stats, name), stats.rv_continuous | stats.rv_discrete)]
IS_THOROUGH = bool(EVERYTHING)
SAMPLE = ["norm", "gamma", "poisson"]  # `make accuracy` takes all


@pytest.fixture(autouse=True)
def _interpreted():
    with options.using(backend=interpret, disabled=OPTIONAL - {"dce", "speculate"}):
        yield


def differences(function, point, step=1e-4):
    moves = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [
        8 * (function(point + e) - function(point - e)) - function(point + 2 * e) + function(point - 2 * e)
        for e in moves
    ]
    return np.reshape(slopes, point.shape) / (12 * step)


def assert_like_scipy(function, point):
    """Under `jit`, so that it is compiled or refused."""
    np.testing.assert_allclose(tinyad.jit(function)(point), function(point), 1e-12, strict=True)
    total = tinyad.jit(lambda point: np.sum(function(point)))
    np.testing.assert_allclose(tinyad.grad(total)(point), differences(lambda p: np.sum(function(p)), point), 1e-7, 1e-9)


@pytest.mark.parametrize("name", UNIVARIATE if IS_THOROUGH else SAMPLE)
def test_every_method_everywhere(name):
    family, methods = getattr(stats, name), tuple(METHODS[name])
    is_discrete = isinstance(family, stats.rv_discrete)
    points = np.array([-np.inf, -3.0, 0.5, 1.0, 1.5, 2.2, 2.5, 4.5, 7.5, np.nan])
    levels = np.array([-0.1, 0.0, 1e-3, 0.33, 0.5, 0.97, 1.0, np.nan])

    def everything(points, levels, shapes):
        frozen = family(*shapes, loc=0.5) if is_discrete else family(*shapes, 0.5, scale=2.0)
        return [getattr(frozen, method)(levels if method in ("ppf", "isf") else points) for method in methods]

    shapes = tuple(np.array([[shape], [np.nan]]) for shape in SHAPES.get(name, ()))
    with np.errstate(all="ignore"):
        pairs = zip(tinyad.jit(everything)(points, levels, shapes), everything(points, levels, shapes), strict=True)
    for method, (got, expected) in zip(methods, pairs, strict=True):
        expected[1 : 2 * bool(shapes)] = np.nan  # for an invalid shape, which some of SciPy's methods overlook
        np.testing.assert_allclose(got, expected, 1e-11, 1e-15, err_msg=method, strict=True)


@pytest.mark.parametrize("name", ["gamma"] + ["t", "truncnorm", "nbinom"] * IS_THOROUGH)
def test_gradients_in_every_parameter(name):
    family, x = getattr(stats, name), np.array([1.0, 2.0, 3.0])

    def continuous(p):
        return family.logpdf(x, *p[2:], p[0], p[1]) + family.logsf(x, *p[2:], p[0], p[1]) + family.ppf(x / 4, *p[2:])

    def discrete(p):
        return family.logpmf(x, *p[2:]) + family.cdf(x, n=p[2], p=p[3]) + family.ppf(x / 4, *p[2:])

    assert_like_scipy(discrete if name == "nbinom" else continuous, np.array([0.3, 1.7, *SHAPES[name]]))


def test_a_hessian_ignores_points_outside_the_support_and_infinite_bounds():
    def likelihood(p):
        edges = stats.lognorm.cdf(np.array([-1.0, 0.0, 1.5, np.inf]), p[0], scale=p[1])
        return np.sum(edges) + stats.truncnorm.logpdf(1.0, -p[0] / p[1], np.inf, p[0], p[1])

    point = np.array([0.8, 1.3])
    expected = [differences(lambda p, k=k: tinyad.grad(likelihood)(p)[k], point) for k in range(2)]
    np.testing.assert_allclose(tinyad.hessian(tinyad.jit(likelihood))(point), expected, 1e-8)


def test_a_captured_frozen_distribution_is_never_stale():
    priors = {"rate": stats.gamma(2.0, scale=3.0), "pair": stats.multivariate_normal([0.0, 1.0], [1.0, 2.0])}
    density = stats.expon.logpdf

    def prior(x):
        return priors["rate"].logpdf(x[0]) + priors["pair"].logpdf(x) + density(x[1], scale=2)

    compiled, x = tinyad.jit(prior), np.array([0.7, 1.9])
    for replacement in (priors["rate"], stats.gamma(4.0, scale=0.5), stats.chi2(4.0, scale=0.5)):
        priors["rate"] = replacement
        assert compiled(x) == pytest.approx(prior(x), rel=1e-13)


def test_a_frozen_distribution_keeps_what_scipy_keeps():
    mean, cov, x = np.zeros(2), np.eye(2), np.array([3.1, 1.7])
    captured = stats.multivariate_normal(mean, cov)
    mean[0], cov[0, 0] = 1, 4

    def density(x):
        mean, cov, shares = np.zeros(2), np.eye(2) * x[0], np.array([0.3, 0.7])
        normal, counts = stats.multivariate_normal(mean, cov), stats.multinomial(3, shares)
        mean[0], cov[0, 0], shares[:] = 1, 4, 0.5
        return captured.logpdf(x) + normal.logpdf(x) + counts.logpmf([1, 2])

    assert_like_scipy(density, x)


_DATA = np.random.default_rng(0).normal(size=(6, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda p: stats.multivariate_normal.logpdf(_DATA, p[:3], np.eye(3) + np.outer(p[:3], p[3:]) / 2),
        lambda p: stats.multivariate_normal(p[:3], p[3:]).pdf(_DATA[0]) + stats.multivariate_normal.pdf(p, cov=p[0]),
        lambda p: stats.dirichlet.logpdf(p[:2], p[3:]) + stats.dirichlet(p[3:]).pdf(p[:3] / p[:3].sum()),
        lambda p: stats.multinomial.logpmf([[1, 0, 3], [2, 1, 1]], 4, p[:3] / p[:3].sum()),
    ],
)
def test_multivariate_densities(function):
    assert_like_scipy(function, np.array([0.2, 0.5, 0.4, 1.1, 0.7, 1.6]))


@pytest.mark.parametrize(("corner", "error"), [(0.5, ValueError), (1.0, np.linalg.LinAlgError)])
def test_a_bad_covariance_raises_as_in_scipy(corner, error):
    def density(corner):
        return stats.multivariate_normal.logpdf([0.0, 0.0], cov=np.array([[1.0, 1.0], [1.0, corner]]))

    for function in (density, tinyad.jit(density)):
        with pytest.raises(error) as raised:
            function(corner)
        assert raised.type is error


@pytest.mark.parametrize("name", ["burr", "genhyperbolic", "ncx2", "zipf", "nchypergeom_fisher"])
def test_a_recorded_distribution(name, any_python):
    assert distributions.verdict(name) == "right"


def test_a_shape_of_zero_keeps_its_derivative_in_a_recording():
    x = np.array([0.3, 1.9])
    with options.using(record=True):
        found = tinyad.grad(lambda c: stats.genpareto.logpdf(x, c).sum())(0.0)
        assert found == pytest.approx(np.sum(x * x / 2 - x), rel=1e-13)
        with pytest.raises(tinyad.UnsupportedError, match="pearson3 at skew = 0"):
            tinyad.grad(lambda skew: stats.pearson3.logpdf(x, skew).sum())(0.0)


def test_slopes_where_a_formula_has_a_kink_that_the_function_lacks():
    assert tinyad.grad(lambda q: stats.gennorm.ppf(q, 2.0))(0.5) == pytest.approx(np.sqrt(np.pi))
    assert tinyad.grad(lambda kappa: stats.vonmises.logpdf(0.3, kappa))(0.0) == pytest.approx(np.cos(0.3))
