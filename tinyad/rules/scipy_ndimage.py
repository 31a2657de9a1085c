"""The kernels under `scipy.ndimage`'s filters and interpolation. Each writes to an output, which may be its input."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyad.recorder.rules import follow_into, replaces, unfollowed
from tinyad.rules._correlation import along, correlation, extended
from tinyad.rules._linear import linear
from tinyad.rules._proxies import checked
from tinyad.rules._scipy_private import private

_NEAREST, _WRAP, _REFLECT, _MIRROR, _CONSTANT, _GRID_WRAP, _GRID_CONSTANT = range(7)
_PADDINGS = ("edge", "wrap", "symmetric", "reflect", "constant", "wrap", "constant")


def _rule(*names: str) -> Callable[[Any], Any]:
    return replaces(*private("image kernels", *names))


def _result(kernel: Any, args: Any, at: int) -> Any:
    """What the kernel would write to its argument `at`."""
    found = np.zeros(args[at].shape, args[at].dtype)
    unfollowed(kernel, *args[:at], found, *args[at + 1 :])
    return found


def _correlate(value: Any, x: Any, weights: Any, output: Any, mode: int, fill: Any, origins: Any) -> None:
    if value.dtype.kind == "f" and value.size:
        widths = [(m // 2 + origin, m - 1 - m // 2 - origin) for m, origin in zip(weights.shape, origins, strict=True)]
        value = correlation(extended(x, widths, _PADDINGS[mode], fill), weights, value)
    output[...] = value


@_rule("correlate")
def _correlate_nd(kernel: Any, *args: Any) -> None:
    _correlate(_result(kernel, args, 2), *args)


@_rule("correlate1d", "uniform_filter1d")
def _correlate_1d(kernel: Any, *args: Any) -> None:
    x, weights, axis, output, mode, fill, origin = args
    weights = along(weights if np.ndim(weights) else np.full(weights, 1 / weights), axis, x.ndim)
    origins = [origin * (k == axis) for k in range(x.ndim)]
    _correlate(_result(kernel, args, 3), x, weights, output, mode, fill, origins)


def _select(kernel: Any, args: Any, at: int, fill_at: int) -> None:
    """For a kernel that picks from its input, by size or by place. It is run on the input's ranks."""
    values, given = np.append(args[0], args[fill_at]), list(args)
    order, ranks = np.argsort(values, kind="stable"), np.zeros(len(values))
    ranks[order] = np.arange(len(values))
    given[0], given[at], given[fill_at] = ranks[:-1].reshape(args[0].shape), np.zeros(args[at].shape), float(ranks[-1])
    proxy = values[order[_result(kernel, given, at).astype(np.intp)]]
    args[at][...] = checked(_result(kernel, args, at), proxy, "a filter of scipy.ndimage", args)


@replaces(*private("rank kernels", "rank_filter"))
@_rule("min_or_max_filter1d", "min_or_max_filter", "rank_filter")
def _by_rank(kernel: Any, *args: Any) -> None:
    has_structure = kernel.__name__ == "min_or_max_filter" and args[2] is not None
    follow_into(kernel, *args) if has_structure else _select(kernel, args, 3, 5)


@_rule("fourier_filter", "fourier_shift")
def _fourier(kernel: Any, *args: Any) -> None:
    (x, parameters, size, axis, output, *kind), proxy = args, args[0]
    if kind == [2]:
        return follow_into(kernel, *args)  # type: ignore[no-any-return]
    for k, n in enumerate(x.shape):
        phases = np.pi * parameters[k] * (np.arange(n) / size if k == axis and size >= 0 else np.fft.fftfreq(n))
        factors = np.exp(-2j * phases) if not kind else np.sinc(phases / np.pi) if kind[0] else np.exp(-2 * phases**2)
        proxy = proxy * along(factors, k, x.ndim)
    output[...] = checked(_result(kernel, args, 4), proxy, "a Fourier filter of scipy.ndimage", args)


# Interpolation


@_rule("spline_filter1d")
def _prefilter(kernel: Any, x: Any, order: int, axis: int, output: Any, mode: int) -> None:
    def apply(x: Any, axis: int = axis) -> Any:
        return _result(kernel, (x, order, axis, np.zeros(x.shape), mode), 3)

    size, ndim = x.shape[axis], x.ndim

    def transpose(cotangent: Any) -> Any:
        if size < 64:  # SciPy's boundary terms are approximate, which shows on a short axis
            return np.moveaxis(np.tensordot(cotangent, apply(np.eye(size), 0), (axis, 0)), -1, axis)
        weights = np.ones(size)  # the filter is symmetric, once a sample that is its own mirror image counts half
        weights[[0, -1]] = 1 if mode in (_NEAREST, _REFLECT, _GRID_WRAP) else 0.5
        return apply(cotangent / along(weights, axis, ndim)) * along(weights, axis, ndim)

    output[...] = linear(apply, transpose)(x)


def _folded(indices: Any, size: int, mode: int) -> Any:
    """Into the array. In the mode that has a constant outside, `size` stands for that."""
    if mode == _GRID_CONSTANT:
        return np.where((indices < 0) | (indices >= size), size, indices)
    if mode in (_NEAREST, _GRID_WRAP) or size == 1:
        return indices % size if mode == _GRID_WRAP else np.clip(indices, 0, size - 1)
    period, shift = (2 * size, 1) if mode == _REFLECT else (2 * size - 2, 0)
    return np.minimum(indices % period, period - shift - indices % period)


def _taps(at: Any, size: int, order: int, mode: int) -> list[tuple[Any, Any]]:
    """The indices and the weights of the uniform B-splines that cover these coordinates."""
    if mode == _WRAP and size > 1:
        at = at - (size - 1) * np.where((at < 0) | (at > size - 1), np.floor(at / (size - 1)), 0).astype(np.intp)
    at = at if order % 2 else at + 0.5
    cell = np.floor(np.nan_to_num(at)).astype(np.intp)
    if mode == _CONSTANT and order == 1:
        cell = np.minimum(cell, size - 2)  # on the last sample, the slope is the one from inside
    offset, weights = at - cell, [1.0]
    for degree in range(1, order + 1):
        rising = [0.0, *(weight * (offset + (degree - 1 - k)) for k, weight in enumerate(weights))]
        falling = [*(weight * ((k + 1) - offset) for k, weight in enumerate(weights)), 0.0]
        weights = [(a + b) / degree for a, b in zip(rising, falling, strict=True)]
    return [(_folded(cell - order // 2 + k, size, mode), weight) for k, weight in enumerate(weights)]


def _weighted(x: Any, taps: list[Any], index: tuple[Any, ...] = ()) -> Any:
    return sum(weight * _weighted(x, taps[1:], (*index, at)) for at, weight in taps[0]) if taps else x[index]


def _resample(kernel: Any, args: Any, at: int, coordinates: Any) -> None:
    x, (output, order, mode, fill, padding) = args[0], args[at : at + 5]
    if not order:
        return _select(kernel, args, at, at + 3)
    pairs = [(along_axis + padding, size) for along_axis, size in zip(coordinates, x.shape, strict=True)]
    samples = extended(x, [(0, 1)] * x.ndim, "constant", fill) if mode == _GRID_CONSTANT else x
    proxy = _weighted(samples, [_taps(along_axis, size, order, mode) for along_axis, size in pairs])
    for along_axis, size in pairs if mode == _CONSTANT else ():
        proxy = np.where((along_axis < 0) | (along_axis > size - 1), fill, proxy)
    output[...] = checked(_result(kernel, args, at), proxy, "an interpolation of scipy.ndimage", args)


@_rule("geometric_transform")
def _transform(kernel: Any, *args: Any) -> None:
    x, mapping, coordinates, matrix, offset, output, *options, extra, named = args
    if mapping is not None:
        points = np.array([mapping(index, *extra, **named) for index in np.ndindex(output.shape)], float)
        coordinates = np.ascontiguousarray(points.T).reshape(-1, *output.shape)
        args = (x, None, coordinates, None, None, output, *options, None, None)
    elif matrix is not None:
        grid = np.indices(output.shape, sparse=True)
        coordinates = [sum(map(np.multiply, row, grid), start) for row, start in zip(matrix, offset, strict=True)]
    _resample(kernel, args, 5, list(coordinates))


@_rule("zoom_shift")
def _zoom_and_shift(kernel: Any, *args: Any) -> None:
    (_, zooms, shifts, output, *_), half, coordinates = args, 0.5 * args[-1], []
    for k, at in enumerate(np.indices(output.shape, float, sparse=True)):
        at = at if shifts is None else at + shifts[k]
        coordinates.append(at if zooms is None else (at + half) * zooms[k] - half)
    _resample(kernel, args, 3, coordinates)
