"""Complex intermediates, and Fourier transforms. Only real results are differentiated, so most rows end in parts."""

from tests.lib.harness import raises, refused, value_only

_Z, _MATRIX = "c = x + 1j * y", "H = M + 1j * S[::-1]"
_UFUNCS = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh square reciprocal sign conj"
_INVERSES = "arcsin arccos arctan arcsinh arccosh arctanh"
_CMATH = "sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh phase"


def _parts(*lines):
    """A row for the real and imaginary parts of the results in the last line."""
    return "\n".join([*lines[:-1], f"[(np.real(result), np.imag(result)) for result in ({lines[-1]},)]"])


def _each(module, names, arguments):
    return ", ".join(f"{module}.{name}({arguments})" for name in names.split())


AT_ONE_SIZE = [
    _parts(
        "c, d = complex(s, t), complex(t, 2)", "c * d, c / d, d / c, -c - +d, c**-2, c**k, c**d, abs(c), np.angle(c)"
    ),
    _parts("c = complex(s, t)", _each("np", f"{_UFUNCS} {_INVERSES}", "c")),
    _parts("c = t + 0j", "np.sqrt(c), np.log(c), np.sqrt(1j * t), np.arctanh(c / 2), 1 / (1j * t)"),  # on the axes
    _parts("c = (s - 0.73) * 1j", "c**k, c ** (s / 0.73 + 1), c ** (k - 1), np.exp(c), np.tanh(c)"),  # at zero
    _parts(_Z, "c[0] = 0; c[1:] /= p[1:]; c[i] += 1j * s; c[abs(c) > 1.5] = t; c.real[:2] *= 2", "c"),
    _parts("total = 0\nfor a in x:\n    total += cmath.exp(1j * a) * s", "total"),
    _parts("psi = x\nfor _ in range(k):\n    psi = np.fft.ifft(np.exp(1j * y) * np.fft.fft(psi))", "psi * 2"),
    _parts(_Z, _MATRIX, "H @ H, np.linalg.solve(H, c), np.linalg.det(H)"),
    _parts(_MATRIX, "np.linalg.eigh(H)[1]"),
    _parts("np.fft.rfft2(T), np.fft.irfftn(T * 1j + 1, (3, 3), (2, 0)), np.fft.fft(A, 2, 0, 'forward')"),
]
"""These take one path at every size, so `test_routines.py` checks their derivatives once."""

ROWS = [
    *map(value_only, AT_ONE_SIZE),
    # Arithmetic
    _parts(_Z, "c * np.exp(c) / (2 - c.conj())"),
    value_only(f"{_Z}; c**3, c**-k, c**s, 2**c, np.subtract.outer(c, x), np.emath.sqrt(x), np.emath.sqrt(p)"),
    value_only(f"c = edges[:6] + 0j; {_each('np', 'sqrt log sign arcsin arccosh', 'np.stack([c, c.conj()])')}"),
    value_only(f"c = edges + 1j * edges[:, None]; {_each('np', 'isnan isinf isfinite abs isreal iscomplex', 'c')}"),
    value_only(f"{_Z}; c == c[0], c != x, np.isclose(c, x, atol=1), c.any(), c is None, bool(c[0])"),
    value_only("c = x32 * 1j; c, c * s, c + x, abs(c), c.sum(), i * 1j, c * np.complex128(s)"),
    value_only("c = complex(s, t); c * 2, 1j * x[0], x[0] * 1j, abs(c), c.conjugate(), np.complex64(c), c.imag"),
    value_only(_each("cmath", f"{_CMATH} isnan isinf isfinite polar", "complex(s, t)")),
    value_only("cmath.rect(s, t), cmath.sqrt(t), cmath.log(t, 2), cmath.sqrt(-1), np.exp(1j), scipy.linalg.dft(2)"),
    value_only("x.real, x.imag, x.conj(), s.real, np.angle(x, True), np.iscomplexobj(x), np.isrealobj(1j)"),
    value_only(f"{_Z}; isinstance(c[0], complex), type(s * 1j), c.dtype, c.size, np.result_type(x32, 1j), len(c)"),
    # Arrays
    value_only("np.zeros(n, complex), np.eye(n, dtype='c8'), np.full(n, 1j), np.array([s, 1j]), x.astype(complex)"),
    value_only(f"{_Z}; np.ones_like(c), np.zeros_like(c, float), np.full_like(c, s), np.array([[1, 1j]] * 9)"),
    value_only(f"{_MATRIX}; V = H.T[1:]; V *= H[0]; H.reshape(-1)[0] = s; V.imag = t; np.add.at(H, i, 1j); H, V"),
    value_only(f"{_MATRIX}; H.sum(0), np.mean(H), H.trace(), np.cumsum(H, 1), np.diff(H), np.std(H, axis=0)"),
    value_only(f"{_Z}; np.concatenate([c, x]), np.where(mask, c, s), np.pad(c, 1, constant_values=2j), c.tolist()"),
    value_only(f"{_Z}; c.prod(), np.cumprod(c), np.polyval(x, c), np.interp(p, rising, c), sum(c)"),
    # Control flow
    value_only("c = 0j\nwhile abs(c) < 4:\n    c = c * c + complex(s, t)\nc"),
    value_only("items = [s]\nfor a in x:\n    items.append(items[-1] * 1j + a)\nnp.array(items)"),
    value_only("try:\n    r = abs(1 / complex(s - 0.73, 0))\nexcept ZeroDivisionError:\n    r = t\nr"),
    # Linear algebra
    value_only(f"{_Z}; {_MATRIX}; A.T @ c, np.vdot(c, H[0]), np.einsum('i,ij,j', c, H, x), np.linalg.norm(c)"),
    value_only(f"{_MATRIX}; scipy.linalg.expm(H / 9), np.linalg.solve(M, H), np.linalg.slogdet(H), np.linalg.eig(H)"),
    raises(TypeError, "x += 1j * y; x"),
    raises(TypeError, "float(1j * s)"),
    refused("numpy.sort is not supported on complex values", "np.sort(x * 1j)"),
    refused("ndarray.max is not supported on complex values", "(x * 1j).max()"),
    refused("would drop its imaginary part", "x[0] = 1j * y[0]; x"),
    # Fourier transforms. `x` is of odd length, and `u` of even.
    _parts(_Z, "np.fft.ifft(c, m, norm='ortho'), np.fft.rfft(x), np.fft.rfft(u), np.fft.irfft(c)"),
    value_only(_each("np.fft", "fft2 ifft2 irfft2 fftn ifftn rfftn hfft ihfft fftshift ifftshift", "A")),
    value_only(_each("scipy.fft", "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2", "A32, workers=1")),
    value_only(_each("scipy.fft", "fftn ifftn rfftn irfftn fftshift ifftshift", "A")),
    value_only(f"{_each('np.fft', 'fftfreq rfftfreq', 'n, s')}, {_each('scipy.fft', 'fftfreq rfftfreq', 'm')}"),
    value_only("np.fft.fftshift(np.fft.fft2(I), 1), np.fft.irfft(x, 1), np.fft.rfft([s]), np.fft.fft([s, 1j])"),
    raises(ValueError, "np.fft.fft(empty)"),
    raises(ValueError, "np.fft.rfft(x, norm='unit')"),
    raises(TypeError, "np.fft.rfft(x * 1j)"),
]
