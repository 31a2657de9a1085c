"""Astropy (astronomy: units, cosmology, models and statistics)."""

import numpy as np
from astropy import constants, stats
from astropy import units as u
from astropy.coordinates import CartesianRepresentation, SphericalRepresentation, angular_separation
from astropy.cosmology import FlatLambdaCDM
from astropy.modeling import models

WAVELENGTHS = np.linspace(400, 900, 12)


def orbital_period(x):
    axis, mass = x[0] * u.au, x[1] * constants.M_sun
    period = 2 * np.pi * np.sqrt(axis**3 / (constants.G * mass))
    return period.to(u.yr).value + (x[2] * u.nm).to_value(u.eV, equivalencies=u.spectral())


def supernova_moduli(x):
    universe = FlatLambdaCDM(H0=x[0], Om0=x[1], Tcmb0=2.725)
    return universe.distmod([0.1, 0.5, 1.2]).value.sum() + universe.age(0.5).to_value(u.Gyr)


def line_on_a_blackbody(x):
    line = models.Gaussian1D(x[0], 656.0, x[1]) + models.Linear1D(1e-3, x[0])
    star = models.BlackBody(temperature=x[2] * u.K)
    return np.sum(line(WAVELENGTHS) ** 2) + np.log(star(WAVELENGTHS * u.nm).value).sum()


def star_positions(x):
    star = SphericalRepresentation(x[0] * u.deg, x[1] * u.deg, x[2] * u.pc)
    shifted = star.to_cartesian() - CartesianRepresentation(1, 2, 0.5, unit=u.pc)
    seen = SphericalRepresentation.from_cartesian(shifted)
    return angular_separation(star.lon, star.lat, seen.lon, seen.lat).to_value(u.deg) + seen.distance.value


def robust_scatter(x):
    mean, _, deviation = stats.sigma_clipped_stats(x, sigma=2.0)
    return mean + deviation + stats.biweight_location(x) + stats.mad_std(x)


CASES = [
    (orbital_period, (np.array([1.5, 0.9, 530.0]),), None),
    (supernova_moduli, (np.array([68.0, 0.31]),), None),
    (line_on_a_blackbody, (np.array([1.3, 40.0, 5800.0]),), None),
    (star_positions, (np.array([40.0, 25.0, 12.0]),), None),
    (robust_scatter, (np.array([1.1, 0.7, 1.45, 0.93, 9.0, 1.27, 0.58, 1.02, 1.71]),), None),
]
# Through Cython, ERFA and Bottleneck, which Astropy uses if it is installed.
LIMITS = dict.fromkeys([supernova_moduli, star_positions, robust_scatter], "refused")
