"""Python's operators, builtins and `math`, and tinyad's own functions."""

from tests.lib.harness import value_only

ROWS = [
    "x + y, x - s, x * k, x / y, x // p, x % p, p ** x, -x, +x, abs(x), x < y, x <= y, x > y, x >= s, x == y, x != y",
    "s + t, s - k, s * t, k / 3, s // t, s % t, s ** t, -s, abs(t), k // -3, "
    "k % -3, k ** 3, s < t, not s, divmod(s, t)",
    "i & j, i | k, i ^ j, ~i, ~mask, i << k, i >> 1, k & 3, k << 3, ~k, operator.abs(k), operator.is_(x, x), pow(s, k)",
    "x += y; x -= s; x *= y; x /= p; p **= y; y %= q; z //= q; x, y, z, p",
    "i &= 3; i |= j; i ^= k; i <<= k; i >>= 1; i",
    "a = [s, t, k]; del a[1]; a, s in a, 9 in i, bool(s), operator.truth(k), "
    "float(k), int(t), operator.index(k), round(t)",
    "type(s), isinstance(x, np.ndarray), callable(len), hasattr(x, 'shape'), getattr(x, 'T'), x[slice(1, k)], len(A)",
    "a = types.SimpleNamespace(); setattr(a, 'b', s); a.b, str(1), repr(1), format(1.5, '.2f'), dict(a=s)['a']",
    "tuple(x[:2]), list(x), [a * b for a, b in zip(x, y)], [a * b for a, b in enumerate(reversed(x))], list(range(k))",
    "sum(map(math.sin, x)), sum(filter(lambda a: a > 0, x)), sorted(x), max(x), min(s, t), any(x > 9), all(p > 0)",
    "functools.reduce(operator.mul, x), functools.partial(np.add, s)(x), print(end='')",
    "math.sqrt(s), math.cbrt(t), math.exp(t), math.exp2(t), math.expm1(t), math.log(s), math.log(s, 3), math.log2(s)",
    "math.log10(s), math.log1p(s), math.sin(t), math.cos(t), math.tan(t), math.sinh(t), math.cosh(t), math.tanh(t)",
    "math.asin(s), math.acos(s), math.atan(t), math.atan2(s, t), math.asinh(t), math.acosh(1 + s), math.atanh(s)",
    "math.fabs(t), math.copysign(s, t), math.fmod(t, s), math.degrees(s), "
    "math.radians(s), math.ldexp(s, k), math.pow(s, t)",
    "math.erf(t), math.erfc(t), math.gamma(t), math.lgamma(s), "
    "math.hypot(s, t), math.dist(x, y), math.fsum(x), math.prod(x)",
    "math.isnan(s), math.isinf(s), math.isfinite(s), math.isclose(s, t), math.floor(t), math.ceil(t), math.trunc(t)",
    "math.gcd(k, m), math.factorial(k + n), math.comb(m, k)",
    value_only("tinyad.stop_gradient(x), tinyad.jit(np.sin)(x), sum(x[a] for a in tinyad.prange(n))"),
    value_only(
        "tinyad.grad(np.sin)(s), tinyad.value_and_grad(np.sin)(s), "
        "tinyad.jvp(np.sin, (s,), (t,)), tinyad.vjp(np.sin, s)[1](t)"
    ),
    value_only("tinyad.jacobian(np.sin)(x), tinyad.hessian(np.prod)(x), tinyad.hvp(np.prod, x, y)"),
    "with np.errstate(all='ignore'): a = np.log(x)\na",
]
