"""`scipy.linalg`: SciPy's values, and derivatives in both modes and to second order against differences of SciPy."""

import warnings

import numpy as np
import pytest
import scipy.linalg as sl
from numpy.testing import assert_allclose

from tests.optional import needs
from tests.sampling import sampled, thorough
from tinyad import UnsupportedError, grad, hvp, jit, jvp, options, value_and_grad
from tinyad.runtime.interpreter import interpret

RNG = np.random.default_rng(0)
POINT, DIRECTION, OTHER = RNG.normal(size=(3, 3, 5, 5)) / 2
WEIGHTS, EYE = RNG.normal(size=200), np.eye(5)


@pytest.fixture(autouse=True)
def interpreted(request):
    with options.using(backend=None if "native" in request.node.name else interpret):
        yield


def definite(x):
    return x @ x.conj().T + EYE


def mixed(x):
    return x[0] + 1j * x[1]


def bands(x):
    return x[0, :3] + 4 * EYE[:3, :1]


def phase_free(w, v):
    return w, v[0] * v[1].conj()


CASES = {
    "sqrtm": lambda x: [sl.sqrtm(x[0] + 3 * EYE)],
    "logm": lambda x: [sl.logm(x[0] + 3 * EYE)],
    "complex sqrtm and logm": lambda x: [sl.sqrtm(mixed(x)), sl.logm(mixed(x))],
    "power": lambda x: [sl.fractional_matrix_power(x[0] + 3 * EYE, x[1, 0, 0])],
    "trigonometric": lambda x: [sl.tanm(x[0] / 2), sl.coshm(x[1])],
    "sylvester": lambda x: [sl.solve_sylvester(x[0] + 3 * EYE, x[1, :2, :2], x[2, :, :2])],
    "lyapunov": lambda x: [
        sl.solve_continuous_lyapunov(x[0] - 2 * EYE, x[1]),
        sl.solve_discrete_lyapunov(x[0] / 2, x[1]),
    ],
    "complex lyapunov": lambda x: [
        sl.solve_continuous_lyapunov(mixed(x), x[2]),
        sl.solve_discrete_lyapunov(mixed(x) / 3, x[2]),
    ],
    "continuous riccati": lambda x: [
        sl.solve_continuous_are(x[0], x[1], definite(x[2]), definite(x[0]), EYE + x[1] / 3, x[2] / 4)
    ],
    "discrete riccati": lambda x: [
        sl.solve_discrete_are(x[0], x[1], definite(x[2]), definite(x[0]), EYE + x[1] / 3, x[2] / 4)
    ],
    "regulator": lambda x: [sl.solve_discrete_are(x[0] / 2, x[1, :, :1], EYE, 1 + x[2, 0, 0] ** 2)],
    "generalised eigh": lambda x: sl.eigh(x[0], definite(x[1])),
    "eigh with options": lambda x: sl.eigh(x[0], definite(x[1]), lower=False, type=3, subset_by_index=(1, 2)),
    "eigh by value": lambda x: sl.eigh(x[0], subset_by_value=(-0.5, 9)),
    "complex generalised eigh": lambda x: sl.eigh(mixed(x), definite(mixed(x[1:]))),
    "tridiagonal": lambda x: sl.eigh_tridiagonal(x[0, 0], x[1, 0, 1:], select="i", select_range=(1, 2)),
    "tridiagonal values": lambda x: [sl.eigvalsh_tridiagonal(x[0, 0], x[1, 0, 1:], "v", (-0.3, 9))],
    "eig": lambda x: sl.eig(x[0], left=True),
    "generalised eigenvalues": lambda x: [sl.eigvals(x[0], x[1] + 3 * EYE)],
    "generalised eig": lambda x: phase_free(*sl.eig(x[0], x[1] + 3 * EYE)),
    "polar": lambda x: [*sl.polar(x[0, :, :3]), *sl.orthogonal_procrustes(x[1, :, :2], x[2, :, :2])],
    "qr": lambda x: sl.qr(x[0, :, :2]),
    "lu": lambda x: sl.lu(x[0]),
    "least squares": lambda x: [*sl.lstsq(x[0, :, :2], x[1, 0])[:2], sl.pinvh(x[2])],
    "least norm": lambda x: [sl.lstsq(x[0, :2], x[1, :2])[0], sl.lstsq(x[0, :, :2] @ x[1, :2], x[2, 0], 1e-10)[0]],
    "complex pinv": lambda x: [sl.pinv(mixed(x)[:, :2])],
    "symmetric bands": lambda x: [
        sl.solveh_banded(bands(x), x[1], lower=True),
        sl.solveh_banded(bands(x)[::-1], x[1, 0]),
    ],
    "banded cholesky": lambda x: [c := sl.cholesky_banded(bands(x)[::-1]), sl.cho_solve_banded((c, False), x[1])],
    "structured": lambda x: [
        sl.block_diag(sl.hankel(x[0, 0]), sl.circulant(x[1, 0, :2])),
        sl.solve_toeplitz((x[0, 0], x[0, 1]), x[1]),
    ],
}


def as_loss(function):
    def loss(x):
        total = 0.0
        for result in function(x):
            flat = np.ravel(result)
            total = total + np.sum((flat.real + 2 * flat.imag) * WEIGHTS[: len(flat)])
        return total

    return loss


def central(f, x, direction, step=1e-4):
    near, far = (f(x + k * step * direction) - f(x - k * step * direction) for k in (1, 2))
    return (8 * near - far) / (12 * step)


@pytest.mark.parametrize("name", sampled(CASES, "sqrtm", "lyapunov", "regulator"))
def test_value_and_gradient(name):
    if name == "sqrtm" and np.iscomplexobj(CASES[name](POINT)[0]):
        pytest.skip("before SciPy 1.16, a real matrix with complex eigenvalues has a complex root")
    loss = as_loss(CASES[name])
    value, gradient = value_and_grad(loss)(POINT)
    assert value == pytest.approx(loss(POINT), rel=1e-10)
    assert np.sum(gradient * DIRECTION) == pytest.approx(central(loss, POINT, DIRECTION), rel=1e-6)


@thorough
@pytest.mark.parametrize("name", CASES)
def test_forward_mode_and_second_order(name):
    loss = as_loss(CASES[name])
    assert jvp(loss, (POINT,), (DIRECTION,))[1] == pytest.approx(central(loss, POINT, DIRECTION), rel=1e-6)
    expected = central(lambda x: central(loss, x, OTHER), POINT, DIRECTION)
    assert np.sum(hvp(loss, POINT, DIRECTION) * OTHER) == pytest.approx(expected, rel=1e-4)


@needs("scipy", "1.16.0")
def test_native_root_of_the_identity_and_of_a_singular_matrix():
    entry = grad(lambda a: sl.sqrtm(a)[0, 1])
    assert_allclose(entry(np.eye(2)), [[0, 0.5], [0, 0]])
    with pytest.warns(sl.LinAlgWarning), pytest.raises(UnsupportedError, match="complex matrix"):
        entry(np.diag([-1.0, 0.0]))
    with pytest.warns(sl.LinAlgWarning):
        assert np.isnan(entry(np.diag([1.0, 0.0]))).any()


@thorough
def test_the_phase_of_a_pencils_vector_has_no_derivative():
    with pytest.raises(UnsupportedError):
        grad(lambda x: sl.eig(x[0] - x[0].T, x[1] + 3 * EYE)[1][0].imag @ WEIGHTS[:5])(POINT)


@thorough
def test_a_riccati_equation_without_a_solution_can_be_caught():
    def cost(a):
        try:
            return sl.solve_continuous_are(a, np.zeros((2, 1)), np.eye(2), 1.0)[0, 0]
        except np.linalg.LinAlgError:
            return -1.0

    assert jit(cost)(np.eye(2)) == cost(np.eye(2)) == -1


@pytest.mark.filterwarnings("ignore:Diagonal number")
def test_lu_factors_of_a_singular_matrix_give_its_null_vector():
    def stationary_odds(rates):
        lu, _ = sl.lu_factor(np.array([[-rates[0], rates[1]], [rates[0], -rates[1]]]))
        return -lu[0, 1] / lu[0, 0]

    assert_allclose(grad(stationary_odds)(np.array([2.0, 3.0])), [-0.75, 0.5])
    assert_allclose(hvp(stationary_odds, np.array([2.0, 3.0]), np.array([1.0, 0.0])), [0.75, -0.25])


@pytest.mark.parametrize("record", [False, True])
def test_the_length_of_a_vector_at_any_scale(record):
    length = value_and_grad(lambda x: sl.norm(x))
    for scale in (1.0, 1e200, 1e-200, np.float32(1e25)):
        with options.using(record=record):
            value, gradient = length(np.array([3 * scale, 4 * scale]))
        assert_allclose([value / scale, *gradient], [5, 0.6, 0.8], 4 * np.finfo(type(scale)).eps)


def test_the_squared_length_of_a_zero_vector_has_its_curvature():
    with options.using(record=False):
        assert_allclose(hvp(lambda x: sl.norm(x) ** 2, np.zeros(2), np.ones(2)), [2, 2])


@pytest.mark.parametrize("size", sampled([3, 6], 3))
@pytest.mark.parametrize("record", [False, True])
def test_factors_with_a_zero_pivot_have_no_derivative(size, record):
    with options.using(record=record), warnings.catch_warnings(action="ignore"):
        value, gradient = value_and_grad(lambda a: sl.lu(a)[2].sum())(np.ones((size, size)))
    assert value == size
    assert np.isnan(gradient).all()
