"""The distributions of `scipy.stats` that samplers use most, frozen or not. The recorder follows SciPy for the rest."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from tinyad.frontend import registry
from tinyad.frontend.control import usable
from tinyad.frontend.guards import Origin
from tinyad.frontend.inputs.importer import Inputs
from tinyad.frontend.stage import current, refuse
from tinyad.frontend.values.containers import materialised
from tinyad.frontend.values.functions import Native
from tinyad.frontend.values.kinds import Ephemeral
from tinyad.lib.scipy.stats import continuous, discrete, multivariate
from tinyad.lib.scipy.stats.families import METHODS

__all__ = ["METHODS", "continuous", "discrete", "multivariate"]


class _Frozen(Ephemeral):
    """A distribution with its parameters, as `norm(loc, scale)` gives it."""

    def __init__(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        self.born, self.name, self.args = current().clock, name, tuple(map(materialised, args))
        self.kwargs = {keyword: materialised(value) for keyword, value in kwargs.items()}


def _freeze(name: str, /, *args: Any, **kwargs: Any) -> _Frozen:
    keep = multivariate.WHEN_FROZEN.get(name)
    return _Frozen(name, *keep(*args, **kwargs)) if keep else _Frozen(name, *args, **kwargs)


def _name_of(value: Any) -> str | None:
    """If it is one of the distributions here. A frozen one holds a copy of its family, which counts too."""
    if not type(value).__name__.endswith("_gen") or registry.package_of(type(value)) != "scipy":
        return None
    name = getattr(value, "name", type(value).__name__.removesuffix("_gen"))
    original = getattr(sys.modules["scipy.stats"], name, None)
    is_alike = type(original) is type(value) and all(vars(value).get(end) == vars(original).get(end) for end in "ab")
    return name if is_alike and name in METHODS else None


def _method(name: str, method: str) -> Callable[..., Any]:
    if method not in METHODS[name]:
        refuse(f"scipy.stats.{name}.{method} is not supported", "Only a derivative without jit can use it.")
    return METHODS[name][method]


def _attribute(owner: Any, method: str) -> Any:
    if isinstance(owner, _Frozen):
        name, function = owner.name, _method(owner.name, method)
        return Native(lambda x: function(x, *owner.args, **owner.kwargs), f"scipy.stats.{name}.{method}")
    family = _name_of(owner)
    return Native(_method(family, method), f"scipy.stats.{family}.{method}") if family else NotImplemented


def _callable(function: Any) -> Callable[..., Any] | None:
    """A family, which freezes, or one of its methods, taken from its class."""
    if name := _name_of(function):
        return functools.partial(_freeze, name)
    method = getattr(function, "__name__", "")
    is_method = str(getattr(function, "__module__", "")).startswith("scipy.stats.")
    if is_method and "." in getattr(function, "__qualname__", "") and method in METHODS["norm"] | METHODS["poisson"]:
        return functools.partial(_call_method, function)
    return None


def _call_method(function: Any, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    bound = _attribute(usable(owner), function.__name__)
    if bound is NotImplemented:
        refuse(f"{registry.display_name(function)} is not supported for this distribution")
    return bound.function(*args, **kwargs)


def _import(inputs: Inputs, origin: Origin, value: Any) -> Any:
    def part(name: str) -> Any:
        return usable(inputs.attribute(origin, name))

    if name := _name_of(value):
        inputs.guards.require(origin, "{1}({0}) == {2}", _name_of, name)
        return getattr(sys.modules["scipy.stats"], name)
    kind = type(value).__name__ if registry.package_of(type(value)) == "scipy" else ""
    if kind in ("rv_continuous_frozen", "rv_discrete_frozen") and (name := _name_of(value.dist)):
        part("dist")
        return _Frozen(name, *part("args"), **dict(part("kwds")))
    if kind == "multivariate_normal_frozen":
        # SciPy has factored the matrix once and for all, and `cov` is the caller's array, which may have changed.
        covariance = inputs.guards.derive(origin, "{0}.cov_object")
        inputs.guards.require(covariance, "type({0}) is {1}", type(covariance.value))
        if type(covariance.value).__name__ != "CovViaPSD":
            return _Frozen("multivariate_normal", part("mean"), part("cov"), part("allow_singular"))
        factors = tuple(usable(inputs.attribute(covariance, name)) for name in ("_LP", "_log_pdet"))
        return _Frozen("multivariate_normal", part("mean"), None, part("allow_singular"), factors=factors)
    return _Frozen("dirichlet", part("alpha")) if kind == "dirichlet_frozen" else NotImplemented


registry.IMPORTERS.append(_import)
registry.OBJECT_ATTRIBUTES.append(_attribute)
registry.FALLBACKS.insert(0, _callable)
