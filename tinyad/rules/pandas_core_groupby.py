"""The native kernels behind pandas' `groupby` and `resample`. Each fills `out` from `values` and their `labels`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from pandas._libs import groupby

from tinyad.recorder.library.arrays import methods
from tinyad.recorder.rules import follow_into, replaces, unfollowed
from tinyad.rules._proxies import arguments_of, checked
from tinyad.rules._ranges import STATISTICS, Statistic, along_rows, blocks, over_ranges

Given = dict[str, Any]
Proxy = Callable[[str, Given, Any], Any]

_RUNNING = {"cumsum": np.add, "cumprod": np.multiply, "cummin": np.minimum, "cummax": np.maximum}


def _fills(names: str) -> Callable[[Proxy], Proxy]:
    """`proxy(name, arguments by name, is_known)` must be like `out` where pandas has found a number for that."""

    def register(proxy: Proxy) -> Proxy:
        @replaces(*methods(" ".join(f"group_{name}" for name in names.split()), groupby))
        def rule(kernel: Any, /, *args: Any, **kwargs: Any) -> None:
            given = arguments_of(kernel, args, kwargs)
            out, missing = given["out"], given.get("result_mask")
            if given["values"].dtype.kind not in "fc":
                return follow_into(kernel, *args, **kwargs)  # type: ignore[no-any-return]
            unfollowed(kernel, *args, **kwargs)
            is_known = ~np.isnan(out) if missing is None else ~np.isnan(out) & (missing == 0)
            found = proxy(kernel.__name__.split("_")[1], given, is_known)
            out[is_known] = checked(out[is_known], found[is_known], f"pandas' {kernel.__name__}", given)

        return proxy

    return register


def _groups(given: Given) -> Iterator[tuple[Any, Any, Any, Any]]:
    """For each column: itself, its rows that have a number, sorted by group, and each group's range of those."""
    labels, mask = given["labels"], given.get("mask")
    labels = np.sort(labels) if "starts" in given else labels  # for quantiles, the values have been sorted
    values, order = given["values"].reshape(len(labels), -1), np.argsort(labels, kind="stable")
    is_missing = np.isnan(values) if mask is None else mask.reshape(values.shape) != 0
    every = np.arange(max(labels.max() + 1, given.get("ngroups") or len(given["out"])))
    for k in range(values.shape[1]):
        rows = order[~is_missing[order, k]]
        yield values[:, k], rows, np.searchsorted(labels[rows], every), np.searchsorted(labels[rows], every, "right")


def _statistics(name: str, given: Given) -> list[Statistic]:
    """Those that fill the columns of `out` for one column of `values`."""
    if name == "ohlc":
        return [STATISTICS[each] for each in ("first", "max", "min", "last")]
    if name == "quantile":
        return [along_rows(np.quantile, q, method=given["interpolation"]) for q in given["qs"]]
    if name == "nth":
        return [lambda block: block[:, given.get("rank", 1) - 1]]
    if name == "var":
        spread = along_rows(np.var if given.get("name", "var") == "var" else np.std, ddof=given.get("ddof", 1))
        return [(lambda block: spread(block) / block.shape[1] ** 0.5) if given.get("name") == "sem" else spread]
    return [STATISTICS[name]]


@_fills("sum prod mean median_float64 min max nth last var skew kurt ohlc quantile")
def _aggregated(name: str, given: Given, is_known: Any) -> Any:
    columns: list[Any] = []
    for column, rows, starts, ends in _groups(given):
        for statistic in _statistics(name, given):
            known_ends = np.where(is_known[:, len(columns)], ends, starts)
            columns.append(over_ranges(statistic, starts, known_ends, column[rows]))
    return np.column_stack(columns)


@_fills(" ".join(_RUNNING))
def _running(name: str, given: Given, is_known: Any) -> Any:
    found, accumulate = np.zeros_like(given["out"]), functools.partial(_RUNNING[name].accumulate, axis=1)
    for k, (column, rows, starts, ends) in enumerate(_groups(given)):
        for _, block in blocks(starts, ends):
            found[rows[block], k] = accumulate(column[rows[block]])
    return found
