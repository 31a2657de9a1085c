"""The library functions that may be evaluated while compiling: their result depends on their arguments alone, and they
change nothing. Whatever is not listed here is taken to be impure."""

from __future__ import annotations

import inspect
import re
import sys
from types import BuiltinFunctionType, MethodDescriptorType
from typing import Any

import numpy as np

from tinyad.frontend import registry

_FUNCTIONS = r"[a-z]\w*"  # all of a module that holds nothing but mathematics
_PURE = {
    "builtins": "bin|bytes|chr|hex|oct|ord",
    "math": _FUNCTIONS,
    "cmath": _FUNCTIONS,
    "operator": "concat|countOf|indexOf|length_hint",
    "numpy": (
        "array_equiv|asarray_chkfinite|base_repr|binary_repr|c?longdouble|dtype|[fi]info|float(16|128)|i0|isdtype|"
        "issubdtype|kaiser|min_scalar_type|mintypecode|(un)?packbits|polydiv|promote_types|real_if_close|roots|setxor1d|"
        r"sort_complex|u?longlong|uint(64|p)?|unique_\w+"
    ),
    "numpy.fft": r"i?[rh]?fft\w*",
    "numpy.lib.scimath": _FUNCTIONS,
    "numpy.linalg": _FUNCTIONS,
    **{
        f"numpy.polynomial.{family}": rf"{prefix}\w+"
        for family, prefix in (
            ("chebyshev", "cheb"), ("hermite", "herm"), ("hermite_e", "herme"), ("laguerre", "lag"),
            ("legendre", "leg"), ("polynomial", "poly"),
        )
    },
    "scipy.constants": "convert_temperature|lambda2nu|nu2lambda|precision|unit|value",
    "scipy.fft": r"i?([rh]?fft|d[cs]t)\w*|(next|prev)_fast_len",
    "scipy.integrate": "(cumulative_)?(simpson|trapezoid)|(fixed_)?quad|lebedev_rule|newton_cotes|romb",
    "scipy.interpolate": "(barycentric|krogh|pchip)_interpolate|griddata|interpn|splev|splint|splrep",
    "scipy.linalg": rf"(?!get_){_FUNCTIONS}",
    "scipy.ndimage": _FUNCTIONS,
    "scipy.signal": rf"(?!choose_){_FUNCTIONS}",
    "scipy.signal.windows": _FUNCTIONS,
    "scipy.sparse": "block_(array|diag)|bmat|(diags|eye|coo|cs[cr])(_array|_matrix)?|[hv]stack|identity|kron|spdiags",
    "scipy.spatial.distance": _FUNCTIONS,
    "scipy.special": rf"(?![gs]eterr|errstate){_FUNCTIONS}",
}  # fmt: skip
"""By public module. A function that takes a seed is left out wherever it is."""
_CALLABLES = (BuiltinFunctionType, MethodDescriptorType, np.ufunc)
_SEEDS = {"rng", "seed", "random_state"}
_IMMUTABLE = (str, bytes, int, float, complex, range, frozenset, slice)
_SPARSE_METHODS = re.compile("astype|copy|diagonal|sum|to(array|bsr|coo|csc|csr|dia)|transpose")
_SET_QUERIES = frozenset(dir(frozenset))
_NUMPY_METHODS = re.compile(
    "astype|conj(ugate)?|is_integer|as_integer_ratio|bit_count|hex|item|newbyteorder|round|tolist"
    "|accumulate|outer|reduce|reduceat"
)


def is_pure(function: Any) -> bool:
    name = getattr(function, "__name__", None) if isinstance(function, _CALLABLES) or _is_librarys(function) else None
    if not isinstance(name, str):
        return False
    owner = getattr(function, "__self__", None)
    if isinstance(function, MethodDescriptorType):  # as in `str.upper`
        return function.__objclass__ in _IMMUTABLE
    if str(type(owner).__module__).startswith(
        "scipy.sparse"
    ):  # made of constants, since the caller's matrices are staged
        return bool(_SPARSE_METHODS.fullmatch(name))
    if type(owner) is set:
        return name in _SET_QUERIES
    if isinstance(owner, np.generic | np.dtype) or (isinstance(owner, np.ufunc) and is_pure(owner)):
        return bool(_NUMPY_METHODS.fullmatch(name))
    if isinstance(function, BuiltinFunctionType) and (
        isinstance(owner, _IMMUTABLE) or any(owner is cls for cls in _IMMUTABLE)
    ):
        return True
    return _is_listed(function, name) and not _takes_a_seed(function)


def _is_librarys(function: Any) -> bool:
    return callable(function) and registry.package_of(function) in registry.LIBRARY_PACKAGES


def _is_listed(function: Any, name: str) -> bool:
    """A name proves nothing, since the user can give any to a ufunc, so the function must be found under it."""
    if isinstance(function, np.ufunc):
        namespaces = [vars(sys.modules[module]) for module in ("numpy", "scipy.special") if module in sys.modules]
        return any(space.get(name) is function for space in namespaces)
    return any(
        re.fullmatch(pattern, name) and module in sys.modules and vars(sys.modules[module]).get(name) is function
        for module, pattern in _PURE.items()
    )


def _takes_a_seed(function: Any) -> bool:
    try:
        return not _SEEDS.isdisjoint(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # native code
        return False
