"""Dense linear algebra, of NumPy and of SciPy. Small matrices are written out, and the others go to LAPACK."""

import numpy as np

from tests.lib.harness import raises, refused, value_only

ROWS = [
    "np.linalg.norm(x), np.linalg.norm(T), [np.linalg.norm(x, order) for order in (1, 3, np.inf, -np.inf, 0)]",
    "np.linalg.norm(A, axis=1, keepdims=True), [np.linalg.norm(A, order) for order in ('fro', 1, np.inf, 2, 'nuc')]",
    "np.linalg.vector_norm(T, axis=(0, 2), ord=3), np.linalg.matrix_norm(T), np.linalg.norm(T, 1, (2, 1))",
    value_only("np.linalg.norm(x32), np.linalg.norm(I), np.linalg.norm(xnan), np.linalg.norm(empty)"),
    "np.linalg.solve(M, x), np.linalg.solve(M[::-1], T)",
    "np.linalg.inv(M), np.linalg.matrix_power(M, -1)",
    "np.linalg.det(M), np.linalg.slogdet(M[::-1]), np.linalg.det(T[:, :, :n])",
    "np.linalg.cholesky(S), np.linalg.cholesky(S, upper=True)",
    "w, V = np.linalg.eigh(M); w, V * V, np.linalg.eigvalsh(M, 'U')",
    value_only("np.linalg.eigh(M), np.linalg.eigh(M, 'U'), np.linalg.svd(A), np.linalg.solve(I[:, :n], x32)"),
    value_only("X = A32[:, :n]; np.linalg.inv(X @ X.T + 9 * np.eye(n, dtype=X.dtype)), np.linalg.det(M[:0, :0])"),
    "np.linalg.svd(A, full_matrices=False), np.linalg.svdvals(C)",
    "np.linalg.qr(C), np.linalg.qr(A, 'r')",
    "np.linalg.pinv(A), np.linalg.lstsq(C, u)",
    "np.polyfit(rising, y, 2), np.polyfit(rising, A, 1, w=p)",
    raises(np.linalg.LinAlgError, "M[1] = 0; np.linalg.solve(M, x)"),
    raises(np.linalg.LinAlgError, "np.linalg.inv(A)"),
    raises(np.linalg.LinAlgError, "np.linalg.det(x)"),
    raises(np.linalg.LinAlgError, "np.linalg.cholesky(-S)"),
    raises(ValueError, "np.linalg.solve(M, u)"),
    raises(ValueError, "np.linalg.norm(T, 2)"),
    """
try:
    L = np.linalg.cholesky(S - 9 * np.eye(n))
except np.linalg.LinAlgError:
    L = S * s
L
    """,
    refused("mode='complete'", "np.linalg.qr(A, 'complete')"),
    # SciPy
    "scipy.linalg.solve_triangular(M, x), scipy.linalg.solve_triangular(M, A, 'T', True, unit_diagonal=True)",
    "c = scipy.linalg.cho_factor(S); c, scipy.linalg.cho_solve(c, x)",
    "scipy.linalg.cho_solve((M, True), A), scipy.linalg.cholesky(S)",
    "scipy.linalg.solve(M, x, transposed=True), scipy.linalg.solve(M, x, assume_a='sym')",
    value_only("scipy.linalg.solve(S, A, assume_a='pos'), scipy.linalg.solve(M, x, assume_a='lower triangular')"),
    value_only("scipy.linalg.inv(M), scipy.linalg.det(M), scipy.linalg.norm(A, 1, 0), scipy.linalg.eigh(M)"),
    "lu = scipy.linalg.lu_factor(M[::-1]); lu, scipy.linalg.lu_solve(lu, x)",
    value_only("scipy.linalg.lu_solve(scipy.linalg.lu_factor(M[::-1]), A, trans=1), scipy.linalg.eigh(M, S)"),
    "scipy.linalg.solve_banded((1, 1), C[:3], x), scipy.linalg.solve_banded((0, 2), C[:3], A[:, :2])",
    "scipy.linalg.expm(M / 4), scipy.linalg.eigvalsh(M, S)",
    raises(ValueError, "scipy.linalg.solve_triangular(M, xnan)"),
    raises(ValueError, "scipy.linalg.solve_banded((1, 0), C[:3], x)"),
    raises(np.linalg.LinAlgError, "scipy.linalg.solve_triangular(M - np.diag(np.diag(M)), x)"),
    raises(np.linalg.LinAlgError, "scipy.linalg.cho_factor(-S)"),
]
