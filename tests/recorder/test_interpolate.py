"""scipy.interpolate, in the data, in the places of the data and in the query points."""

import numpy as np
import pytest
from scipy import interpolate

import tinyad
from tests.recorder.differences import assert_derivatives, noise

X = noise(0, 3, 7)
KNOTS = np.array([-1, -1, -1, 2.5, 7, 7, 7])


def on_a_line(function):
    """Some of the query points are outside."""
    return lambda x: function(np.arange(7) + x[0] / 10, x[1], 3 + 2 * x[2])


def on_a_grid(function):
    return lambda x: function(
        np.arange(5) + x[0, :5] / 10, np.arange(4.0), np.outer(x[1, :5], x[2, :4]), 1.5 + x[:2] / 3
    )


def calculus(spline, at):
    return spline(at), spline(at, 1), spline.antiderivative(2)(at), spline.integrate(at[0], at[1])


def closed(y):
    return np.append(y[:-1], y[0])


CASES = {
    "cubic": on_a_line(lambda x, y, at: calculus(interpolate.CubicSpline(x, y), at)),
    "pchip": on_a_line(
        lambda x, y, at: (interpolate.PchipInterpolator(x, y)(at), interpolate.Akima1DInterpolator(x, y)(3.3))
    ),
    "roots": on_a_line(lambda x, y, at: interpolate.CubicHermiteSpline(x, y, at).solve(y[0] / 2, extrapolate=False)),
    "bernstein": on_a_line(lambda x, y, at: interpolate.BPoly(np.outer(y[:3], y[1:]), x)(at, 1)),
    "interp1d": on_a_line(
        lambda x, y, at: [interpolate.interp1d(x, y, k, fill_value="extrapolate")(at) for k in (1, 2)]
    ),
    "b-spline": on_a_line(
        lambda x, y, at: calculus(interpolate.make_interp_spline(x, y, bc_type=("natural", [(1, y[0])])), at)
    ),
    "periodic": on_a_line(lambda x, y, at: interpolate.make_interp_spline(x, closed(y), 2, bc_type="periodic")(at)),
    "regression": on_a_line(lambda x, y, at: interpolate.make_lsq_spline(x, y, KNOTS + y[0] / 9, 2, 4 + y)(at)),
    "splrep": on_a_line(lambda x, y, at: interpolate.splev(at, interpolate.splrep(x, y, t=[3 + y[0] / 9]), ext=3)),
    "univariate": on_a_line(lambda x, y, at: interpolate.UnivariateSpline(x, y, s=0).integral(at[0], at[1])),
    "linear grid": on_a_grid(lambda x, y, z, at: interpolate.RegularGridInterpolator((x, y), z)(tuple(at))),
    "bivariate": on_a_grid(lambda x, y, z, at: interpolate.RectBivariateSpline(x, y, z, ky=2).ev(*at, dx=1)),
    "tensor": on_a_grid(lambda x, y, z, at: interpolate.NdBSpline((KNOTS, KNOTS), z[:4], 2)(at.T, nu=(0, 1))),
    "radial": lambda x: interpolate.RBFInterpolator(x[:2].T, x[2], smoothing=x[0, 0] ** 2)(x[1:].T / 2),
    "scattered": lambda x: interpolate.griddata(x[:2].T, x[2], x[1:].T / 2, fill_value=x[0, 0], rescale=True),
    "splprep": lambda x: interpolate.splev(np.linspace(0.05, 0.95, 5), interpolate.splprep(x[:2], s=0)[0]),
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    assert_derivatives(CASES[name], X, step=1e-4)


def test_a_smoothing_spline_is_refused():
    with pytest.raises(tinyad.UnsupportedError, match="its own knots"):
        tinyad.grad(lambda y: interpolate.UnivariateSpline(np.arange(21), y, s=5)(2.5))(X.ravel())


def test_third_derivative_of_a_spline_in_its_points(recorded):
    def spline(k):
        x = np.arange(5.0)
        return interpolate.splev(2.0, interpolate.splrep(k * x, x**3))[()]  # (2 / k) ** 3

    assert tinyad.grad(tinyad.grad(tinyad.grad(spline)))(1.3) == pytest.approx(-480 / 1.3**6)
