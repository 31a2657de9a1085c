"""Complex intermediates, and Fourier transforms. Only real results are differentiated, so most rows end in parts."""

from tests.lib.harness import raises, refused, value_only

_Z, _W, _MATRIX = "c = x + 1j * y", "d = z * 1j - p", "H = M + 1j * S[::-1]"
_UFUNCS = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh square reciprocal sign conj"
_INVERSES = "arcsin arccos arctan arcsinh arccosh arctanh"
_CMATH = "sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh phase"


def _parts(*lines):
    """A row for the real and imaginary parts of the results in the last line."""
    return "\n".join([*lines[:-1], f"[(np.real(result), np.imag(result)) for result in ({lines[-1]},)]"])


def _each(module, names, arguments):
    return ", ".join(f"{module}.{name}({arguments})" for name in names.split())


ROWS = [
    # Arithmetic
    _parts(_Z, _W, "c * d, c / d, 2 / c - x, -c + +d, c**3, c**-2, c**k, c**-k, c**s, c**d, 2**c, abs(c), np.angle(c)"),
    _parts(_Z, _each("np", _UFUNCS, "c")),
    _parts("c = complex(s, t)", _each("np", _INVERSES, "c")),
    _parts("c = x + 0j", "np.sqrt(c), np.log(c), np.sqrt(1j * x), np.arcsin(c), np.arctanh(c / 2), 1 / (1j * x)"),
    _parts("c = (x - x[0]) * 1j", "c[0]**k, c[0] ** (s / 0.73 + 1), c[0] ** (k - 1), np.exp(c), np.tanh(c)"),
    value_only(f"c = edges[:6] + 0j; {_each('np', f'sqrt log exp sign angle {_INVERSES}', 'c.conj() * 1')}"),
    value_only(f"c = (edges[:6] + 0j).conj(); {_each('np', 'sqrt log angle arcsin arccos arccosh', 'c')}, c**p[0]"),
    value_only(f"c = edges + 1j * edges[:, None]; {_each('np', 'isnan isinf isfinite abs isreal iscomplex', 'c')}"),
    value_only(f"{_Z}; c == c[0], c != x, np.isclose(c, x, atol=1), np.allclose(c, c), c.any(), c is None, bool(c[0])"),
    value_only("c = x32 * 1j; c, c * s, c + x, c + 1j, abs(c), np.exp(c), c.sum(), i * 1j, c * np.complex128(s)"),
    value_only("c = complex(s, t); c * 2, 1j * x[0], x[0] * 1j, abs(c), c.conjugate(), c**2, np.complex64(c), c.imag"),
    _parts(
        "c = complex(s, t)",
        _each("cmath", _CMATH, "c"),
    ),
    value_only(_each("cmath", "isnan isinf isfinite", "s * 1j")),
    value_only("cmath.polar(s * 1j), cmath.rect(s, t), cmath.sqrt(t), cmath.log(t, 2), cmath.sqrt(-1), np.exp(1j)"),
    value_only(
        "x.real, x.imag, x.conj(), x.conjugate(), s.real, np.angle(x, True), np.iscomplexobj(x), np.isrealobj(1j)"
    ),
    value_only(f"{_Z}; isinstance(c[0], complex), type(s * 1j), c.dtype, c.size, np.result_type(x32, 1j), len(c)"),
    # Arrays
    value_only(
        "np.zeros(n, complex), np.eye(n, dtype='complex64'), np.full(n, 1j), np.array([s, 1j]), x.astype(complex)"
    ),
    value_only(
        f"{_Z}; np.ones_like(c), np.zeros_like(c, float), np.full_like(c, s), np.array([[1, 1j]] * 9), c.tolist()"
    ),
    _parts(
        _Z, "c[0] = 0; c[1:] /= p[1:]; c[i] += 1j * s; c[abs(c) > 1.5] = t; c.real[:2] *= 2; np.add.at(c, i, z)", "c"
    ),
    _parts(_MATRIX, "V = H.T[1:]; V *= H[0]; H.reshape(-1)[0] = s; np.multiply(H, x, out=H)", "H, V"),
    _parts(_MATRIX, "H.sum(0), np.mean(H), H.trace(), np.cumsum(H, 1), np.diff(H), H.var(), np.std(H, axis=0)"),
    _parts(_Z, "np.concatenate([c, x]), np.where(mask, c, s), np.pad(c, 1, constant_values=2j), np.roll(c, 1)"),
    _parts(_Z, "c.prod(), np.cumprod(c), np.polyval(x, c), np.interp(p, rising, c), np.subtract.outer(c, x), sum(c)"),
    # Control flow
    _parts("total = 0\nfor a in x:\n    total += cmath.exp(1j * a) * s", "total"),
    _parts("c = 0j\nwhile abs(c) < 4:\n    c = c * c + complex(s, t)", "c, (1j * t if s > 0 else s)"),
    _parts("psi = x\nfor _ in range(k):\n    psi = np.fft.ifft(np.exp(1j * y) * np.fft.fft(psi))", "psi * 2"),
    _parts("items = []\nfor a in x:\n    items.append(a * 1j + s)", "np.array(items), np.array([a * 1j for a in u])"),
    "try:\n    r = abs(1 / complex(s - 0.73, 0) + cmath.log(t))\nexcept ZeroDivisionError:\n    r = s\nr * 0 + t",
    # Linear algebra
    _parts(_Z, _MATRIX, "H @ H, A.T @ c, np.vdot(c, H[0]), np.einsum('i,ij,j', c, H, x), np.linalg.norm(c)"),
    _parts(_Z, _MATRIX, "np.linalg.solve(H, c), np.linalg.det(H[:3, :3]), np.linalg.eigvalsh(H)"),
    value_only(f"{_MATRIX}; np.linalg.inv(H), scipy.linalg.expm(H / 9), np.linalg.solve(M, H), np.linalg.norm(H, 1)"),
    raises(TypeError, "x += 1j * y; x"),
    raises(TypeError, "float(1j * s)"),
    refused("numpy.sort is not supported on complex values", "np.sort(x * 1j)"),
    refused("ndarray.max is not supported on complex values", "(x * 1j).max()"),
    refused("would drop its imaginary part", "x[0] = 1j * y[0]; x"),
    # Fourier transforms. Rows that use both `x` and `u` cover odd and even lengths.
    _parts(_Z, "np.fft.fft(c), np.fft.ifft(c, m, norm='ortho'), np.fft.fft(A, 2, 0, 'forward')"),
    _parts("np.fft.rfft(x), np.fft.rfft(u), np.fft.irfft(x + 1j * y), np.fft.irfft(x * 1j + y, 2 * n - 1)"),
    _parts("np.fft.fft2(A), np.fft.rfft2(T), np.fft.irfft2(A + 1j * B), np.fft.irfftn(T * 1j + 1, (3, 3), (2, 0))"),
    value_only(f"{_each('np.fft', 'ifft2 fftn ifftn rfftn hfft ihfft fftshift ifftshift', 'A')}, np.fft.fft(i)"),
    value_only(_each("scipy.fft", "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2", "A32, workers=1")),
    value_only(_each("scipy.fft", "fftn ifftn rfftn irfftn fftshift ifftshift", "A + 0")),
    f"{_each('np.fft', 'fftfreq rfftfreq', 'n, s')}, {_each('scipy.fft', 'fftfreq rfftfreq', 'm')}",
    value_only("np.fft.fftshift(np.fft.fft2(A), 1), np.fft.irfft(x, 1), np.fft.rfft([s]), np.fft.fft([s, 1j])"),
    raises(ValueError, "np.fft.fft(empty)"),
    raises(ValueError, "np.fft.rfft(x, norm='unit')"),
    raises(TypeError, "np.fft.rfft(x * 1j)"),
]
