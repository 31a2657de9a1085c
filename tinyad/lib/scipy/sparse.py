"""SciPy's sparse matrices, as constant factors of dense arrays. Their arrays are read on every call."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from tinyad.frontend import registry
from tinyad.frontend.calls import call, compiled
from tinyad.frontend.control import usable
from tinyad.frontend.guards import Origin
from tinyad.frontend.inputs.importer import Inputs
from tinyad.frontend.stage import current, fail, refuse
from tinyad.frontend.values import Size, Staged
from tinyad.frontend.values.complexes import is_complex_number
from tinyad.frontend.values.containers import materialised
from tinyad.frontend.values.functions import Native
from tinyad.frontend.values.kinds import Ephemeral, Refused
from tinyad.lib.core import arrays

_ADVICE = "Multiply it by dense arrays with @, and do the rest outside the function."


@dataclass(frozen=True)
class _Term:
    """A multiple of a matrix whose rows are compressed, or of the transpose of one."""

    data: Any
    indices: Any
    starts: Any
    is_transposed: bool
    factor: Any = 1


@dataclass(eq=False)
class Sparse(Ephemeral):
    """A sum of terms."""

    terms: tuple[_Term, ...]
    shape: tuple[Size, Size]
    star_is_matmul: bool  # as in the classes named `*_matrix`
    origin: Origin | None = None  # if it is the caller's own matrix
    born: int = field(default_factory=lambda: current().clock)

    def transposed(self) -> Sparse:
        terms = tuple(replace(term, is_transposed=not term.is_transposed) for term in self.terms)
        return Sparse(terms, self.shape[::-1], self.star_is_matmul)

    def scaled(self, factor: Any) -> Sparse:
        terms = tuple(replace(term, factor=term.factor * factor) for term in self.terms)
        return Sparse(terms, self.shape, self.star_is_matmul)

    def plus(self, other: Sparse) -> Sparse:
        arrays.require_shape(self.shape, other.shape, "inconsistent shapes {} and {}")
        return Sparse(self.terms + other.terms, self.shape, self.star_is_matmul)

    @property
    def dtype(self) -> Any:
        return call(np.result_type, *(part for term in self.terms for part in (term.data, term.factor)))

    def times(self, dense: Any) -> Any:
        if isinstance(dense, Sparse):
            refuse("a product of two sparse matrices is not supported", "Write it as A @ (B @ x).")
        x = materialised(call(np.asarray, dense))
        if x.ndim not in (1, 2):
            fail(ValueError, f"a sparse matrix cannot multiply an array of {x.ndim} dimensions")
        arrays.require_shape(x.shape[:1], self.shape[1:], "dimension mismatch: {} rows were given for {} columns")
        product = call(np.zeros, (self.shape[0], *x.shape[1:]), call(np.result_type, self.dtype, x))
        for term in self.terms:
            (_scatter if term.is_transposed else _gather)(term.data, term.indices, term.starts, term.factor, x, product)
        return product

    @property
    def format(self) -> str | None:
        return self.origin.value.format if self.origin else None

    def converted(self, format: str) -> Sparse:
        return self if format == self.format else replace(self, origin=None)

    def diagonal(self) -> Any:
        found = call(np.zeros, call(min, *self.shape), self.dtype)
        for term in self.terms:
            _add_diagonal(term.data, term.indices, term.starts, term.factor, found)
        return found

    def dense(self) -> Any:
        return self.times(call(np.eye, self.shape[1], dtype=bool))


@compiled
def _gather(data: Any, indices: Any, starts: Any, factor: Any, x: Any, product: Any) -> None:
    for row in range(len(product)):
        total = np.zeros(x.shape[1:], product.dtype)[()]
        for k in range(starts[row], starts[row + 1]):
            total += data[k] * x[indices[k]]
        product[row] += factor * total


@compiled
def _scatter(data: Any, indices: Any, starts: Any, factor: Any, x: Any, product: Any) -> None:
    for column in range(len(x)):
        scaled = factor * x[column]
        for k in range(starts[column], starts[column + 1]):
            product[indices[k]] += data[k] * scaled


@compiled
def _add_diagonal(data: Any, indices: Any, starts: Any, factor: Any, diagonal: Any) -> None:
    for row in range(len(diagonal)):
        for k in range(starts[row], starts[row + 1]):
            if indices[k] == row:
                diagonal[row] += factor * data[k]


def _is_scipy_matrix(value: Any) -> bool:
    return str(type(value).__module__).startswith("scipy.sparse") and hasattr(value, "tocsr")


def _import(inputs: Inputs, origin: Origin, value: Any) -> Any:
    if not _is_scipy_matrix(value):
        return NotImplemented
    guards = inputs.guards
    guards.require(origin, f"{{0}}.ndim == {value.ndim}")
    if value.ndim != 2:
        return Refused("a sparse array must have two dimensions", "Pass its .toarray() instead.")
    compressed = origin if value.format in ("csr", "csc") else guards.derive(origin, "{0}.tocsr()")
    data, indices, starts = (usable(inputs.attribute(compressed, name)) for name in ("data", "indices", "indptr"))
    shape = guards.derive(origin, "{0}.shape")
    rows, columns = (inputs.value(guards.derive(shape, f"{{0}}[{axis}]")) for axis in range(2))
    is_matrix = any(cls.__name__ == "spmatrix" for cls in type(value).__mro__)
    return Sparse((_Term(data, indices, starts, value.format == "csc"),), (rows, columns), is_matrix, origin)


def _is_number(value: Any) -> bool:
    return arrays.is_number(value) or is_complex_number(value)


def _matmul(a: Any, b: Any) -> Any:
    return a.times(b) if isinstance(a, Sparse) else b.transposed().times(call(np.transpose, a)).T


def _multiply(a: Any, b: Any) -> Any:
    matrix, other = (a, b) if isinstance(a, Sparse) else (b, a)
    if _is_number(other):
        return matrix.scaled(other)
    return _matmul(a, b) if matrix.star_is_matmul else NotImplemented


def _sum(sign: int) -> Callable[[Any, Any], Any]:
    return lambda a, b: a.plus(b.scaled(sign)) if isinstance(a, Sparse) and isinstance(b, Sparse) else NotImplemented


_OPERATORS: dict[Any, Callable[..., Any]] = {
    operator.matmul: _matmul,
    operator.mul: _multiply,
    operator.truediv: lambda a, b: a.scaled(1 / b) if _is_number(b) else NotImplemented,
    operator.add: _sum(1),
    operator.sub: _sum(-1),
    operator.neg: lambda a: a.scaled(-1),
}


def _offer(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    factors = args[:1] if function is operator.setitem else args
    if not any(isinstance(arg, Sparse) or _is_scipy_matrix(arg) for arg in factors):
        return NotImplemented
    package = registry.package_of(function)
    is_static = not any(isinstance(arg, Sparse | Staged) for arg in args)
    if function is operator.is_ or package not in ("_operator", "numpy", "scipy") or (is_static and package == "scipy"):
        return NotImplemented
    if is_static and function in _OPERATORS and not any(isinstance(arg, list | tuple) for arg in args):
        return function(*args)
    operands = [current().inputs.constant(arg) if _is_scipy_matrix(arg) else arg for arg in args]
    result = _OPERATORS[function](*operands) if function in _OPERATORS else NotImplemented
    if result is NotImplemented:
        refuse(f"{registry.display_name(function)} is not supported on this sparse matrix", _ADVICE)
    return result


_METHODS: dict[str, Callable[..., Any]] = {
    "dot": lambda matrix, other: matrix.scaled(other) if _is_number(other) else matrix.times(other),
    "transpose": Sparse.transposed,
    **{f"to{format}": partial(Sparse.converted, format=format) for format in ("csr", "csc", "coo")},
    "toarray": Sparse.dense,
    "diagonal": Sparse.diagonal,
}
_STORAGE: dict[str, Callable[[_Term], Any]] = {
    "data": lambda term: term.data,
    "indices": lambda term: term.indices,
    "indptr": lambda term: term.starts,
    "nnz": lambda term: call(int, term.starts[-1]),
}


def _call_method(matrix: Sparse, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs or (args and name != "dot"):
        refuse(f"{name} of a sparse matrix is not supported with these arguments", _ADVICE)
    return _METHODS[name](matrix, *args)


def _attribute(owner: Any, name: str) -> Any:
    if _is_scipy_matrix(owner) and name == "dot":
        owner = current().inputs.constant(owner)
    if not isinstance(owner, Sparse):
        return NotImplemented
    if name in _METHODS:
        return Native(partial(_call_method, owner, name), name)
    if name in _STORAGE:
        if owner.format not in ("csr", "csc"):
            refuse(f"{name} needs a sparse matrix that is passed in as CSR or CSC", "Convert it outside the function.")
        return _STORAGE[name](owner.terms[0])
    if name not in ("T", "shape", "dtype"):
        refuse(f"the attribute or method {name} is not supported on a sparse matrix", _ADVICE)
    return owner.transposed() if name == "T" else getattr(owner, name)


registry.IMPORTERS.append(_import)
registry.OBJECT_ATTRIBUTES.append(_attribute)
registry.OVERRIDES.insert(0, _offer)
