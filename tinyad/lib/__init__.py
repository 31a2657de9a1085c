"""NumPy, `math` and the builtins, for staged values. Importing a module here adds its functions to the registry.

A function in this package runs at compile time. It builds on `arrays` and `folds`, or is marked `@compiled` and written
as a user would write it. One rule holds throughout: a check inside a loop guards only its own iteration.
"""

from tinyad.lib import (
    axes,
    builtins,
    calculus,
    contractions,
    creation,
    cupy_names,
    fallbacks,
    indexing,
    joining,
    linalg,
    math,
    matrices,
    norms,
    operators,
    pointwise,
    products,
    reductions,
    reshaping,
    sequences,
    spectral,
    statistics,
    ufunc_methods,
    ufuncs,
)

__all__ = [
    "axes",
    "builtins",
    "calculus",
    "contractions",
    "creation",
    "cupy_names",
    "fallbacks",
    "indexing",
    "joining",
    "linalg",
    "math",
    "matrices",
    "norms",
    "operators",
    "pointwise",
    "products",
    "reductions",
    "reshaping",
    "sequences",
    "spectral",
    "statistics",
    "ufunc_methods",
    "ufuncs",
]
