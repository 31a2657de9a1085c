"""Derivatives of ordinary Python and NumPy code, with its loops, branches and in-place writes, unchanged."""

import sysconfig as _sysconfig

if _sysconfig.get_config_var("Py_GIL_DISABLED"):
    raise ImportError(
        "tinyad does not run on free-threaded Python: compiled code reads Python's objects directly, and that build "
        "lays them out differently. Use the standard build. Compiled code releases the GIL, so threads still scale."
    )

from tinyad import interop
from tinyad import lib as _lib  # noqa: F401  (fills the registry)
from tinyad import ode as _ode  # noqa: F401
from tinyad import searches as _searches  # noqa: F401
from tinyad.api.custom import custom_derivative
from tinyad.api.jacobians import hessian, hvp, jacobian
from tinyad.api.transforms import grad, jit, jvp, prange, stop_gradient, value_and_grad, vjp
from tinyad.api.vmap import vmap
from tinyad.driver.nans.switch import debug_nans
from tinyad.ir.errors import UnsupportedError
from tinyad.tools.check import check_grad
from tinyad.tools.explain.explanation import explain

__all__ = [
    "UnsupportedError",
    "check_grad",
    "custom_derivative",
    "debug_nans",
    "explain",
    "grad",
    "hessian",
    "hvp",
    "interop",
    "jacobian",
    "jit",
    "jvp",
    "prange",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
