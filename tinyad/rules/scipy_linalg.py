"""A few routines of `scipy.linalg` that the compiler lacks, in terms of those that it has."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import linalg

from tinyad.recorder import unseen
from tinyad.recorder.calls import BY_TYPE, resolve
from tinyad.recorder.rules import is_active, replaces, unfollowed
from tinyad.rules._proxies import arguments_of, checked


@replaces(linalg.eig_banded)
def _banded_spectrum(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    given = arguments_of(original, args, kwargs) | {"overwrite_a_band": False}
    found, bands = unfollowed(original, **given), np.asarray(given["a_band"])
    values, count = found[0] if isinstance(found, tuple) else found, bands.shape[1]
    if given.get("lower"):
        matrix = sum(np.diag(band[: count - k], -k) for k, band in enumerate(bands[:count]))
    else:
        matrix = sum(np.diag(band[k:].conj(), -k) for k, band in enumerate(bands[::-1][:count]))
    every, vectors = np.linalg.eigh(matrix) if isinstance(found, tuple) else (np.linalg.eigvalsh(matrix), None)
    gaps = [abs(every[k : k + len(values)] - values).sum() for k in range(count - len(values) + 1)]
    chosen = np.argmin(gaps) + np.arange(len(values))
    values = checked(values, every[chosen], "scipy.linalg.eig_banded")
    if vectors is None:
        return values
    signs = np.sign(np.sum(vectors[:, chosen].conj() * found[1], 0).real)
    return values, checked(found[1], vectors[:, chosen] * signs, "scipy.linalg.eig_banded")


def _triangular_solve(original: Any, alpha: Any, a: Any, b: Any, side: int = 0, *args: Any, **options: Any) -> Any:
    """BLAS's own, which the inverse Wishart distribution calls."""
    if args or options.get("overwrite_b") or not is_active(alpha, a, b):
        return unseen.call_native(original, alpha, a, b, side, *args, **options)
    value, triangle = (
        unfollowed(original, alpha, a, b, side, **options),
        np.tril(a) if options.get("lower") else np.triu(a),
    )
    triangle = triangle.T if bool(options.get("trans_a")) != bool(side) else triangle
    proxy = np.linalg.solve(triangle, np.transpose(b)).T if side else np.linalg.solve(triangle, b)
    return checked(value, alpha * proxy, "scipy.linalg.blas.dtrsm")


BY_TYPE[type(linalg.blas.dtrsm)] = lambda routine: functools.partial(
    resolve(_triangular_solve) if routine is linalg.blas.dtrsm else unseen.call_native, routine
)
