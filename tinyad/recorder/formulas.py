"""The derivatives of elementwise functions, as NumPy code that is generated from the IR's own rules.

A function is staged on scalars, and the rules of its ops are run on terms that write Python. For `np.sin` that gives

    def slope(t, out, x0): return t * cos(x0)

Such code is followed like any other, which is where higher derivatives come from.
"""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tinyad.driver.variants import compiling
from tinyad.frontend.calls import call
from tinyad.frontend.program import stage_call
from tinyad.frontend.stage import History
from tinyad.ir.core import Constant, Value
from tinyad.ir.definition import OpDef
from tinyad.ir.errors import UnsupportedError
from tinyad.ir.ops import ad, arith
from tinyad.recorder import tape

_INFIX = {arith.addf: "+", arith.subf: "-", arith.mulf: "*", arith.divf: "/", arith.andi: "&", arith.ori: "|"}
_RELATIONS = {"oeq": "==", "une": "!=", "olt": "<", "ole": "<=", "ogt": ">", "oge": ">="}
_KINKED = ("math.absf", "math.copysign", "math.hypot", "arith.maximumf", "arith.minimumf", "arith.select")
_ON_ARRAYS: dict[OpDef, Callable[..., Any]] = {
    ad.mulf: lambda x, y: np.where((x == 0) | (y == 0), 0.0, x * y),
    ad.divf: lambda x, y: np.where((x == 0) | np.isinf(y), 0.0, x / y),
}


def _infix(symbol: str, reflected: bool = False) -> Any:
    return lambda self, other: Term(f"({{}} {symbol} {{}})", *((other, self) if reflected else (self, other)))


class Term:
    """An expression in the language of `ir.terms`. `template` has a `{}` for each operand."""

    __array_ufunc__ = None
    __hash__ = object.__hash__

    def __init__(self, template: str, *operands: Any) -> None:
        self.template, self.operands = template, operands

    def number(self, number: float) -> Term:
        return Term("{}", np.float64(number))

    def apply(self, kind: OpDef, *terms: Any, **attrs: Any) -> Term:
        if kind in _INFIX or kind is arith.cmpf:
            return Term(f"({{}} {_INFIX.get(kind) or _RELATIONS[attrs['predicate']]} {{}})", *terms)
        if kind in (arith.extf, arith.truncf):
            return Term("{}", *terms)
        function = np.where if kind is arith.select else kind.evaluate
        if function is not np.where and not isinstance(function, np.ufunc):
            function = primitive(kind, tuple(attrs.items()))
        return Term(f"{{}}({', '.join(['{}'] * len(terms))})", function, *terms)

    def where(self, condition: Term) -> Term:
        return self.apply(arith.select, condition, self, 0.0)

    def converted(self) -> Term:
        return self

    def scaled_down(self, divisor: Term) -> Term:
        return self.apply(ad.divf, self, divisor)

    def __neg__(self) -> Term:
        return Term("(-{})", self)

    def __invert__(self) -> Term:
        return Term("{}({})", np.logical_not, self)

    __add__, __radd__, __sub__, __rsub__ = _infix("+"), _infix("+", True), _infix("-"), _infix("-", True)
    __mul__, __rmul__, __truediv__, __rtruediv__ = _infix("*"), _infix("*", True), _infix("/"), _infix("/", True)
    __and__, __or__, __eq__, __ne__ = _infix("&"), _infix("|"), _infix("=="), _infix("!=")
    __lt__, __le__, __gt__, __ge__ = _infix("<"), _infix("<="), _infix(">"), _infix(">=")


def _generate(result: Term, parameters: Sequence[Term]) -> tuple[Callable[..., Any], list[bool]]:
    """The function that computes `result`, and which parameters it uses."""
    names = {id(term): f"p{k}" for k, term in enumerate(parameters)}
    uses: collections.Counter[int] = collections.Counter()
    pending, lines = [result], list[str]()
    namespace: dict[str, Any] = {"__name__": "tinyad.rules.generated"}
    for term in pending:
        uses[id(term)] += 1
        if uses[id(term)] == 1 and id(term) not in names:
            pending += [operand for operand in term.operands if isinstance(operand, Term)]

    def text(term: Any, depth: int = 0) -> str:
        if not isinstance(term, Term):
            namespace[name := f"k{len(namespace)}"] = term
            return name
        if id(term) not in names:
            expression = term.template.format(*(text(operand, depth + 1) for operand in term.operands))
            if uses[id(term)] == 1 and depth % 16:  # NumPy can reuse the memory of a nameless temporary
                return expression
            names[id(term)] = f"v{len(lines)}"
            lines.append(f"    {names[id(term)]} = {expression}\n")
        return names[id(term)]

    returned = text(result)
    header = f"def slope({', '.join(f'p{k}' for k in range(len(parameters)))}):\n"
    exec(compile(f"{header}{''.join(lines)}    return {returned}\n", "<tinyad rule>", "exec"), namespace)
    return namespace["slope"], [id(term) in uses for term in parameters]


class Primitive:
    """An op of the IR that is no ufunc, as a function of arrays."""

    def __init__(self, kind: OpDef, attrs: dict[str, Any]) -> None:
        self.kind, self.attrs, self.__name__ = kind, attrs, kind.name

    def __call__(self, *operands: Any) -> Any:
        result = self._evaluate(*operands)
        is_new = not any(result is operand for operand in operands)
        shape = np.broadcast(*operands).shape
        return result if is_new and np.shape(result) == shape else np.broadcast_to(result, shape).copy()[()]

    @functools.cached_property
    def _evaluate(self) -> Callable[..., Any]:
        kind: Any = self.kind
        if kind in _ON_ARRAYS:
            return _ON_ARRAYS[kind]
        if not isinstance(kind.derivative, tuple) and kind is not ad.stop:
            return np.vectorize(functools.partial(kind.evaluate, **self.attrs))
        try:
            operands = [Term("") for _ in range(kind.arity)]
            return _generate(Term("{}", kind.formula(*operands)), operands)[0]
        except AttributeError:  # it has no formula, or one with a loop
            return lambda *operands: kind.evaluate(*(np.asarray(x, float) for x in operands), **self.attrs)


@functools.cache
def primitive(kind: OpDef, attrs: tuple[Any, ...]) -> Primitive:
    return Primitive(kind, dict(attrs))


class Slope:
    """`apply(t, out, *operands)` is one operand's share of a derivative. `needs` says which of those it reads."""

    def __init__(self, apply: Callable[..., Any], needs: Sequence[bool]) -> None:
        self.apply, self.needs = apply, needs


class Formula:
    """A function of floats, as the ops that compute it. Each step is an op and the indices of its operands."""

    def __init__(self, arity: int, steps: Sequence[tuple[Any, Sequence[int], dict[str, Any]]], result: int) -> None:
        self.arity, self._steps, self._result = arity, steps, result
        kinds = [kind for kind, _, _ in steps if isinstance(kind, OpDef)]
        self.name = kinds[0].name if len(steps) == 1 and kinds and steps[0][1] != [0, 0] else ""  # of a single op
        self.is_square = len(steps) == 1 and kinds == [arith.mulf] and steps[0][1] == [0, 0]
        self.ops = {kind.name for kind in kinds}
        self.has_kinks = any(kind.name in _KINKED for kind in kinds)  # so that a slope of 0 is a mask or a convention
        self.is_piecewise_linear = self.name in _KINKED and self.name != "math.hypot"
        self.slope = functools.cache(self._slope)

    def _terms(self, operands: Sequence[Term], out: Term | None) -> list[Term]:
        """The operands, and then the result of each step."""
        values = list(operands)
        for kind, indices, attrs in self._steps:
            if not isinstance(kind, OpDef):
                values.append(Term("{}", kind if isinstance(kind, bool | int) else np.float64(kind)))
            elif out is not None and len(values) == self._result:
                values.append(out)
            else:
                values.append(values[0].apply(kind, *(values[index] for index in indices), **attrs))
        return values

    @functools.cached_property
    def value(self) -> Callable[..., Any]:
        operands = [Term("") for _ in range(self.arity)]
        return _generate(self._terms(operands, None)[self._result], operands)[0]

    def _slope(self, k: int, is_out_known: bool = True) -> Slope | None:
        """None if it is zero. Raises UnsupportedError if the operand has no rule."""
        t, out, *operands = parameters = [Term("") for _ in range(2 + self.arity)]
        values, tangents = self._terms(operands, out if is_out_known else None), {k: t}
        for step, (kind, indices, _) in enumerate(self._steps, self.arity):
            given = [values[index] for index in indices]
            rules = kind.derivative if isinstance(kind, OpDef) and isinstance(kind.derivative, tuple) else ()
            pairs = zip(rules, indices, strict=False)
            if shares := [rule(tangents[at], values[step], *given) for rule, at in pairs if rule and at in tangents]:
                tangents[step] = functools.reduce(operator.add, shares)
        if self._result not in tangents:
            return None
        apply, used = _generate(tangents[self._result], parameters)
        return Slope(apply, used[1:])


_coded: list[Any] = [None]


@functools.cache
def code_for(function: Any, arity: int, exponent: float | None = None) -> int:
    """What stands for a formula in a record."""
    with tape.lock:
        _coded.append((function, arity, exponent))
        return len(_coded) - 1


def formula_for(code: int) -> Formula:
    formula = formula_of(*_coded[code])
    assert formula is not None
    return formula


@functools.cache
def formula_of(function: Any, arity: int, exponent: float | None = None) -> Formula | None:
    """None unless the library has the function as a straight line of scalar ops. `exponent` fixes operand 1."""
    if isinstance(function, Primitive):
        return Formula(arity, [(function.kind, range(arity), function.attrs)], arity)

    def entry(_: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        return call(function, *args) if exponent is None else call(function, args[0], exponent)

    try:
        with tape.Pause(), compiling():
            body = stage_call(entry, None, (np.float64(0),) * arity, {}, History()).function.body
        indices = {argument: k for k, argument in enumerate(body.args)}
        (result,) = body.results
        steps = list(_steps_for(result, indices))
    except (UnsupportedError, TypeError, ValueError):
        return None
    return Formula(arity, steps, indices[result])


def _steps_for(value: Value, indices: dict[Value, int]) -> Iterator[tuple[Any, Sequence[int], dict[str, Any]]]:
    if value in indices:
        return
    if isinstance(value, Constant):
        yield value.value, (), {}
    elif (op := value.op) is not None and op.kind.evaluate:
        for operand in op.operands:
            yield from _steps_for(operand, indices)
        yield op.kind, [indices[operand] for operand in op.operands], {key: op.attrs[key] for key in op.kind.parameters}
    else:
        raise ValueError("not a straight line")
    indices[value] = len(indices)
