"""Products and contractions."""

from tests.lib.harness import raises, value_only

ROWS = [
    "x @ y, A @ u, x @ A, A @ C, F.T @ strided",
    "np.matmul(T, C), np.linalg.matmul(x, T), T[:, None] @ T.mT, T @ u",
    value_only("A32 @ A32.T, x32 @ A"),
    value_only("I @ I.T, Mask @ Mask.T, i8 @ i8, A[:, :0] @ C[:0], empty @ empty, Anan @ C"),
    value_only("M @= S; np.matmul(M, M, out=S); M, S"),
    value_only("np.dot(x, y), A.dot(C), np.dot(s, x), np.dot(C, T), np.dot(T, u)"),
    "np.inner(A, B), np.inner(x, s), np.vdot(A, F), np.outer(x, A), np.linalg.outer(x, u), np.vecdot(A, u)",
    value_only("np.linalg.vecdot(A, B, axis=0), np.kron(A[:2], M[:, :2]), np.kron(x, A)"),
    "np.tensordot(T, A), np.tensordot(T, C, 1), np.linalg.tensordot(T, T, axes=([1], [1])), np.tensordot(x, u, 0)",
    "np.cross(x[:3], y[:3]), np.cross(A[:3], x[:3], axisa=0, axisc=0), np.linalg.cross(A[:, :3], B[:, :3])",
    "np.einsum('ij,jk', A, C), np.einsum('ii', M), np.einsum('ii->i', M), np.einsum('ij->ji', A), np.einsum('ij->', A)",
    "np.einsum('bij,bkj->bik', T, T), np.einsum('...j,j', T, u), np.einsum('i,ij,j->j', x, A, u, optimize=True)",
    value_only(
        "np.einsum(A, [0, 1], C, [1, 2], M, [2, 3], [3, 0]), np.einsum('ij,ij->i', A, B[:1]), np.einsum('i,', x, s)"
    ),
    "[np.linalg.matrix_power(M / 3, a) for a in (3 * j[0], 5 * j[1], j[2])], np.linalg.matrix_power(I[:, :n], i[0])",
    value_only("np.linalg.multi_dot([x, A, C, y]), np.linalg.matrix_power(M, 3), np.linalg.matrix_power(M, 0)"),
    raises(ValueError, "A @ B"),
    raises(ValueError, "x @ s"),
    raises(ValueError, "np.einsum('ij,jk', A, B)"),
    raises(ValueError, "np.einsum('ij->k', A)"),
    raises(ValueError, "np.tensordot(A, B, 1)"),
    raises(ValueError, "np.cross(u, v)"),
]
