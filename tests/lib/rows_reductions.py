from tests.lib.harness import raises, value_only

ROWS = [
    "np.sum(A, axis=0)",
    "np.sin(x)",
    "np.sin(x32) * s",
    "A.T[1:]",
    "x[i] = y; x",
    "np.max(T, axis=(0,2), keepdims=True), np.var(A)",
    "np.pad(A, 2, 'reflect')",
    value_only("np.cumsum(ties)"),
    raises(IndexError, "x[n]"),
]
