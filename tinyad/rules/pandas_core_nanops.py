"""The statistics of whole columns that pandas computes natively."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from pandas._libs import algos

from tinyad.recorder.library.arrays import methods
from tinyad.recorder.rules import replaces, unfollowed
from tinyad.rules._proxies import checked
from tinyad.rules._ranges import STATISTICS, correlation, covariance


@replaces(algos.nancorr)
def _pairwise(kernel: Any, table: Any, cov: bool = False, minp: int | None = None) -> Any:
    value, is_present = unfollowed(kernel, table, cov, minp), np.isfinite(table)
    found = np.zeros(value.shape)
    for i, j in itertools.combinations_with_replacement(range(len(value)), 2):
        if not np.isnan(value[i, j]):
            rows = is_present[:, i] & is_present[:, j]
            found[i, j] = found[j, i] = (covariance if cov else correlation)(table[rows, i], table[rows, j])
    return checked(value, found, "pandas' nancorr", table)


@replaces(*methods("scalar_skew scalar_kurt axis_skew axis_kurt", algos))
def _shape(kernel: Any, values: Any, *args: Any) -> Any:
    value, mask = unfollowed(kernel, values, *args), args[-1]
    is_present = ~np.isnan(values) if mask is None else ~mask
    lines = zip(*(np.atleast_2d(x if x.ndim == 1 or args[0] else x.T) for x in (values, is_present)), strict=True)
    statistic, is_known = STATISTICS[kernel.__name__.split("_")[1]], ~np.isnan(np.atleast_1d(value))
    found = [statistic(line[kept]) if is_known[k] else 0.0 for k, (line, kept) in enumerate(lines)]
    return checked(value, np.array(found), f"pandas' {kernel.__name__}", values)
