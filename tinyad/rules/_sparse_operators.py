"""Constant copies of the matrices and linear operators that a solver was given, for its derivative's solves."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from tinyad.api.transforms import stop_gradient, vjp
from tinyad.recorder import reach
from tinyad.recorder.rules import closure_convert, constant, unfollowed
from tinyad.rules._extra_calls import ExtraCalls


def is_matrix(given: Any) -> bool:
    return sparse.issparse(given) or isinstance(given, np.ndarray)


def solved_by_scipy(solver: Any, args: Any, kwargs: Any) -> Any:
    """The solver's own, constant result. What it would do to its arguments unseen is done beforehand."""
    for item in list(reach.walk([args, kwargs])):
        if isinstance(item, linalg.LinearOperator) and is_matrix(getattr(item, "A", None)):
            item.adjoint()  # it is cached
        elif sparse.issparse(item) and item.format in ("csr", "csc") and solver is linalg.eigsh:
            item.sum_duplicates()  # for a factorization
    return constant(solver, *args, **kwargs)


def operator_of(given: Any) -> Any:
    """Something that `@` applies to a vector. A callback's effects on its variables go to a private copy."""
    if is_matrix(given):
        return given if sparse.issparse(given) else np.atleast_2d(np.asarray(given))
    bind, parameters = closure_convert(given)
    return _unseen(bind(parameters))


def frozen(given: Any) -> Any:
    """It stays as it is now, whatever becomes of the original."""
    if is_matrix(given):
        return unfollowed(lambda: given.tocsr(copy=True) if sparse.issparse(given) else np.array(given, ndmin=2))
    bind, parameters = closure_convert(given)
    return _unseen(bind(stop_gradient(parameters)))


def _unseen(copy: Any) -> Any:
    operator, calls = linalg.aslinearoperator(copy), ExtraCalls(copy)
    return linalg.LinearOperator(
        operator.shape, calls.of(operator.matvec), calls.of(operator.rmatvec), dtype=operator.dtype
    )


def adjoint(operator: Any) -> Any:
    """Of a frozen operator. One that has no `rmatvec` is transposed by differentiating it."""
    if is_matrix(operator):
        return operator.conj().T
    try:
        operator.rmatvec(np.zeros(operator.shape[0], operator.dtype))
    except NotImplementedError:
        is_complex = operator.dtype.kind == "c"
        _, pull = vjp(lambda x: operator.matvec(x), np.ones(operator.shape[1], complex if is_complex else float))
        pull(np.ones(operator.shape[0], complex if is_complex else float))  # it may be refused
        shape, dtype = operator.shape[::-1], np.result_type(operator.dtype, float)
        return linalg.LinearOperator(shape, lambda y: pull(np.ravel(y))[0], operator.matvec, dtype=dtype)
    return operator.H
