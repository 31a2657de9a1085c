"""Sorting, searching, quantiles, sets and histograms."""

from tests.lib.harness import raises, refused, value_only

ROWS = [
    "np.sort(x), np.sort(A, 0), np.argsort(F), x32.argsort(), np.sort(empty)",
    value_only(
        "np.sort(edges), np.argsort(edges, kind='stable'), "
        "np.argsort(ties, stable=True), np.sort(I, None), np.sort(mask)"
    ),
    value_only("a = np.round(9 * np.sin(np.arange(57 * n))); np.argsort(a, kind='stable')"),
    "A[:, ::-1].sort(); A",
    "np.partition(u, k)[k], x[np.argpartition(x, -1)[-1]], y.argpartition(0)[0]",
    "x.partition(1); a = x[1]; x[:] = 0; a",
    raises(ValueError, "np.partition(x, n)"),
    "np.lexsort((x, i)), np.lexsort(I)",
    "np.searchsorted(rising, A), rising.searchsorted(rising, 'right'), "
    "np.searchsorted(rising, s), np.searchsorted(empty, x)",
    "np.searchsorted(np.sort(edges), edges), "
    "np.searchsorted(x, k, sorter=np.argsort(x)), np.searchsorted([0, 1, 2], i)",
    "np.digitize(A, rising), np.digitize(rising, rising[::-1]), np.digitize(rising[1], rising, right=True)",
    raises(ValueError, "np.digitize(x, [0, 2, 1])"),
    "np.interp(A, rising, y), np.interp(s, rising, y), np.interp(3 * x, rising, i, s, t), np.interp(x32, [0], [s])",
    "np.interp(3 * x, rising, y, period=4.1)",
    value_only(
        "np.interp(rising, rising, y), "
        "np.interp(edges, [-1, 0, 0, 1, 1], [1, 2, 3, 4, 5]), np.interp(x, [0, 1], [np.inf] * 2)"
    ),
    raises(ValueError, "np.interp(x, rising, u)"),
    "np.median(x), np.median(A, 1, keepdims=True), np.median(T, (0, 2))",
    value_only("np.median(Anan, 1), np.median(I), np.median(x32), np.median(empty), np.nanmedian(Anan, 0)"),
    "np.quantile(A, s), np.percentile(A, [0, 30, 100], axis=0), np.nanquantile(Anan, p, 1, keepdims=True)",
    value_only(
        "np.quantile(x32, 0.3), np.quantile(x32, p), np.quantile(i, 1), "
        "np.nanpercentile(xnan, 50), np.quantile(xnan, s)"
    ),
    value_only(
        "[np.quantile(I, p, method=how) for how in ('lower', 'higher', 'nearest', 'midpoint', 'hazen', 'weibull')]"
    ),
    raises(ValueError, "np.percentile(x, 101)"),
    refused("inverted_cdf", "np.quantile(x, s, method='inverted_cdf')"),
    "np.unique(x), np.unique(I, True, True, True), np.unique(I[:, :2] % 2, axis=0, return_inverse=True)",
    value_only("np.unique(np.tile(edges, 2), return_counts=True), np.unique(empty), np.unique(Anan, equal_nan=False)"),
    "np.isin(I, i), np.isin(edges, edges[::2]), np.isin(k, [1, 2], invert=True), np.isin(x, [])",
    "np.union1d(i, j), np.intersect1d(I, i), np.setdiff1d(I, j)",
    "np.bincount(i), np.bincount(i, x, minlength=m), np.bincount(i[:0]), np.bincount(mask, weights=x32)",
    raises(ValueError, "np.bincount(j)"),
    raises(ValueError, "np.bincount(i, u)"),
    "np.histogram(A, 3, weights=B), np.histogram(x, rising), np.histogram(A, n, (-1, s), density=True)",
    value_only(
        "np.histogram(I, 4), np.histogram(A32, k), np.histogram(empty, 2), "
        "np.histogram(Anan, [-1, 0, 1]), np.histogram(0 * x, 3)"
    ),
    "np.histogram_bin_edges(x, m), np.histogram2d(x, y, (2, 3), weights=z)",
    "np.histogramdd(C[:, :2], [rising, 2], density=True), np.histogram2d(x, y, rising)",
    raises(ValueError, "np.histogram(xnan)"),
    raises(ValueError, "np.histogram(x, [1, 0])"),
    refused("bins='auto'", "np.histogram(x, 'auto')"),
]
