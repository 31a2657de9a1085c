"""LightPipes (the propagation of coherent light). The arguments are in millimetres and metres."""

import LightPipes as lp
import numpy as np

MM = 1e-3


def beam(waist):
    return lp.GaussBeam(lp.Begin(6 * MM, 633e-9, 24), waist * MM)


def focused_width(x):
    field = lp.Forvard(lp.Lens(beam(x[0]), x[1]), x[2])
    return lp.D4sigma(field)[0] / MM


def fresnel_diffraction(x):
    field = lp.CircAperture(beam(x[0]), 1.4 * MM)
    return lp.Intensity(lp.Fresnel(field, x[1]))[12, 10:14].sum()


def aberrated_strehl(x):
    field = lp.Zernike(beam(1.5), 2, 2, 2.5 * MM, x[0], units="rad")
    return lp.Strehl(lp.Zernike(field, 3, 1, 2.5 * MM, x[1], units="rad"))


def interferometer(x):
    source = beam(1.5)
    arm = lp.MultPhase(lp.Tilt(lp.IntAttenuator(source, x[0]), x[1] * 1e-4, 0.0), x[2])
    fringes = lp.Intensity(lp.BeamMix(lp.IntAttenuator(source, 1 - x[0]), arm))
    return fringes[:, :10].sum()


def graded_index_guide(x):
    field = beam(1.0)
    index = 1.0 - x[0] * field.mgrid_Rsquared
    return lp.Intensity(lp.Steps(field, x[1], 3, index))[10:14, 10:14].sum()


CASES = [
    (focused_width, (np.array([1.0, 4.0, 1.5]),), None),
    (fresnel_diffraction, (np.array([1.2, 2.0]),), None),
    (aberrated_strehl, (np.array([0.5, 0.3]),), None),
    (interferometer, (np.array([0.4, 1.5, 0.7]),), None),
    (graded_index_guide, (np.array([2.0, 0.2]),), None),
]
