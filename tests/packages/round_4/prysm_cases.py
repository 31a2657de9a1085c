"""prysm (physical optics)."""

import numpy as np
from prysm import coordinates, geometry, otf, polynomials, propagation, psf, thinfilm

X, Y = coordinates.make_xy_grid(32, diameter=10.0)
RADIUS, ANGLE = coordinates.cart_to_polar(X, Y)
SPACING = X[0, 1] - X[0, 0]
APERTURE = geometry.circle(4.8, RADIUS)
MODES = np.array(list(polynomials.zernike_nm_sequence([(2, 0), (2, 2), (3, 1), (4, 0)], RADIUS / 4.8, ANGLE)))


def pupil(weights):
    phase = polynomials.sum_of_2d_modes(MODES, weights)
    return propagation.Wavefront.from_amp_and_phase(APERTURE, phase, 0.6328, SPACING)


def contrast_transfer(x):
    image = pupil(x).focus(100.0, Q=2).intensity
    return otf.mtf_from_psf(image).data[32, 36:48].sum()


def spot_shape(x):
    image = pupil(x).focus_fixed_sampling(100.0, 2.0, 24).intensity.data
    return 100 * image.max() / image.sum() + psf.centroid(image, 2.0)[1]


def beam_through_lens(x):
    beam = propagation.Wavefront(geometry.gaussian(x[0], X, Y) + 0j, 0.6328, SPACING)
    lens = propagation.Wavefront.thin_lens(x[1], 0.6328, X, Y)
    return (beam * lens).free_space(dz=x[2], Q=2).intensity.data[30:35, 30:35].sum()


def coating_reflectance(x):
    stack = [(1.38, x[0]), (x[2], x[1]), (1.52, 1000.0)]
    amplitudes = [thinfilm.multilayer_stack_rt(stack, colour, "p", aoi=x[3])[0] for colour in (0.45, 0.55, 0.65)]
    return sum(abs(amplitude) ** 2 for amplitude in amplitudes)


def fitted_aberrations(x):
    surface = np.hypot(x[0], RADIUS) + x[1] * polynomials.zernike_nm(3, 1, RADIUS / x[2], ANGLE)
    surface[~APERTURE] = np.nan
    return np.sum(polynomials.lstsq(MODES, surface) ** 2)


CASES = [
    (contrast_transfer, (np.array([30.0, -20.0, 15.0, 10.0]),), None),
    (spot_shape, (np.array([30.0, -20.0, 15.0, 10.0]),), None),
    (beam_through_lens, (np.array([3.0, 9000.0, 3000.0]),), None),
    (coating_reflectance, (np.array([0.1, 0.13, 2.1, 20.0]),), None),
    (fitted_aberrations, (np.array([12.0, 0.2, 5.0]),), None),
]
