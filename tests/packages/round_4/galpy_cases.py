"""galpy (galactic dynamics)."""

import numpy as np
from galpy import potential
from galpy.actionAngle import actionAngleSpherical
from galpy.df import jeans
from galpy.orbit import Orbit

RADII = np.linspace(0.4, 2.5, 8)


def galaxy(x):
    disc = potential.MiyamotoNagaiPotential(a=x[0], b=0.035, normalize=x[1])
    return disc + potential.NFWPotential(a=x[2], normalize=0.35) + potential.HernquistPotential(a=0.08, normalize=0.05)


def rotation_curve(x):
    return np.sum((potential.vcirc(galaxy(x), RADII) - 1) ** 2) + potential.verticalfreq(galaxy(x), 1.0)


def resonances(x):
    model = galaxy(x)
    return potential.lindbladR(model, x[3], m=2) + potential.rl(model, 1.2) + potential.vesc(model, 1.0)


def stellar_orbit(x):
    orbit = Orbit([1.0, 0.1, x[3], 0.02, 0.05, 0.0])
    orbit.integrate(np.linspace(0, 2, 11), galaxy(x), method="dop853")
    return orbit.R(2.0) + orbit.z(1.0) + orbit.E()


def radial_action(x):
    halo = potential.PlummerPotential(amp=x[0], b=x[1])
    return actionAngleSpherical(pot=halo)(1.0, x[2], 0.8, 0.1, 0.1)[0][0]


def velocity_dispersion(x):
    halo = potential.PowerSphericalPotentialwCutoff(amp=x[0], alpha=x[1], rc=x[2])
    return jeans.sigmar(halo, 0.8, beta=0.2) + halo.mass(1.5)


CASES = [
    (rotation_curve, (np.array([0.4, 0.6, 2.0]),), None),
    (resonances, (np.array([0.4, 0.6, 2.0, 1.3]),), None),
    (stellar_orbit, (np.array([0.4, 0.6, 2.0, 1.1]),), None),
    (radial_action, (np.array([2.0, 0.6, 0.3]),), None),
    (velocity_dispersion, (np.array([1.0, 1.8, 1.2]),), None),
]
