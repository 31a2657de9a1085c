"""The private parts of SciPy that rules depend on.

A kernel that a version of SciPy lacks is left out, and a new one has no rule, so a derivative through it is refused.
"""

from __future__ import annotations

import importlib
from typing import Any

_PLACES = {
    "fft back end": ["fft._backend"],
    "fft kernels": ["fft._pocketfft.pypocketfft", "fft._duccfft.pyduccfft"],
    "sparse kernels": ["sparse._sparsetools"],
    "list kernels": ["sparse._csparsetools"],
    "list matrices": ["sparse._lil"],
    "matrices": ["sparse._compressed", "sparse._coo", "sparse._bsr"],
    "block sizes": ["sparse._spfuncs"],
    "bracketing": ["optimize._chandrupatla"],
    "distributions": ["stats._multivariate", "stats._continuous_distns"],
    "image kernels": ["ndimage._nd_image"],
    "rank kernels": ["ndimage._rank_filter_1d"],
    "polynomial kernels": ["interpolate._ppoly"],
    "spline kernels": ["interpolate._dierckx", "interpolate._bspl"],
    "fitpack": ["interpolate._fitpack_impl"],
    "grids": ["interpolate._rgi"],
    "native rotations": ["spatial.transform._rotation_cy"],
    "plain rotations": ["spatial.transform._rotation_xp"],
    "native transforms": ["spatial.transform._rigid_transform_cy"],
    "plain transforms": ["spatial.transform._rigid_transform_xp"],
}


def private(kind: str, *names: str) -> list[Any]:
    """Those of the named objects that this version has. A name may have dots."""
    found = []
    for place in _PLACES[kind]:
        try:
            module = importlib.import_module(f"scipy.{place}")
        except ImportError:
            continue
        for name in names:
            item: Any = module
            for part in name.split("."):
                item = getattr(item, part, None)
            found += [] if item is None else [item]
    return found


def stored_items(matrix: Any) -> dict[Any, Any]:
    """The dictionary of a DOK matrix, which takes a zero like any other number."""
    return matrix._dict  # type: ignore[no-any-return]


def spline_arrays(spline: Any) -> Any:
    """A UnivariateSpline's own knots, coefficients and degree. Its `get_knots` leaves some out."""
    return spline._eval_args


def tolerances(solver: Any) -> tuple[Any, Any]:
    """Of an `integrate.ode`: the relative one, and the absolute one."""
    return solver._integrator.rtol, solver._integrator.atol


def state_of(solver: Any) -> Any:
    """That of a `complex_ode` is real, unlike its `y`."""
    return solver._y


def set_state(solver: Any, y: Any) -> None:
    """Of an `integrate.ode`, without the restart of `set_initial_value`."""
    solver._y = y
