"""PyCO2SYS (the carbonate chemistry of seawater). It is written on Autograd, and takes derivatives itself."""

import numpy as np
import PyCO2SYS as pyco2

ALKALINITY, CARBON, PH, PRESSURE, CARBONATE = 1, 2, 3, 4, 6  # the package's codes for what was measured


def acidity(x):
    return pyco2.sys(x[0], x[1], ALKALINITY, CARBON, salinity=x[2], temperature=x[3])["pH"]


def aragonite_at_depth(x):
    depths = np.array([0.0, 1000.0, 3000.0])
    water = pyco2.sys(x[0], x[1], ALKALINITY, PH, temperature_out=x[2], pressure_out=depths, total_silicate=x[3])
    return water["saturation_aragonite_out"].sum()


def revelle_factor(x):
    return pyco2.sys(x[0], x[1], ALKALINITY, PRESSURE, temperature=x[2])["revelle_factor"]


def equilibrium_constants(x):
    constants = pyco2.sys(salinity=x[0], temperature=x[1], pressure=x[2], opt_k_carbonic=10)
    return np.log10(constants["k_carbonic_1"] * constants["k_carbonic_2"] / constants["k_borate"])


def alkalinity_from_carbonate(x):
    return pyco2.sys(x[0], x[1], CARBON, CARBONATE, total_phosphate=x[2], opt_buffers_mode=0)["alkalinity"]


CASES = [
    (acidity, (np.array([2300.0, 2050.0, 34.5, 14.0]),), None),
    (aragonite_at_depth, (np.array([2350.0, 7.9, 4.0, 40.0]),), None),
    (revelle_factor, (np.array([2300.0, 420.0, 18.0]),), None),
    (equilibrium_constants, (np.array([33.0, 10.0, 500.0]),), None),
    (alkalinity_from_carbonate, (np.array([2100.0, 160.0, 1.5]),), None),
]
