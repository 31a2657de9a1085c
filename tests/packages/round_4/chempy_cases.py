"""ChemPy (kinetics, equilibria and electrolytes)."""

from collections import defaultdict

import numpy as np
from chempy import ReactionSystem
from chempy.electrolytes import A, B, extended_log_gamma, ionic_strength
from chempy.equilibria import EqSystem
from chempy.henry import Henry
from chempy.kinetics.arrhenius import ArrheniusParam
from chempy.kinetics.integrated import binary_rev
from chempy.kinetics.ode import get_odesys
from chempy.properties.water_density_tanaka_2001 import water_density
from chempy.properties.water_permittivity_bradley_pitzer_1979 import water_permittivity
from chempy.units import default_units as units
from chempy.units import to_unitless

DECAY, _ = get_odesys(ReactionSystem.from_string("N2O4 -> 2 NO2; 'k1'\n2 NO2 -> N2O4; 'k2'"), include_params=False)
AMMONIA = EqSystem.from_string("H2O = H+ + OH-; 10**-14/55.4\nNH4+ = H+ + NH3; 10**-9.26")


def debye_hueckel(x):
    permittivity, density = water_permittivity(x[0], 1.0), water_density(x[0])
    strength = ionic_strength({"Ca+2": x[1], "Na+": x[2], "Cl-": 2 * x[1] + x[2]})
    return extended_log_gamma(strength, 2, 6e-10, A(permittivity, x[0], density), B(permittivity, x[0], density))


def reversible_yield(x):
    forward = ArrheniusParam(1e7, 1e3 * x[0])(x[1])
    return np.sum(binary_rev(np.linspace(0.5, 5, 6), forward, x[2], 0.0, 1.2, 0.7))


def dimer_kinetics(x):
    times = np.linspace(0, 2, 9)
    result = DECAY.integrate(times, {"N2O4": x[0], "NO2": 0.1}, {"k1": x[1], "k2": x[2]}, atol=1e-12, rtol=1e-12)
    return np.sum(result.named_dep("NO2") ** 2)


def buffer_acidity(x):
    found, _, _ = AMMONIA.root(defaultdict(float, {"H2O": 55.4, "H+": 1e-7, "OH-": 1e-7, "NH3": x[0], "NH4+": x[1]}))
    return -np.log10(found[AMMONIA.as_substance_index("H+")])


def dissolved_oxygen(x):
    solubility = Henry(1.2e-3, x[2])(x[0]) * units.molar / units.atm
    return to_unitless(solubility * (x[1] * units.bar) * (250 * units.mL), units.mmol)


CASES = [
    (debye_hueckel, (np.array([298.0, 0.01, 0.03]),), None),
    (reversible_yield, (np.array([42.0, 310.0, 0.2]),), None),
    (dimer_kinetics, (np.array([1.0, 0.8, 0.5]),), None),
    (buffer_acidity, (np.array([0.1, 0.15]),), None),
    (dissolved_oxygen, (np.array([290.0, 0.21, 1700.0]),), None),
]
