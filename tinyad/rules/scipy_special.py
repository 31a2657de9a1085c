"""Special functions of complex numbers, and the Legendre functions. Real ufuncs are the rows of `tinyad.ir.special`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from tinyad.api.custom import custom_derivative
from tinyad.api.transforms import stop_gradient
from tinyad.ir.special.normal import DAWSON_TAIL
from tinyad.recorder.elementwise import COMPLEX_PROXIES
from tinyad.recorder.rules import derivative_order, follow_into, is_active, replaces, unfollowed
from tinyad.rules._proxies import checked

Change = Callable[..., Any]
"""`change(dz, value, *args)` is the differential in the last of those arguments. The others have no derivative."""

_ROOT_PI = np.sqrt(np.pi)


def _with_change(function: Any, change: Change, position: int, /, *args: Any, **kwargs: Any) -> Any:
    before, after = args[:position], args[position + 1 :]
    if len(args) <= position or "out" in kwargs or len(args) > getattr(function, "nin", 3) or is_active(before, after):
        return follow_into(function, *args, **kwargs)
    at = custom_derivative(lambda z: function(*before, z, *after, **kwargs))
    at.defjvp(lambda point, by: (at(*point), change(by[0], at(*point), *before, *point)))
    return at(np.asarray(args[position]) + 0.0)


def _always_complex(function: Any, change: Change) -> None:
    position = getattr(function, "nin", 1) - 1
    replaces(function)(lambda original, *args, **kwargs: _with_change(original, change, position, *args, **kwargs))


def _when_complex(function: Any, change: Change) -> None:
    COMPLEX_PROXIES[function] = lambda *args: _with_change(function, change, function.nin - 1, *args)


def _of_neighbours(function: Any, below: int, above: int) -> Change:
    """For a Bessel function."""
    return lambda dz, out, v, z: (below * function(v - 1, z) + above * function(v + 1, z)) / 2 * dz


def _of_scaled(unscaled: Change, scaling: Callable[[Any, Any], Any], growth: Callable[[Any], Any]) -> Change:
    """`scaling(z, dz)` is the differential of the logarithm of the factor that scales a Bessel function.

    Far out, that cancels the function's own growth, and Hankel's expansion takes over. The function is then a multiple
    of `exp(growth(z) * z) / sqrt(z)`. The growth is 0 where two such terms compete.
    """

    def change(dz: Any, out: Any, v: Any, z: Any) -> Any:
        near, rate = unscaled(dz, out, v, z) + out * scaling(z, dz), growth(z)
        is_far = (rate != 0) & (abs(stop_gradient(z)) > np.maximum(30, np.square(v, dtype=float)))
        if not np.any(is_far):
            return near
        small, order, terms = 1 / np.where(is_far, z, 1), np.where(is_far, v, 0.0), [1.0]
        ratio = small / np.where(is_far, rate, 1)
        for k in range(1, 20):
            terms.append(terms[-1] * ratio * (((k - 0.5) ** 2 - order**2) / (2 * k)))
        slope = -small * (0.5 + sum(k * term for k, term in enumerate(terms)) / sum(terms))
        return np.where(is_far, out * (slope * dz + (rate * dz + scaling(z, dz))), near).astype(near.dtype)

    return change


def _side(x: Any, margin: float) -> Any:
    return np.sign(x) * (abs(x) > margin)


def _is_off_the_cut(z: Any, side: int) -> Any:
    """A Hankel function has a second term beside the negative axis, except on this side of it."""
    return (np.real(z) > 0) | (side * np.imag(z) > 0) | (abs(np.imag(z)) > 20)


def _faddeeva_slope(z: Any, is_dawson: bool = False) -> Any:
    """That of `wofz` or `dawsn`. The two terms of each cancel far out, so there it is a series and a Gaussian.

    `wofz(z)` is `exp(-z * z) + 2j / sqrt(pi) * dawsn(z)`, and off the real axis `dawsn` gains a Gaussian of its own.
    """
    z, fixed = z + np.complex128(0), stop_gradient(z)  # single precision would lose too much on the way out
    near = 1 - 2 * z * special.dawsn(z) if is_dawson else 2j / _ROOT_PI - 2 * z * special.wofz(z)
    if not np.any(is_far := abs(fixed) > 7):
        return near
    square = (1 / np.where(is_far, z, 1)) ** 2
    series = square * functools.reduce(lambda rest, c: rest * square + c, DAWSON_TAIL[::-1])
    side = _side(np.imag(fixed), 1)
    weight = -1j * _ROOT_PI * side if is_dawson else 2 * (side - 1)
    kept = np.where(is_far & (weight != 0) & (abs(np.real(fixed)) - abs(np.imag(fixed)) < 30), z, 0)
    return np.where(is_far, series * (1 if is_dawson else 2j / _ROOT_PI) + weight * kept * np.exp(-kept * kept), near)


def _times(slope: Callable[[Any], Any]) -> Change:
    return lambda dz, out, z: np.asarray(slope(z) * dz).astype(np.result_type(out))


_always_complex(special.lambertw, lambda dz, w, z: np.exp(-w) / (1 + w) * dz)
_always_complex(special.wofz, _times(_faddeeva_slope))

_ALONG_IMAGINARY = (lambda z, dz: -np.sign(np.imag(z)) * np.imag(dz), lambda z: -1j * _side(np.imag(z), 20))
for _register, _name, _signs, (_scaling, _growth) in (
    (_always_complex, "hankel1", (1, -1), (lambda z, dz: -1j * dz, lambda z: 1j * _is_off_the_cut(z, 1))),
    (_always_complex, "hankel2", (1, -1), (lambda z, dz: 1j * dz, lambda z: -1j * _is_off_the_cut(z, -1))),
    (_when_complex, "jv", (1, -1), _ALONG_IMAGINARY),
    (_when_complex, "yv", (1, -1), _ALONG_IMAGINARY),
    (_when_complex, "iv", (1, 1), (lambda z, dz: -np.sign(np.real(z)) * np.real(dz), lambda z: _side(np.real(z), 20))),
    (_when_complex, "kv", (-1, -1), (lambda z, dz: dz, lambda z: -1)),
):
    _function, _scaled = getattr(special, _name), getattr(special, f"{_name}e")
    _register(_function, _of_neighbours(_function, *_signs))
    _register(_scaled, _of_scaled(_of_neighbours(_scaled, *_signs), _scaling, _growth))

_when_complex(special.erf, lambda dz, out, z: 2 / _ROOT_PI * np.exp(-z * z) * dz)
_when_complex(special.erfc, lambda dz, out, z: -2 / _ROOT_PI * np.exp(-z * z) * dz)
_when_complex(special.erfi, lambda dz, out, z: 2 / _ROOT_PI * np.exp(z * z) * dz)
_when_complex(special.erfcx, _times(lambda z: 1j * _faddeeva_slope(1j * z)))
_when_complex(special.dawsn, _times(lambda z: _faddeeva_slope(z, is_dawson=True)))
_when_complex(special.exp1, lambda dz, out, z: -np.exp(-z) / z * dz)
_when_complex(special.expi, lambda dz, out, z: np.exp(z) / z * dz)
_when_complex(special.gamma, lambda dz, out, z: out * special.psi(z) * dz)
_when_complex(special.loggamma, lambda dz, out, z: special.psi(z) * dz)
_when_complex(special.hyp1f1, lambda dz, out, a, b, z: a / b * special.hyp1f1(a + 1, b + 1, z) * dz)
_when_complex(special.hyp2f1, lambda dz, out, a, b, c, z: a * b / c * special.hyp2f1(a + 1, b + 1, c + 1, z) * dz)


@replaces(type(special.sph_harm_y).__call__)
def _legendre(original: Any, function: Any, *args: Any, diff_n: int = 0, **kwargs: Any) -> Any:
    """SciPy gives their first two derivatives, along a first axis."""
    if function is special.sph_harm_y and not diff_n:
        n, m, theta, phi = args
        proxy = special.sph_legendre_p(n, m, theta)[0] * np.exp(1j * np.asarray(m) * phi)
        return checked(unfollowed(original, function, *args), proxy, "scipy.special.sph_harm_y")
    if function in (special.sph_harm_y, special.sph_harm_y_all) or diff_n + derivative_order() > 2:
        return follow_into(original, function, *args, diff_n=diff_n, **kwargs)
    change = np.asarray(args[-1]) - stop_gradient(np.asarray(args[-1]))
    slopes = unfollowed(original, function, *args, diff_n=diff_n + derivative_order(), **kwargs)
    terms = (slopes[k : k + diff_n + 1] * change**k / math.factorial(k) for k in range(1, derivative_order() + 1))
    return sum(terms, slopes[: diff_n + 1])
