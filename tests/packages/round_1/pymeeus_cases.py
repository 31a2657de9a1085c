"""PyMeeus (positional astronomy)."""

import numpy as np
from pymeeus import Coordinates
from pymeeus.Angle import Angle
from pymeeus.Epoch import Epoch
from pymeeus.Interpolation import Interpolation
from pymeeus.Moon import Moon


def apparent_altitude(x):
    _, elevation = Coordinates.equatorial2horizontal(Angle(x[0]), Angle(x[1]), Angle(x[2]))
    return float(Coordinates.refraction_true2apparent(elevation))


def precessed_star(x):
    ascension, declination = Coordinates.precession_equatorial(
        Epoch(2000, 1, 1.5), Epoch(2028, 11, 13.19), *map(Angle, x)
    )
    return ascension.rad() + declination.rad()


def true_anomaly(x):
    return Coordinates.kepler_equation(float(x[0]), Angle(x[1]))[1].rad()


def distance_of_the_moon(x):
    return Moon.geocentric_ecliptical_pos(Epoch(2448724.5 + 1000 * x[0]))[2]


def time_of_crossing(x):
    return Interpolation([26.0, 27.0, 28.0], list(x)).root()


# The solver stops at 1e-10, so differences need a wider step.
ORBIT = np.array([0.3, 25.0])
ANOMALY_SLOPES = [(true_anomaly(ORBIT + h) - true_anomaly(ORBIT - h)) / 6e-4 for h in 3e-4 * np.eye(2)]

CASES = [
    (apparent_altitude, (np.array([64.3, -6.7, 38.9]),), None),
    (precessed_star, (np.array([41.05, 49.2]),), None),
    (true_anomaly, (ORBIT,), ANOMALY_SLOPES),
    (distance_of_the_moon, (np.array([1.0023]),), None),
    (time_of_crossing, (np.array([-0.47, 0.11, 0.64]),), None),
]
