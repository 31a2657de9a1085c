"""Statistics of many ranges of one column, such as a table's groups or moving windows.

Ranges of one length are the rows of a block, so each statistic here is NumPy along the last axis.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Statistic = Callable[..., Any]


def blocks(starts: Any, ends: Any) -> Iterator[tuple[Any, Any]]:
    """For each length but 0: which ranges have it, and a row of indices for each of those."""
    lengths = ends - starts
    for length in np.unique(lengths[lengths > 0]).tolist():
        chosen = np.flatnonzero(lengths == length)
        yield chosen, starts[chosen, None] + np.arange(length)


def over_ranges(statistic: Statistic, starts: Any, ends: Any, *columns: Any) -> Any:
    """0 for an empty range."""
    found = np.zeros(len(starts), columns[0].dtype)
    for chosen, rows in blocks(starts, ends):
        found[chosen] = statistic(*(column[rows] for column in columns))
    return found


def along_rows(function: Statistic, *args: Any, **options: Any) -> Statistic:
    return lambda block: function(block, *args, axis=-1, **options)


def _centred(block: Any) -> Any:
    return block - block.mean(axis=-1, keepdims=True)


def covariance(x: Any, y: Any, ddof: int = 1) -> Any:
    return np.sum(_centred(x) * _centred(y), axis=-1) / (x.shape[-1] - ddof)


def correlation(x: Any, y: Any) -> Any:
    return covariance(x, y, 0) / np.sqrt(covariance(x, x, 0) * covariance(y, y, 0))


def _standard_moment(block: Any, order: int) -> Any:
    return np.mean(_centred(block) ** order, axis=-1) / np.var(block, axis=-1) ** (order / 2)


def skewness(block: Any) -> Any:
    """Corrected for the size of the sample, as is `kurtosis`."""
    n = block.shape[-1]
    return _standard_moment(block, 3) * (n * (n - 1)) ** 0.5 / (n - 2)


def kurtosis(block: Any) -> Any:
    n = block.shape[-1]
    return ((n + 1) * _standard_moment(block, 4) - 3 * (n - 1)) * (n - 1) / ((n - 2) * (n - 3))


STATISTICS: dict[str, Statistic] = {
    **{function.__name__: along_rows(function) for function in (np.sum, np.prod, np.mean, np.median, np.min, np.max)},
    "first": lambda block: block[:, 0],
    "last": lambda block: block[:, -1],
    "skew": skewness,
    "kurt": kurtosis,
}
