"""Python's numbers, `math` and `cmath`. Values are always Python's own, and a *proxy* only supplies the derivative."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from tinyad.recorder import (
    arithmetic,
    elementwise,
    hooks,
    last_results,
    memos,
    moves,
    poison,
    reach,
    special_cases,
    tape,
    unseen,
)
from tinyad.recorder.arithmetic import OPERATORS
from tinyad.recorder.calls import BY_TYPE, HANDLERS, handles, lets_be, passing
from tinyad.recorder.elementwise import PROXIES
from tinyad.recorder.formulas import Primitive
from tinyad.recorder.hooks.iteration import elements
from tinyad.recorder.hooks.subscripts import REALS
from tinyad.recorder.library import text
from tinyad.recorder.tape import positions, taints
from tinyad.recorder.watching.calling import call
from tinyad.recorder.watching.following import followed, meet
from tinyad.recorder.watching.rewriting import HOOKS

FLOAT_TYPES = (float, np.float64, np.float32, np.float16, np.longdouble)
COMPLEX_TYPES = (complex, np.complex128, np.complex64, np.clongdouble)
_function: Any
_ufunc: Any
_EXACT = 2.0**52  # every float from here on is a whole number


def as_number(value: Any, method: str = "__float__") -> Any:
    """What `math` makes of an argument. A class that says so in Python is asked once, and followed."""
    if type(value) in reach.SCALARS:
        return value
    for name in dict.fromkeys((method, "__float__")):
        if isinstance(getattr(type(value), name, None), FunctionType):
            return call(getattr(meet(value), name))
    if isinstance(value, np.ndarray) and value.size == 1:
        return as_number(moves.subscript(np.asarray(value).flat, 0), method)
    return value


def is_tainted(*values: Any) -> bool:
    return bool(taints) and not taints.keys().isdisjoint(map(id, values))


@handles(*FLOAT_TYPES, *COMPLEX_TYPES)
def _convert(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kind is float and len(args) == 1 and type(args[0]) in (float, int):
        return float(args[0])
    if issubclass(kind, np.generic) and args and isinstance(args[0], np.ndarray | list | tuple):
        return moves.converted(kind, args[0]) if np.ndim(args[0]) else _convert(kind, as_number(args[0]))
    method = "__complex__" if issubclass(kind, complex | np.complexfloating) else "__float__"
    if args and isinstance(args[0], np.ndarray):
        kind(args[0])  # NumPy has its own objections
    given = [as_number(value, method) for value in args]
    kwargs = {name: as_number(value) for name, value in kwargs.items()}
    if is_tainted(*given):
        number = text.number_in(given[0]) if len(given) == 1 and not kwargs else None
        return unseen.call_native(kind, *given, **kwargs) if number is None else moves.like(kind(*given), number)
    result = kind(*given, **kwargs)
    if any(result is value for value in given) or not moves.is_active([*given, *kwargs.values()]):
        return result
    if len(given) == 1 and not kwargs:
        return moves.with_positions(result, positions[id(given[0])])
    return moves.like(result, call(_complex, *given, **kwargs))


@followed
def _complex(real: Any = 0.0, imag: Any = 0.0) -> Any:
    return np.array([real.real - imag.imag, real.imag + imag.real], float).view(complex)[0]


@handles(float.__new__, complex.__new__, np.float64.__new__)
def _new(function: Any, kind: Any, /, *args: Any, **_: Any) -> Any:
    base = _convert(function.__self__, *args)
    return moves.like(function(kind, base), base)


@handles(int, math.floor, math.ceil, math.trunc, float.__int__, float.__trunc__, np.int64, np.uint64)
def _integer(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An integer is constant around the point, unless nothing was rounded away to make it."""
    result = function(*map(meet, args), **kwargs) if args and type(args[0]) not in REALS else function(*args, **kwargs)
    is_exact = bool(args) and (
        type(args[0]) is poison.ExactInt or (isinstance(args[0], float) and abs(args[0]) >= _EXACT)
    )
    if is_exact and (cause := poison.cause_for(function, args[:1])):
        cause.is_exact = True
        return poison.spoiled(result, cause)
    is_fine = isinstance(result, int | np.integer) and abs(int(result)) > last_results.FINE_INTEGER
    return memos.note_rounded(result, args[0], 1) if is_fine and args and id(args[0]) in positions else result


@handles(float.as_integer_ratio, np.float64.as_integer_ratio, np.float32.as_integer_ratio, hash, float.__hash__)
def _exactly(function: Any, value: Any) -> Any:
    result = function(meet(value))
    if memos.is_value(value) and (cause := poison.cause_for(function, list(reach.walk([value])))):
        cause.is_exact = True
        return poison.spoiled(result, cause)
    return result


@handles(float.is_integer, np.float64.is_integer)
def _is_integer(method: Any, number: Any) -> Any:
    if is_whole := method(number):
        special_cases.note(number, moves.detached(number))
    return is_whole


@handles(math.isclose, cmath.isclose, operator.eq, operator.ne)
def _test(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return last_results.note_call(args, passing(function, *args, **kwargs))


@handles(round, float.__round__, np.float64.__round__, np.float32.__round__)
def _round(function: Any, number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _integer(function, number)
    return memos.note_rounded(function(meet(number), ndigits), number, ndigits)


def _of_one_number(function: Any, model: Any) -> None:
    def otherwise(value: Any, *rest: Any, **kwargs: Any) -> Any:
        number = as_number(value)
        if rest or kwargs or is_tainted(number):
            return (with_proxy(_log) if function is math.log else unseen.call_native)(function, number, *rest, **kwargs)
        return elementwise.recorded(model, (number,), function(number))

    hooks.SCALAR_FUNCTIONS[function] = model, 1, otherwise


def with_proxy(proxy: Callable[..., Any], method: str = "__float__") -> Callable[..., Any]:
    def handler(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = [as_number(value, method) for value in args]
        if is_tainted(*given):
            return unseen.call_native(function, *given, **kwargs)
        result = function(*given, **kwargs)
        if not moves.is_active(given) or any(result is value for value in given):
            return result
        with np.errstate(all="ignore"):
            return moves.like(result, call(proxy, *given))

    return handler


def _of_complex_number(function: Any, ufunc: Any) -> None:
    handles(function)(with_proxy(followed(lambda z: ufunc(complex(z))), "__complex__"))


for _name in "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh fabs degrees radians".split():  # noqa: SIM905
    _of_one_number(getattr(math, _name), getattr(np, _name))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _of_one_number(getattr(math, f"a{_name}"), getattr(np, f"arc{_name}"))
    _of_complex_number(getattr(cmath, _name), getattr(np, _name))
    _of_complex_number(getattr(cmath, f"a{_name}"), getattr(np, f"arc{_name}"))
for _name in ("sqrt", "exp", "log10"):
    _of_complex_number(getattr(cmath, _name), getattr(np, _name))
for _function in (math.erf, math.erfc, math.gamma, math.lgamma):
    _of_one_number(_function, _function)
for _function in (abs, operator.abs):
    hooks.SCALAR_FUNCTIONS[_function] = np.absolute, 1, functools.partial(hooks.unary, np.absolute)


def _of_two_numbers(ufunc: Any, function: Any, /, *args: Any) -> Any:
    given = [as_number(value) for value in args]
    if is_tainted(*given):
        return unseen.call_native(function, *given)
    return elementwise.recorded(ufunc, given, function(*given))


for _function, _ufunc in {
    math.atan2: np.arctan2,
    math.pow: np.power,
    math.fmod: np.fmod,
    math.copysign: np.copysign,
}.items():
    hooks.SCALAR_FUNCTIONS[_function] = _ufunc, 2, functools.partial(_of_two_numbers, _ufunc, _function)
for _name in "sqrt exp log log1p expm1 sin cos tan arctan tanh absolute square".split():  # noqa: SIM905
    _ufunc = getattr(np, _name)
    hooks.SCALAR_FUNCTIONS[_ufunc] = _ufunc, 1, functools.partial(arithmetic.call_ufunc, _ufunc)


@followed
def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


@followed
def _hypot(*coordinates: Any) -> Any:
    return functools.reduce(np.hypot, coordinates, 0.0)


@followed
def _frexp(x: Any) -> Any:
    exponent = np.frexp(moves.detached(x))[1]
    return _ldexp(x, -exponent), exponent


@followed
def _ldexp(x: Any, exponent: Any) -> Any:
    return x * np.exp2(exponent // 2) * np.exp2(exponent - exponent // 2)


@followed
def _complex_power(x: Any, y: Any) -> Any:
    """The logarithm is singular at 0, where a constant whole power is not."""
    is_monomial = (x == 0) & (np.imag(y) == 0) & (np.real(y) % 1 == 0) & (np.real(y) >= 0) & (np.real(y) <= 100)
    if moves.is_active(y) or not np.any(is_monomial):
        return np.exp(y * np.log(x + 0j))
    power, monomial = np.exp(y * np.log(np.where(is_monomial, 1, x) + 0j)), 1.0
    for degree in range(1 + int(np.max(np.real(y) * is_monomial))):
        power, monomial = np.where(is_monomial & (y == degree), monomial, power), monomial * x
    return power


def _picks_first(pick: Any, x: Any, y: Any) -> Any:
    with tape.Pause():
        return pick(x, y) == x


_PROXIES: dict[Any, Any] = {
    math.hypot: _hypot,
    math.frexp: _frexp,
    math.ldexp: _ldexp,
    math.modf: followed(lambda x: (x, 0.0)),
    math.remainder: followed(lambda x, y: x - y * np.rint(x / y)),
    math.nextafter: followed(lambda x, towards: x),
    float.conjugate: followed(lambda x: x),
    float.__float__: followed(lambda x: x),
    getattr(math, "fma", math.nextafter): followed(lambda x, y, z=None: x if z is None else x * y + z),
}
_COMPLEX_PROXIES: dict[Any, Any] = {
    cmath.log: followed(lambda z, base=None: _log(complex(z), base and complex(base))),
    cmath.phase: followed(lambda z: np.arctan2(z.imag, z.real)),
    cmath.polar: followed(lambda z: (abs(z), np.arctan2(z.imag, z.real))),
    cmath.rect: followed(lambda r, phi: r * np.exp(1j * phi)),
    complex.conjugate: np.conjugate,
}
HANDLERS.update({function: with_proxy(proxy) for function, proxy in _PROXIES.items()})
HANDLERS.update({function: with_proxy(proxy, "__complex__") for function, proxy in _COMPLEX_PROXIES.items()})
PROXIES.update(
    {
        np.absolute: followed(lambda z: np.hypot(z.real, z.imag)),
        np.conjugate: followed(lambda z: z.real - 1j * z.imag),
        np.sign: followed(lambda z: np.where(z == 0, 0, z / abs(z))),
        np.power: _complex_power,
        np.float_power: _complex_power,
        np.frexp: _frexp,
        np.ldexp: _ldexp,
        np.modf: _PROXIES[math.modf],
        np.divmod: followed(lambda x, y: (0.0, np.remainder(x, y))),
    }
)
for _ufunc in (np.minimum, np.maximum, np.fmin, np.fmax):
    elementwise.COMPLEX_PROXIES[_ufunc] = followed(lambda x, y, pick=_ufunc: np.where(_picks_first(pick, x, y), x, y))
lets_be(math.isnan, math.isinf, math.isfinite, math.ulp, cmath.isnan, cmath.isinf, cmath.isfinite)
BY_TYPE[Primitive] = lambda primitive: (
    lambda *operands: elementwise.recorded(primitive, operands, _unfollowed(primitive, operands))
)


def _unfollowed(primitive: Primitive, operands: Any) -> Any:
    with tape.Pause():
        return primitive(*operands)


@handles(sum)
def _sum(function: Any, iterable: Any, /, start: Any = 0) -> Any:
    items = list(elements(iterable))
    if isinstance(start, str | bytes) or (
        reach.SCALARS.issuperset(map(type, items)) and not moves.is_active([*items, start])
    ):
        return function(items, start)
    total = functools.reduce(HOOKS["+"], items, start)
    is_rounded_otherwise = type(total) is float and total is not start and REALS.issuperset(map(type, items))
    return moves.like(function(items, start), total) if is_rounded_otherwise else total


@handles(math.fsum)
def _fsum(function: Any, iterable: Any) -> Any:
    items = [as_number(item) for item in elements(iterable)]
    return moves.like(function(items), functools.reduce(HOOKS["+"], items, 0.0))


@handles(math.prod)
def _prod(function: Any, iterable: Any, *, start: Any = 1) -> Any:
    return functools.reduce(HOOKS["*"], elements(iterable), start)


@handles(math.dist, *filter(None, [getattr(math, "sumprod", None)]))
def _of_two_sequences(function: Any, p: Any, q: Any) -> Any:
    p, q = (list(map(as_number, elements(side))) for side in (p, q))
    result = function(p, q)
    if function is math.dist:
        return moves.like(result, call(_hypot, *map(HOOKS["-"], p, q)))
    return moves.like(result, functools.reduce(HOOKS["+"], map(HOOKS["*"], p, q), 0))


@handles(pow)
def _pow(function: Any, base: Any, exp: Any, mod: Any = None) -> Any:
    return HOOKS["**"](base, exp) if mod is None else passing(function, base, exp, mod)


@handles(divmod)
def _divmod(function: Any, left: Any, right: Any) -> Any:
    if not all(isinstance(x, float | int | np.number | np.ndarray) for x in (left, right)):
        return (
            passing(function, left, right) if not is_tainted(left, right) else unseen.call_native(function, left, right)
        )
    return HOOKS["//"](left, right), HOOKS["%"](left, right)


for _type in (*FLOAT_TYPES, *COMPLEX_TYPES, int, np.int64, np.int32, np.bool, np.generic, np.ndarray):
    _members = vars(_type)
    for _kind in OPERATORS.values():
        for _prefix in ("", "r"):
            if f"__{_prefix}{_kind.name}__" in _members:
                handles(_members[f"__{_prefix}{_kind.name}__"])(
                    functools.partial(arithmetic.native_operator, _kind, bool(_prefix))
                )
        if f"__i{_kind.name}__" in _members:
            handles(_members[f"__i{_kind.name}__"])(
                lambda _, array, other, kind=_kind: arithmetic.native_in_place(kind, array, other)
            )
    for _ufunc, _function in arithmetic.UNARY.items():
        if f"__{_function.__name__}__" in _members:
            handles(_members[f"__{_function.__name__}__"])(functools.partial(arithmetic.native_unary, _ufunc))
    lets_be(*(_members[f"__{name}__"] for name in ("lt", "le", "gt", "ge", "bool") if f"__{name}__" in _members))
    handles(*(_members[name] for name in ("__eq__", "__ne__") if name in _members))(_test)
