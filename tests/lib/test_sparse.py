"""Sparse matrices as constant factors, against the same code on dense ones."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from tinyad import UnsupportedError, grad, jit, jvp, options
from tinyad.runtime.interpreter import interpret

DENSE = np.arange(30.0).reshape(5, 6) * (np.arange(30).reshape(5, 6) % 4 == 1)
X, Y = np.linspace(1, 2, 6), np.linspace(-1, 3, 5)


@pytest.fixture(autouse=True)
def interpreted(request):
    with options.using(backend=None if "native" in request.node.name else interpret):
        yield


def energy(x, a):
    return np.sum(np.sin(a @ x) ** 2) + (Y @ a) @ x


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.dia_matrix, sp.lil_array])
def test_every_format_in_both_modes(kind):
    expected = DENSE.T @ (np.sin(2 * DENSE @ X) + Y)
    assert_allclose(grad(energy)(X, kind(DENSE)), expected)
    assert_allclose(jvp(energy, (X, kind(DENSE)), (X, None)), (energy(X, DENSE), expected @ X))


def test_multiples_sums_transposes_and_other_factors():
    def products(a, b, x, dt):
        step = (a - dt * b / 2) @ x
        return step, (-a).T.dot(step), a @ np.outer(x, x), a @ (x * 1j), b.tocsr().toarray(), a.shape

    a, b = sp.csr_array(DENSE), sp.csc_array(DENSE[::-1].astype(int))
    for found, expected in zip(jit(products)(a, b, X, 0.1), products(a, b, X, 0.1), strict=True):
        assert_allclose(found, expected)
    assert_allclose(grad(lambda dt: np.sum(dt * a @ X))(0.1), np.sum(a @ X))
    assert_allclose(jit(lambda m, x: m * x)(sp.csr_matrix(a), X), a @ X)
    assert_allclose(jit(lambda x: (2 * sp.eye(len(X), k=1)).tocsr() @ x)(X), [*2 * X[1:], 0])


@pytest.mark.parametrize("kind", [sp.csr_array, sp.coo_array])
def test_native_code_reads_a_captured_matrix_on_every_call(kind):
    a = kind(DENSE)
    gradient = grad(lambda x: np.sum(a @ x))
    assert_allclose(gradient(X), DENSE.sum(0))
    a.data *= 2
    assert_allclose(gradient(X), 2 * DENSE.sum(0))
    a = kind(DENSE[::-1] + np.eye(5, 6))
    assert_allclose(gradient(X), a.sum(0))


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_matrix])
def test_the_stored_arrays_and_the_diagonal(kind):
    def parts(a):
        return a.data * 2, a.indices, a.indptr, a.nnz, a.diagonal(), (a.T * 3 - a.T).diagonal()

    a = kind(DENSE + np.eye(5, 6))
    for found, expected in zip(jit(parts)(a), parts(a), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    for misuse in (lambda a: a.tocoo().data, lambda a: a.tocsc().tocsr().indptr, lambda a: a.diagonal(1)):
        with pytest.raises(UnsupportedError, match="sparse matrix"):
            jit(misuse)(a)


def test_errors():
    a = sp.csr_array(DENSE)
    with pytest.raises(ValueError, match="dimension mismatch"):
        jit(lambda x: a @ x)(Y)
    for misuse in (lambda x: a * x, lambda x: np.dot(a, x), lambda x: a[0] @ x, lambda x: a.power(2) @ x):
        with pytest.raises(UnsupportedError, match="sparse matrix"):
            jit(misuse)(X)
    a.indices[0] = 6
    with pytest.raises(IndexError):
        jit(lambda x: a @ x)(X)
