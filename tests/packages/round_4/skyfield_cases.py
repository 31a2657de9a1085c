"""Skyfield (positions of stars, planets and satellites). The ephemeris is the one that its own tests ship."""

from importlib.resources import files

import numpy as np
from skyfield.api import Star, load, load_file, position_of_radec, wgs84
from skyfield.elementslib import OsculatingElements
from skyfield.framelib import ecliptic_frame, galactic_frame
from skyfield.keplerlib import propagate
from skyfield.units import Distance, Velocity

SCALE = load.timescale()
PLANETS = load_file(str(files("skyfield") / "tests/data/de430-2015-03-02.bsp"))
NIGHT = SCALE.utc(2015, 3, 2, 21)
EARTH_GM = 398600.44


def moon_altitude(x):
    site = PLANETS["earth"] + wgs84.latlon(x[0], x[1], elevation_m=100.0)
    seen = site.at(SCALE.tt_jd(2457084.0, x[2])).observe(PLANETS["moon"]).apparent(deflectors=(10,))
    altitude, azimuth, _ = seen.altaz(temperature_C=10.0)
    return altitude.degrees + azimuth.radians


def star_position(x):
    star = Star(ra_hours=x[0], dec_degrees=x[1], ra_mas_per_year=x[2], dec_mas_per_year=10328.0, parallax_mas=548.0)
    ascension, declination, _ = PLANETS["earth"].at(NIGHT).observe(star).radec("date")
    return ascension.hours + declination.degrees


def sky_frames(x):
    position = position_of_radec(x[0], x[1], t=NIGHT)
    latitudes = [position.frame_latlon(frame)[0].radians for frame in (ecliptic_frame, galactic_frame)]
    return sum(latitudes) + position.separation_from(position_of_radec(5.0, 20.0)).radians


def orbital_elements(x):
    orbit = OsculatingElements(Distance(km=1e3 * x[:3]), Velocity(km_per_s=x[3:]), NIGHT, EARTH_GM)
    return orbit.eccentricity + orbit.period_in_days + orbit.inclination.radians + orbit.mean_anomaly.radians


def coasting(x):
    positions, _ = propagate(1e3 * x[:3], x[3:], 0.0, np.array([600.0, 2400.0]), EARTH_GM)
    return np.sum(positions[0]) / 1e3


CASES = [
    (moon_altitude, (np.array([48.0, 11.0, 0.4]),), None),
    (star_position, (np.array([17.96, 4.69, -798.0]),), None),
    (sky_frames, (np.array([13.4, -11.2]),), None),
    (orbital_elements, (np.array([7.0, 0.5, 1.0, 0.4, 7.2, 2.5]),), None),
    (coasting, (np.array([7.0, 0.5, 1.0, 0.4, 7.2, 2.5]),), None),
]
