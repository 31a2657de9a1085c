"""Two derivatives of functions of complex numbers against mpmath, where the textbook formulas cancel."""

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from tests.sampling import sampled
from tinyad import jvp, options


def _faddeeva(z):
    return mp.exp(-z * z) * mp.erfc(-1j * z)


def _hankel(z):
    """Of order 1 and scaled, in the upper half-plane, where mpmath's own takes long to cancel."""
    return -2 / mp.pi * mp.besselk(1, -1j * z) * mp.exp(-1j * z)


FAR = np.array([0.5 + 1j, 7.1, -8 + 0.5j, 9 - 2j, 6 - 7j, 1e4 + 1e3j, -1e8 - 1e7j, 1e8 + 2e8j])
CASES = {
    "wofz": (special.wofz, _faddeeva, FAR),
    "erfcx": (special.erfcx, lambda z: _faddeeva(1j * z), FAR * -1j),
    "dawsn": (special.dawsn, lambda z: mp.sqrt(mp.pi) / 2 * mp.exp(-z * z) * mp.erfi(z), FAR[:-1]),
    "sinc": (np.sinc, mp.sincpi, [1e-9 + 0j, 1e-5j, 0.3 + 0.1j, 2 + 1j]),
    "tan": (np.tan, mp.tan, [30j, 1 - 20j]),
    "kve": (lambda z: special.kve(1.5, z), lambda z: mp.besselk(1.5, z) * mp.exp(z), [1 + 1j, 31j, -1e6 + 1j]),
    "ive": (lambda z: special.ive(1, z), lambda z: mp.besseli(1, z) * mp.exp(-abs(z.real)), [1e6 + 1j, -1e3 + 1j]),
    "jve": (lambda z: special.jve(1, z), lambda z: mp.besselj(1, z) * mp.exp(-abs(z.imag)), [1 + 1e6j, 1 - 1e3j]),
    "hankel1e": (lambda z: special.hankel1e(1, z), _hankel, [1e6 + 0j, -1e3 + 1j]),
    "hankel2e": (lambda z: special.hankel2e(1, z), lambda z: _hankel(z.conjugate()).conjugate(), [1e6 - 1j, -1e3j]),
}


@pytest.mark.parametrize("name", sampled(CASES, "wofz", "dawsn", "sinc", "kve"))
def test_two_derivatives(name):
    function, true, points = CASES[name]
    points, direction = np.array(points), 1j if name == "jve" else 1

    def slope(t):
        return jvp(lambda t: function(points + t * direction), (t,), (1.0,))[1]

    with options.using(record=True):
        found = jvp(slope, (0.0,), (1.0,))
    for order in (1, 2):
        with mp.workdps(50):
            expected = [complex(mp.diff(lambda t, z=z: true(mp.mpc(z) + t * direction), 0, order)) for z in points]
        np.testing.assert_allclose(found[order - 1], expected, 1e-12)


def test_the_real_part_of_wofz_on_the_real_axis_keeps_its_slope():
    with options.using(record=True):
        slope = jvp(lambda x: special.wofz(x).real, (10.0,), (1.0,))[1]
    assert slope == pytest.approx(-20 * np.exp(-100), rel=1e-13, abs=0)
