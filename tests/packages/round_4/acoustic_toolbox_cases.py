"""Acoustic Toolbox (rooms, outdoor sound and sound level meters)."""

import numpy as np
from acoustic_toolbox import Signal, building, decibel, room
from acoustic_toolbox.atmosphere import Atmosphere
from acoustic_toolbox.reflection import Boundary

OCTAVES = 125.0 * 2.0 ** np.arange(6)
TIMES = np.arange(2000) / 8000
NOISE = np.random.default_rng(0).normal(0, 0.05, 2000)


def hum(x):
    return Signal(x[0] * np.sin(2 * np.pi * x[1] * TIMES) * np.exp(-x[2] * TIMES) + NOISE, 8000)


def reverberation(x):
    surfaces, volume = np.repeat([x[0] * 3, x[1] * 3, x[0] * x[1]], 2), 3 * x[0] * x[1]
    absorption = np.array([0.1, 0.1, 0.2, 0.2, x[2], 0.3])
    times = [formula(surfaces, absorption, volume) for formula in (room.t60_eyring, room.t60_millington)]
    return np.sum(np.hstack(times)) + decibel.dbmean(building.mass_law(OCTAVES, 2300, x[3])) / 50


def air_absorption(x):
    air = Atmosphere(temperature=x[0], relative_humidity=x[1])
    return air.attenuation_coefficient(OCTAVES).sum() + np.sum(air.impulse_response(x[2], 8000, 64) ** 2)


def ground_effect(x):
    models = {"impedance_model": "att", "reflection_model": "spherical"}
    ground = Boundary(OCTAVES, 1e3 * x[0], angle=np.array([x[1]]), distance=x[2], **models)
    return np.sum(abs(1 + ground.reflection_factor) ** 2)


def weighted_level(x):
    return hum(x).weigh("A").leq() + hum(x).lowpass(500.0).levels(0.125)[1].max()


def octave_spectrum(x):
    return np.sum(hum(x).octaves(OCTAVES[:5])[1]) + np.log(hum(x).power_spectrum()[1][100:120].sum())


CASES = [
    (reverberation, (np.array([8.0, 5.0, 0.6, 0.15]),), None),
    (air_absorption, (np.array([288.0, 0.6, 200.0]),), None),
    (ground_effect, (np.array([200.0, 1.3, 30.0]),), None),
    (weighted_level, (np.array([0.5, 440.0, 6.0]),), None),
    (octave_spectrum, (np.array([0.5, 440.0, 6.0]),), None),
]
