"""What the table's rows do not reach: more derivatives of routines, singular points, complex inputs and imports."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.testing import assert_allclose

from tests.lib import harness, rows_complex, rows_linalg
from tests.lib.inputs import SIZES
from tinyad import UnsupportedError, grad, hessian, hvp, jit, options, vjp
from tinyad.runtime.interpreter import interpret

RNG = np.random.default_rng(0)
MATRIX, DIRECTION, WEIGHTS = RNG.normal(size=(3, 5, 5)) + np.array([4, 0, 0])[:, None, None] * np.eye(5)


@pytest.fixture(autouse=True)
def interpreted(request):
    with options.using(backend=None if "native" in request.node.name else interpret):
        yield


@pytest.mark.parametrize("code", [*rows_linalg.AT_ONE_SIZE, *rows_complex.AT_ONE_SIZE])
def test_first_derivatives(code):
    harness.check(harness.Row(code), *SIZES["dynamic"])


ROUTINES = {
    "solve": lambda a: np.linalg.solve(a, a.T) + np.linalg.inv(a),
    "det": lambda a: np.linalg.det(a / 4) + np.linalg.slogdet(a)[1],
    "cholesky": lambda a: scipy.linalg.cho_solve((np.linalg.cholesky(a), True), a),
    "eigh": lambda a: np.linalg.eigh(a)[1] ** 2 * np.linalg.eigvalsh(a),
    "expm": lambda a: scipy.linalg.expm(a / 9),
    "fft": lambda a: np.fft.irfft(np.fft.rfft(a) ** 2, 5) / 9 + abs(np.fft.fft2(a)),
    "special": lambda a: scipy.special.digamma(a * a + 1) + scipy.special.logsumexp(a, 0),
}


@pytest.mark.parametrize("name", ROUTINES)
def test_second_derivatives_agree_with_differences_of_plain_code(name):
    def loss(a):
        return np.sum(ROUTINES[name](a) * WEIGHTS)

    def shifted(i, j, step=1e-4):
        return i * j * loss(MATRIX + step * (i * DIRECTION + j * WEIGHTS)) / (4 * step**2)

    expected = sum(shifted(i, j) for i in (1, -1) for j in (1, -1))
    assert np.sum(hvp(loss, MATRIX, DIRECTION) * WEIGHTS) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("n", [3, 5])
def test_the_determinant_of_a_singular_matrix_has_its_cofactors_as_gradient(n):
    a = MATRIX[:n, :n].copy()
    a[0] = 0
    cofactors = [(-1) ** j * np.linalg.det(np.delete(a[1:], j, 1)) for j in range(n)]
    assert_allclose(grad(np.linalg.det)(a), np.outer(np.eye(n)[0], cofactors), atol=1e-10)


@pytest.mark.parametrize("order", [None, 1, 3, np.inf])
def test_a_norm_at_zero_has_gradient_zero_and_no_false_hessian(order):
    assert_allclose(grad(lambda w: np.linalg.norm(w, order))(np.zeros(2)), 0)
    found = hessian(lambda w: np.linalg.norm(w, order) ** 2)(np.zeros(1))
    assert np.isnan(found) or found == 2


def test_the_hessian_of_a_power_spectrum_with_zeros():
    assert_allclose(hessian(lambda x: np.sum(np.abs(np.fft.fft(x)) ** 2))(np.ones(4)), 8 * np.eye(4), atol=1e-12)


def test_native_complex_inputs_are_read_on_every_call():
    kernel, shift = np.exp(1j * WEIGHTS[0]), 0.5j

    def power(x, gain):
        psi = x * (1 + 0j)
        for _ in range(3):
            psi = np.fft.ifft(kernel * np.fft.fft(psi)) * gain + shift
        return np.sum(abs(psi) ** 2)

    gradient, x = grad(power), MATRIX[0]
    for gain in (1j, 0.5 - 1j):
        differences = [(power(x + step, gain) - power(x - step, gain)) / 2 for step in np.eye(5)]  # it is quadratic
        assert_allclose(gradient(x, gain), differences)
        kernel *= 2j


def test_jit_writes_a_complex_argument():
    def turn(z):
        z[1:] *= 1j

    found, expected = MATRIX.T + 1j * WEIGHTS, MATRIX.T + 1j * WEIGHTS
    jit(turn)(found), turn(expected)
    assert_allclose(found, expected)


def test_complex_points_and_results_are_refused():
    with pytest.raises(UnsupportedError, match="real and imaginary parts"):
        grad(lambda z: abs(z))(1j)
    with pytest.raises(UnsupportedError, match="real and imaginary parts"):
        vjp(np.fft.fft, MATRIX)
    with pytest.raises(TypeError, match="one real number"):
        grad(lambda x: x * 1j)(1.0)


def test_importing_tinyad_does_not_import_scipy():
    subprocess.run([sys.executable, "-c", "import sys, tinyad; assert 'scipy' not in sys.modules"], check=True)
