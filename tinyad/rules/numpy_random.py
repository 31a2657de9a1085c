"""Random draws. The stream is NumPy's own, and a draw is differentiated through its location and scale.

Each rule has NumPy check the parameters, in a draw of no numbers. It then draws at the standard location and scale,
which uses the stream alike, and does NumPy's arithmetic in the open.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyad.api.transforms import stop_gradient
from tinyad.recorder.rules import constant, follow_into, is_active, replaces, with_derivative_of


def _methods(*names: str) -> list[Any]:
    return [getattr(kind, name) for kind in (np.random.Generator, np.random.RandomState) for name in names]


def _drawn(
    draw: Any, generator: Any, size: Any, given: tuple[Any, ...], noise: Callable[[Any], Any], place: Any
) -> Any:
    """`place(noise(shape), *given)`, in the shape and of the type that NumPy gives."""
    own = np.broadcast_shapes(*map(np.shape, given))
    shape = own if size is None else tuple(np.atleast_1d(size).astype(int).tolist())
    constant(draw, generator, *given, (0, *shape))
    drawn = place(noise(shape), *(np.asarray(value, float) for value in given))
    return np.asarray(drawn) if shape or size is not None else float(drawn)


def _standard(draw: Any, generator: Any) -> Callable[[Any], Any]:
    """Not through the rule again, which would never end if the generator's own state depends on the argument."""
    return lambda size: follow_into(draw, generator, size=size)


@replaces(*_methods("normal", "laplace", "logistic", "gumbel"))
def _located(draw: Any, generator: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _drawn(draw, generator, size, (loc, scale), _standard(draw, generator), lambda z, a, b: a + b * z)


@replaces(*_methods("exponential", "rayleigh"))
def _scaled(draw: Any, generator: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _drawn(draw, generator, size, (scale,), _standard(draw, generator), np.multiply)


@replaces(*_methods("uniform"))
def _uniform(draw: Any, generator: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return _drawn(draw, generator, size, (low, high), generator.random, lambda u, a, b: a + (b - a) * u)


@replaces(*_methods("lognormal"))
def _lognormal(draw: Any, generator: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return _drawn(draw, generator, size, (mean, sigma), generator.standard_normal, lambda z, a, b: np.exp(a + b * z))


@replaces(*_methods("gamma"))
def _gamma(draw: Any, generator: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    """An active shape poisons the standard draw."""
    return _drawn(
        draw, generator, size, (shape, scale), lambda n: generator.standard_gamma(shape, n), lambda z, _, b: b * z
    )


@replaces(*_methods("weibull", "power", "pareto"))
def _root(draw: Any, generator: Any, a: Any, size: Any = None) -> Any:
    """Each is an `a`th root of a draw that does not depend on `a`. Pareto's is that less 1."""
    drawn, offset = constant(draw, generator, a, size), draw.__name__ == "pareto"
    return with_derivative_of(drawn, np.power(drawn + offset, stop_gradient(np.asarray(a, float)) / a))


@replaces(*_methods("triangular"))
def _triangular(draw: Any, generator: Any, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    def place(u: Any, left: Any, mode: Any, right: Any) -> Any:
        is_rising = u <= (mode - left) / (right - left)
        reach = np.sqrt(np.where(is_rising, u * (mode - left), (1 - u) * (right - mode)) * (right - left))
        return np.where(is_rising, left + reach, right - reach)

    return _drawn(draw, generator, size, (left, mode, right), generator.random, place)


@replaces(*_methods("vonmises"))
def _vonmises(draw: Any, generator: Any, mu: Any, kappa: Any, size: Any = None) -> Any:
    """An active `kappa` poisons the draw."""
    fixed = stop_gradient(mu := np.asarray(mu))
    return follow_into(draw, generator, fixed, kappa, size) + (mu - fixed)


@replaces(*_methods("multivariate_normal"))
def _multivariate_normal(
    draw: Any, generator: Any, mean: Any, cov: Any, size: Any = None, *args: Any, **kwargs: Any
) -> Any:
    constant(draw, generator, mean, cov, 0, *args, **kwargs)
    method, shape = kwargs.get("method", "svd"), () if size is None else np.atleast_1d(size).astype(int).tolist()
    if method == "cholesky":
        factor = np.linalg.cholesky(cov)
    elif method == "eigh":
        variances, axes = np.linalg.eigh(cov)
        factor = axes * np.sqrt(abs(variances))
    else:
        left, variances, right = np.linalg.svd(cov)
        factor = (left if isinstance(generator, np.random.Generator) else right.T) * np.sqrt(variances)
    return np.asarray(mean) + generator.standard_normal((*shape, len(factor))) @ factor.T


@replaces(*_methods("binomial", "geometric", "logseries", "multinomial", "negative_binomial", "poisson", "zipf"))
def _counted(draw: Any, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A count is piecewise constant, and so is the state in which it leaves the generator."""
    return constant(draw, generator, *args, **kwargs)


@replaces(np.random.Generator.permuted)
def _permuted(draw: Any, generator: Any, x: Any, *, axis: Any = None, out: Any = None) -> Any:
    x = np.asarray(x)
    mixed = x.ravel()[constant(draw, generator, np.arange(x.size).reshape(x.shape), axis=axis)]
    if out is not None:
        out[...] = mixed
    return mixed if out is None else out


@replaces(*_methods("choice", "permutation"))
def _picked(draw: Any, generator: Any, a: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Positions are drawn in the place of the items. They are piecewise constant in any probabilities."""
    if a is None:  # it is given by keyword
        return follow_into(draw, generator, **kwargs)
    if not is_active(a):
        return constant(draw, generator, a, *args, **kwargs)
    axis = kwargs.pop("axis", 0)
    at = 0 if draw.__name__ == "permutation" else 3
    if len(args) > at:
        axis, args = args[at], (*args[:at], *[0] * bool(at), *args[at + 1 :])
    return np.take(np.asarray(a), constant(draw, generator, np.shape(a)[axis], *args, **kwargs), axis)
