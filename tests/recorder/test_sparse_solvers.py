"""scipy.sparse.linalg."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import linalg

import tinyad
from tests.recorder.differences import assert_derivatives, noise

N = 8
X = noise(0, N) * (np.arange(N) != 2) / 2
LOAD = noise(1, N)


def symmetric(x):
    return sparse.diags([x[1:], 4 + x**2 + np.arange(N), x[1:]], [-1, 0, 1], format="csc")


def general(x):
    return symmetric(x) + sparse.diags(x[3:], 3, format="csc")


def stencil(x):
    """It has no rmatvec."""
    return linalg.LinearOperator((N, N), lambda v: (4 + x) * v.ravel() + x[0] * np.roll(v.ravel(), 1), dtype=float)


def by_factors(x):
    factors = linalg.splu(general(x) * (1 + 0.3j) + symmetric(x))
    assert isinstance(factors, linalg.SuperLU)
    return [factors.solve(LOAD + 1j * x, trans) for trans in "NTH"]


def preconditioned(x):
    factors = linalg.spilu(general(x))
    return linalg.gmres(general(x), LOAD, M=linalg.LinearOperator((N, N), factors.solve), rtol=1e-12)[0]


def assembled_in_lists(x):
    matrix = sparse.lil_matrix((N + 1, N + 1))
    for e in range(N):
        matrix[np.ix_([e, e + 1], [e, e + 1])] += (3 + x[e]) * np.array([[1, -1], [-1, 1.0]])
    matrix[0, :] = 0
    matrix[0, 0] = 1
    return linalg.spsolve(matrix.tocsr(), np.ones(N + 1))


def edited_between_solves(x):
    matrix = sparse.diags([1.0, 4, 1], [-1, 0, 1], (N, N), format="csr")
    u = np.ones(N)
    for _ in range(2):
        matrix.data[::3] += x * u
        matrix.setdiag(matrix.diagonal() + x**2)
        u = linalg.spsolve(matrix, u)
        u = linalg.bicgstab(matrix, u, x0=u, rtol=1e-12)[0]
    return u


def modes(found):
    return found[0], found[1] ** 2


FACTORS, START = linalg.splu(general(X)), np.ones(N)
TIGHT = {"atol": 1e-14, "btol": 1e-14}
CASES = {
    "spsolve": lambda x: (linalg.spsolve(general(x), x), linalg.spsolve(general(x).tocsr() * 1j, np.outer(x, [1, 2]))),
    "lists": assembled_in_lists,
    "edits": edited_between_solves,
    "inv": lambda x: linalg.inv(general(x)[:4, :4]),
    "splu": by_factors,
    "factorized": lambda x: linalg.factorized(general(x))(LOAD),
    "constant factors": lambda x: FACTORS.solve(x, "T"),
    "triangular": lambda x: linalg.spsolve_triangular(sparse.tril(general(x), format="csr"), x + 1),
    "cg": lambda x: linalg.cg(symmetric(x), LOAD + x, rtol=1e-12)[0],
    "cg from the solution": lambda x: linalg.cg(symmetric(x), x - X, rtol=1e-12)[0],
    "minres": lambda x: linalg.minres(symmetric(x), LOAD, shift=x[0], rtol=1e-13)[0],
    "others": lambda x: [
        solve(general(x), LOAD, rtol=1e-12)[0] for solve in (linalg.bicgstab, linalg.qmr, linalg.lgmres)
    ],
    "operator": lambda x: linalg.gmres(stencil(x), LOAD, rtol=1e-12)[0],
    "preconditioner": preconditioned,
    "lsqr": lambda x: [linalg.lsqr(a, x[: a.shape[0]], **TIGHT)[0] for a in (general(x)[:, :5], general(x)[:5])],
    "lsmr": lambda x: linalg.lsmr(general(x)[:5], LOAD[:5], damp=1 + x[0], maxiter=50, **TIGHT)[0],
    "eigsh": lambda x: modes(linalg.eigsh(symmetric(x), 2, v0=START)),
    "eigsh with a mass": lambda x: modes(linalg.eigsh(symmetric(x), 2, sparse.diags(2 + x).tocsc(), 0, v0=START)),
    "eigenvalues alone": lambda x: linalg.eigsh(symmetric(x), 3, which="SA", v0=START, return_eigenvectors=False),
    "svds": lambda x: linalg.svds(general(x), 1, v0=START, return_singular_vectors=False),
    "lobpcg": lambda x: linalg.lobpcg(symmetric(x), START[:, None], tol=1e-9, maxiter=200)[0],
    "expm_multiply": lambda x: linalg.expm_multiply(general(x) / 4, x, start=0.1, stop=0.5 + x[0], num=2),
    "expm_multiply at time 0": lambda x: linalg.expm_multiply(general(x) * x[2], LOAD),
}


@pytest.mark.parametrize("name", [pytest.param(x, marks=pytest.mark.thorough) if x == "svds" else x for x in CASES])
def test_case(name):
    assert_derivatives(CASES[name], X)


@pytest.mark.filterwarnings("ignore::scipy.sparse.linalg.MatrixRankWarning")
@pytest.mark.parametrize(
    ("solution", "reason"),
    [
        (lambda x: linalg.cg(symmetric(x), LOAD, maxiter=2)[0], "did not converge"),
        (lambda x: linalg.spsolve(sparse.diags(x, format="csc"), LOAD), "singular"),
        (lambda x: linalg.lsqr(sparse.diags(x), LOAD)[0], "full rank"),
        (lambda x: linalg.spilu(general(x)).solve(LOAD), "incomplete"),
        (lambda x: linalg.splu(general(x)).U.diagonal(), "factor U"),
    ],
)
def test_refusal(solution, reason):
    with pytest.raises(tinyad.UnsupportedError, match=reason):
        tinyad.grad(lambda x: solution(x).sum())(X)


def test_a_repeated_eigenvalue_has_no_vector_to_differentiate():
    def entry(x):
        matrix = sparse.diags([1.0, 2, 3, 4, 5, 6, 9, 9]) + sparse.diags([x[1:], x[1:]], [-1, 1])
        return linalg.eigsh(matrix, 1, v0=START)[1][6, 0] ** 2

    assert np.isnan(tinyad.grad(entry)(np.zeros(N))).any()


@pytest.mark.parametrize("form", ["csc", "csr"])
def test_third_derivative_of_a_direct_solve(form, recorded):
    def solved(k):
        matrix = sparse.csr_array(np.array([[k, 1], [0, k]])).asformat(form)
        return linalg.spsolve(matrix, np.array([0.0, 1]))[0]  # -1 / k**2

    assert tinyad.grad(tinyad.grad(tinyad.grad(solved)))(2.0) == pytest.approx(24 / 2**5)
