"""The native kernels behind pandas' `rolling`, `expanding` and `ewm`. Each takes a column and its windows' bounds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from pandas._libs.window import aggregations

from tinyad.recorder.library.arrays import methods
from tinyad.recorder.rules import replaces, unfollowed, without_derivative
from tinyad.rules._proxies import arguments_of, checked
from tinyad.rules._ranges import STATISTICS, Statistic, along_rows, correlation, covariance, over_ranges

MAX_ELEMENTS = 20_000_000
"""Of all windows together, since each is copied."""
_TOO_MANY = f"Its windows hold over {MAX_ELEMENTS:,} numbers in all, and then only a sum or a mean has a derivative."
_ROLLING = "sum mean median_c min max first last var skew kurt quantile cov corr"


def _statistic(name: str, given: dict[str, Any]) -> Statistic:
    if name == "quantile":
        return along_rows(np.quantile, given["quantile"], method=given["interpolation"])
    if name == "var":
        return along_rows(np.var, ddof=given.get("ddof", 1))
    if name == "cov":
        return lambda x, y: covariance(x, y, given.get("ddof", 1))
    return correlation if name == "corr" else STATISTICS[name]


@replaces(*methods(" ".join(f"roll_{name}" for name in _ROLLING.split()), aggregations))
def _rolling(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    value, given = unfollowed(kernel, *args, **kwargs), arguments_of(kernel, args, kwargs)
    name, title = kernel.__name__.split("_")[1], f"pandas' {kernel.__name__}"
    columns = args[: 2 if name in ("cov", "corr") else 1]
    is_present = ~np.isnan(columns).any(axis=0)
    before = np.concatenate([[0], np.cumsum(is_present)])
    starts, ends = before[given["start"]], before[given["end"]]
    ends, present = np.where(np.isnan(value), starts, np.maximum(starts, ends)), [x[is_present] for x in columns]
    if np.sum(ends - starts) <= MAX_ELEMENTS:
        return checked(value, over_ranges(_statistic(name, given), starts, ends, *present), title, given)
    if name not in ("sum", "mean"):
        return without_derivative(value, title, given, advice=_TOO_MANY)
    totals = np.concatenate([[0.0], np.cumsum(present[0])])
    return checked(value, (totals[ends] - totals[starts]) / (name == "sum" or np.maximum(ends - starts, 1)), title)


@replaces(aggregations.roll_weighted_sum, aggregations.roll_weighted_mean)
def _weighted(kernel: Any, values: Any, weights: Any, minp: int) -> Any:
    value, is_present = np.asarray(unfollowed(kernel, values, weights, minp)), ~np.isnan(values)
    total, weight = (np.convolve(np.where(is_present, x, 0), weights[::-1])[: len(values)] for x in (values, 1.0))
    proxy = total / np.where(np.isnan(value), 1, weight) if "mean" in kernel.__name__ else total
    return checked(value, proxy, f"pandas' {kernel.__name__}", values, weights)


@replaces(aggregations.roll_apply)
def _applied(
    _: Any, obj: Any, start: Any, end: Any, minp: int, function: Any, raw: bool, args: Any, kwargs: Any
) -> Any:
    """The kernel's own loop, since the function must run only once for each window."""
    values, found = np.ascontiguousarray(obj), np.full(len(start), np.nan)
    for k, window in enumerate(map(slice, start.tolist(), end.tolist())):
        if np.count_nonzero(np.isfinite(values[window])) >= minp:
            found[k] = function(values[window] if raw else obj.iloc[window], *args, **kwargs)
    return found


def _steps(given: dict[str, Any], is_present: Any) -> Iterator[tuple[int, Any, Any]]:
    """For each row: its index, how much of the old weight is left, and the share of its own number in the new mean."""
    alpha, deltas = 1 / (1 + given["com"]), given.get("deltas")
    for start, end in zip(given["start"].tolist(), given["end"].tolist(), strict=True):
        weight, has_begun = 0.0, False
        for k in range(start, end):
            decay = 1 - alpha if is_present[k] or not given["ignore_na"] else 1.0
            decay = 0.0 if not has_begun else decay if deltas is None else decay ** deltas[k - 1]
            weight, share = weight * decay, 0.0
            if is_present[k]:
                own = 1.0 if given["adjust"] else alpha
                share = own / (weight + own) if has_begun else 1.0
                weight, has_begun = weight + own if given["adjust"] else 1.0, True
            yield k, decay, share


@replaces(aggregations.ewm)
def _exponential_mean(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    value, given = unfollowed(kernel, *args, **kwargs), arguments_of(kernel, args, kwargs)
    is_present, is_mean = ~np.isnan(args[0]), given.get("normalize", True)
    numbers, found, last = np.where(is_present, args[0], 0).tolist(), [0.0] * len(value), 0.0
    for k, decay, share in _steps(given, is_present.tolist()):
        found[k] = last = (1 - share) * last + share * numbers[k] if is_mean else decay * last + numbers[k]
    return checked(value, np.array(found), "pandas' ewm", given)


@replaces(aggregations.ewmcov)
def _exponential_covariance(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    value, given = unfollowed(kernel, *args, **kwargs), arguments_of(kernel, args, kwargs)
    is_present = ~np.isnan(given["input_x"]) & ~np.isnan(given["input_y"])
    xs, ys = (np.where(is_present, given[name], 0).tolist() for name in ("input_x", "input_y"))
    found, mean_x, mean_y, spread, squares = [0.0] * len(value), 0.0, 0.0, 0.0, 0.0
    for k, _, share in _steps(given, is_present.tolist()):
        dx, dy = xs[k] - mean_x, ys[k] - mean_y
        mean_x, mean_y, spread = mean_x + share * dx, mean_y + share * dy, (1 - share) * (spread + share * dx * dy)
        squares = (1 - share) ** 2 * squares + share**2  # of all rows' shares
        found[k] = spread if given["bias"] or squares >= 1 else spread / (1 - squares)
    return checked(value, np.array(found), "pandas' ewmcov", given)
